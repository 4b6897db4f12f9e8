-- The last row of an assay and measure is in force. `criteria` holds the fields of AcceptanceCriteria.
CREATE TABLE pdl1_data.recorded_criteria (
    criteria_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    assay       text NOT NULL,
    measure     text NOT NULL,
    criteria    jsonb NOT NULL,
    recorded_by text NOT NULL,
    reason      text NOT NULL,
    recorded_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE TRIGGER append_only BEFORE UPDATE ON pdl1_data.recorded_criteria EXECUTE FUNCTION pdl1_data.refuse_change();

-- A row for each cut-off of a report's study. The criteria are copied, since the default ones have no record.
CREATE TABLE pdl1_data.report_validations (
    report_id                 bigint NOT NULL REFERENCES pdl1_data.reports ON DELETE CASCADE,
    cutoff                    double precision NOT NULL,
    outcome                   text NOT NULL CHECK (outcome IN ('pass', 'fail', 'post_hoc', 'synthetic')),
    concordance               double precision,
    cases                     integer NOT NULL,
    concordant_cases          integer NOT NULL,
    positive_cases            integer NOT NULL,
    negative_cases            integer NOT NULL,
    discordant_positive_cases integer NOT NULL,
    discordant_negative_cases integer NOT NULL,
    cases_without_call        integer NOT NULL,
    cases_without_reference   integer NOT NULL,
    criteria                  jsonb NOT NULL,
    recorded_by               text,
    recorded_at               timestamptz,
    PRIMARY KEY (report_id, cutoff)
);
CREATE TRIGGER append_only BEFORE UPDATE ON pdl1_data.report_validations EXECUTE FUNCTION pdl1_data.refuse_change();
