-- What the views need of each assay's file, as it was last loaded. `measures` starts with the primary one.
-- `scales` has the cut-offs and categories by measure, also of those that only a review of the cells adds.
CREATE TABLE pdl1_data.assays (
    assay     text PRIMARY KEY,
    clone     text,
    case_rule text NOT NULL,
    measures  text[] NOT NULL,
    scales    jsonb NOT NULL
);

-- `fingerprint` is that of the case's row in `evaluated_cases` at signing. The slides are listed by content, so that
-- the row outlives an erased slide without naming it.
CREATE TABLE pdl1_data.case_signatures (
    signature_id   bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    accession      text NOT NULL,
    patient        text,
    assay          text NOT NULL,
    measure        text NOT NULL,
    final_value    double precision,
    final_text     text NOT NULL,
    final_category text NOT NULL,
    signed_by      text NOT NULL,
    authenticated  boolean NOT NULL,
    reason         text NOT NULL,
    fingerprint    text NOT NULL,
    content_hashes text[] NOT NULL,
    signed_at      timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE TRIGGER append_only BEFORE UPDATE ON pdl1_data.case_signatures EXECUTE FUNCTION pdl1_data.refuse_change();
CREATE INDEX ON pdl1_data.case_signatures (accession);
CREATE INDEX ON pdl1_data.case_signatures (patient);
CREATE INDEX ON pdl1_data.case_signatures (pdl1_data.fold_name(accession));

CREATE INDEX ON pdl1_data.slides (accession);
CREATE INDEX ON pdl1_data.manifest_rows (pdl1_data.fold_name(details ->> 'accession')) WHERE slide_id IS NULL;

-- For the lookups by which the views evaluate one slide.
CREATE INDEX ON pdl1_data.manifest_rows (pdl1_data.fold_name(details ->> 'batch')) WHERE slide_id IS NULL;
CREATE INDEX ON pdl1_data.slides (pdl1_data.fold_name(batch)) WHERE control_role IS NOT NULL;
CREATE INDEX ON pdl1_data.slides (pdl1_data.fold_name(replaces)) WHERE replaces IS NOT NULL;
CREATE INDEX ON pdl1_data.results (slide_id, outcome) WHERE outcome IN ('rejected', 'waiting');
CREATE INDEX ON pdl1_data.decisions (slide_id) WHERE action = 'hold';
CREATE INDEX ON pdl1_data.decisions (slide_id, decision_id DESC) WHERE action = 'supersede';
