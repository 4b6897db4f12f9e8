CREATE TABLE pdl1_data.label_imports (
    import_id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    assay       text NOT NULL,
    source      text NOT NULL,
    sha256      text NOT NULL,
    imported_at timestamptz NOT NULL DEFAULT clock_timestamp()
);

-- Every label ever imported. It names its slide as the sheet did, since the scan may not be here yet.
CREATE TABLE pdl1_data.labels (
    label_id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    import_id     bigint NOT NULL REFERENCES pdl1_data.label_imports ON DELETE CASCADE,
    cell          text NOT NULL,
    slide         text NOT NULL,
    reader        text NOT NULL,
    round         integer NOT NULL CHECK (round > 0),
    raw_text      text NOT NULL,
    form          text NOT NULL CHECK (form IN ('number', 'range', 'ic_class', 'category', 'no_score')),
    low           double precision,
    high          double precision,
    high_excluded boolean NOT NULL,
    blind         boolean NOT NULL,
    CHECK (0 <= low AND low <= high AND high <= 100),
    CHECK ((form = 'no_score') = (low IS NULL) AND (low IS NULL) = (high IS NULL))
);
CREATE INDEX ON pdl1_data.labels (import_id);
CREATE TRIGGER append_only BEFORE UPDATE ON pdl1_data.labels EXECUTE FUNCTION pdl1_data.refuse_change();

-- Slides that a model or a parameter was fitted to. They are no evidence of agreement.
CREATE TABLE pdl1_data.fitted_slides (
    slide_id text NOT NULL REFERENCES pdl1_data.slides ON DELETE CASCADE,
    purpose  text NOT NULL CHECK (purpose IN ('training', 'calibration')),
    fitted   text NOT NULL,
    -- The TPS* rule before a calibration. It was not fitted to these slides, so a score by it stays evidence.
    unless_scored_by jsonb,
    PRIMARY KEY (slide_id, purpose, fitted)
);

-- For an edit that the score's region does not show, such as necrosis cut out of all the tissue.
ALTER TABLE pdl1_data.scores ADD COLUMN manually_edited boolean NOT NULL
    GENERATED ALWAYS AS (provenance #>> '{slide_annotations,drawn}' IS NOT NULL) STORED;

CREATE TABLE pdl1_data.reports (
    report_id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    assay       text NOT NULL,
    measure     text NOT NULL,
    synthetic   boolean NOT NULL,
    round       integer NOT NULL,
    fingerprint text NOT NULL,
    issued_at   timestamptz NOT NULL,
    answer      text[] NOT NULL,
    file_name   text NOT NULL
);
CREATE TRIGGER append_only BEFORE UPDATE ON pdl1_data.reports EXECUTE FUNCTION pdl1_data.refuse_change();

CREATE TABLE pdl1_data.report_figures (
    report_id  bigint NOT NULL REFERENCES pdl1_data.reports ON DELETE CASCADE,
    stratum    text NOT NULL,
    comparison text NOT NULL,
    statistic  text NOT NULL,
    cutoff     double precision,
    reader     text,
    estimate   double precision,
    ci_low     double precision,
    ci_high    double precision,
    n          integer NOT NULL,
    reason     text,
    CHECK ((estimate IS NULL) <> (reason IS NULL))
);
CREATE INDEX ON pdl1_data.report_figures (report_id);

CREATE TABLE pdl1_data.report_omissions (
    report_id   bigint NOT NULL REFERENCES pdl1_data.reports ON DELETE CASCADE,
    slide       text NOT NULL,
    left_out_of text NOT NULL,
    reason      text NOT NULL
);
CREATE INDEX ON pdl1_data.report_omissions (report_id);
