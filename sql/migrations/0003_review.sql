ALTER TABLE pdl1_data.slides
    ADD control_lot text,
    ADD control_tissue text CHECK (control_tissue IN ('present', 'absent')),
    ADD replaces text,
    ADD known_as text[] NOT NULL GENERATED ALWAYS AS (
        ARRAY[lower(slide_id), lower(coalesce(name, file_stem)), lower(file_stem), lower(split_part(path, '/', -1))]
    ) STORED;
CREATE INDEX ON pdl1_data.slides USING gin (known_as) WITH (fastupdate = off);
CREATE INDEX ON pdl1_data.slides (assay, lower(batch)) WHERE batch IS NOT NULL;
CREATE INDEX ON pdl1_data.slides (slide_id) WHERE control_role IS NOT NULL;
CREATE INDEX ON pdl1_data.slides (replaces) WHERE replaces IS NOT NULL;
CREATE INDEX ON pdl1_data.slides (slide_id) WHERE overwritten;

CREATE INDEX ON pdl1_data.results (slide_id) WHERE outcome = 'waiting';
CREATE INDEX ON pdl1_data.scores (slide_id) WHERE value IS NULL AND is_primary;

ALTER TABLE pdl1_data.check_results ADD low double precision, ADD high double precision;

-- All regions of a slide after each change. The latest applies; `undo_to` is the one before that change.
CREATE TABLE pdl1_data.drawings (
    drawing_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    slide_id   text NOT NULL REFERENCES pdl1_data.slides ON DELETE CASCADE,
    regions    jsonb NOT NULL,
    undo_to    bigint,
    can_undo   boolean NOT NULL
);
CREATE INDEX ON pdl1_data.drawings (slide_id, drawing_id);

-- What people decided. An override names the holds that it lifts, and the score that it was given for.
-- A supersede without a rescan takes the last one back.
CREATE TABLE pdl1_data.decisions (
    decision_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    slide_id    text NOT NULL REFERENCES pdl1_data.slides ON DELETE CASCADE,
    action      text NOT NULL CHECK (action IN ('hold', 'override', 'sign', 'supersede', 'baseline', 'draw')),
    person      text NOT NULL,
    reason      text NOT NULL,
    value       double precision,
    score_id    bigint,
    causes      text[],
    rescan_id   text,
    decided_at  timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON pdl1_data.decisions (slide_id, action);
CREATE INDEX ON pdl1_data.decisions (slide_id, decision_id DESC) WHERE action = 'sign';
CREATE TRIGGER append_only BEFORE UPDATE ON pdl1_data.decisions EXECUTE FUNCTION pdl1_data.refuse_change();

-- The strength that the lab accepted for a lot of positive control tissue.
CREATE TABLE pdl1_data.baselines (
    baseline_id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    assay       text NOT NULL,
    control_lot text,
    strength    double precision NOT NULL CHECK (strength > 0),
    spread      double precision,
    slide_ids   text[] NOT NULL,
    valid_from  timestamptz NOT NULL,
    was_wrong   boolean NOT NULL DEFAULT false
);

-- Who has been shown a slide's score in the viewer. A later read of theirs is not blind.
CREATE TABLE pdl1_data.sightings (
    slide_id    text NOT NULL REFERENCES pdl1_data.slides ON DELETE CASCADE,
    onlooker    text NOT NULL,
    -- The blind round whose read uncovered it, or 0 outside blind reading.
    after_round integer NOT NULL,
    PRIMARY KEY (slide_id, onlooker, after_round)
);
