CREATE SCHEMA IF NOT EXISTS dagster;

-- A slide is its content. Everything from `name` on comes from the manifest.
CREATE TABLE pdl1_data.slides (
    slide_id       text PRIMARY KEY,
    content_hash   text NOT NULL UNIQUE,
    path           text NOT NULL,
    file_stem      text NOT NULL,
    signature      text NOT NULL,
    offered_assay  text NOT NULL,
    fallback_mpp   double precision,
    overwritten    boolean NOT NULL DEFAULT false,
    failure        text,
    registered_at  timestamptz NOT NULL DEFAULT now(),
    name           text,
    patient        text,
    manifest_assay text,
    site           text,
    cohort         text,
    specimen_type  text,
    batch          text,
    control_role   text CHECK (control_role IN ('positive', 'negative')),
    manifest_mpp   double precision,
    slide          text NOT NULL GENERATED ALWAYS AS (coalesce(name, file_stem)) STORED,
    assay          text NOT NULL GENERATED ALWAYS AS (coalesce(manifest_assay, offered_assay)) STORED
);
CREATE INDEX ON pdl1_data.slides (slide);
CREATE INDEX ON pdl1_data.slides (path);
CREATE INDEX ON pdl1_data.slides (patient);

-- Offered files that are no slide of their own: a copy of one, or unreadable.
CREATE TABLE pdl1_data.other_files (
    path         text PRIMARY KEY,
    file_stem    text NOT NULL,
    assay        text NOT NULL,
    signature    text,
    duplicate_of text REFERENCES pdl1_data.slides ON DELETE CASCADE,
    problem      text,
    CHECK ((duplicate_of IS NULL) <> (problem IS NULL))
);
CREATE INDEX ON pdl1_data.other_files (duplicate_of);

-- Every manifest row ever imported. One without a slide waits for its scan.
CREATE TABLE pdl1_data.manifest_rows (
    row_id      bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    file        text NOT NULL,
    file_key    text NOT NULL,
    details     jsonb NOT NULL,
    source      text NOT NULL,
    imported_at timestamptz NOT NULL DEFAULT now(),
    slide_id    text REFERENCES pdl1_data.slides ON DELETE CASCADE
);
CREATE INDEX ON pdl1_data.manifest_rows (file_key) WHERE slide_id IS NULL;
CREATE INDEX ON pdl1_data.manifest_rows (slide_id);

CREATE TABLE pdl1_data.scores (
    score_id    bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    slide_id    text NOT NULL REFERENCES pdl1_data.slides ON DELETE CASCADE,
    assay       text NOT NULL,
    measure     text NOT NULL,
    is_primary  boolean NOT NULL,
    value       double precision CHECK (value BETWEEN 0 AND 100),
    category    text,
    region      text NOT NULL,
    reason      text,
    provenance  jsonb NOT NULL,
    computed_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    held_reason text,
    ci_low      double precision,
    ci_high     double precision,
    borderline  boolean,
    CHECK (value IS NOT NULL OR reason IS NOT NULL)
);
CREATE INDEX ON pdl1_data.scores (slide_id);

CREATE FUNCTION pdl1_data.refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE EXCEPTION 'Rows of % are never changed: add a new one', TG_TABLE_NAME;
END
$$;
CREATE TRIGGER append_only
    BEFORE UPDATE OF slide_id, assay, measure, is_primary, value, category, region, reason, provenance, computed_at,
        ci_low, ci_high, borderline
    ON pdl1_data.scores EXECUTE FUNCTION pdl1_data.refuse_change();

-- The present result of each asset. A new result deletes every result that was made from the old one,
-- so the rows of one slide always belong together.
CREATE TABLE pdl1_data.results (
    slide_id          text NOT NULL REFERENCES pdl1_data.slides ON DELETE CASCADE,
    asset             text NOT NULL,
    fingerprint       text NOT NULL,
    outcome           text NOT NULL CHECK (outcome IN ('computed', 'nothing_to_do', 'waiting', 'rejected')),
    reason            text,
    made_from         text[] NOT NULL,
    provenance        jsonb NOT NULL,
    facts             jsonb NOT NULL,
    score_id          bigint UNIQUE REFERENCES pdl1_data.scores ON DELETE CASCADE,
    awaits_check      boolean NOT NULL,
    check_fingerprint text,
    PRIMARY KEY (slide_id, asset)
);
CREATE INDEX ON pdl1_data.results (asset, slide_id);
CREATE INDEX ON pdl1_data.results (slide_id) WHERE awaits_check;
CREATE INDEX ON pdl1_data.results (slide_id) WHERE outcome = 'rejected';

CREATE TABLE pdl1_data.check_results (
    slide_id   text NOT NULL,
    asset      text NOT NULL,
    check_name text NOT NULL,
    tier       smallint NOT NULL,
    passed     boolean NOT NULL,
    observed   double precision,
    message    text NOT NULL,
    PRIMARY KEY (slide_id, check_name),
    FOREIGN KEY (slide_id, asset) REFERENCES pdl1_data.results ON DELETE CASCADE
);
CREATE INDEX ON pdl1_data.check_results (slide_id, tier) WHERE NOT passed;
