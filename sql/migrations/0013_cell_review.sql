-- `provisional`: the value rests on automatic cell classes that could change its category, so it may not be used.
ALTER TABLE pdl1_data.scores
    ADD reviewed boolean NOT NULL DEFAULT false,
    ADD provisional boolean NOT NULL DEFAULT false;

-- What was drawn for review, answered or taught. The arrays have one element per cell. Positions are in pixels of the
-- scan, so that they outlive a new detection and a corrected pixel size. A row with `undoes` reverts that edit.
CREATE TABLE pdl1_data.cell_edits (
    edit_id        bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    slide_id       text NOT NULL REFERENCES pdl1_data.slides ON DELETE CASCADE,
    action         text NOT NULL CHECK (action IN ('sample', 'answer', 'teach', 'import')),
    person         text NOT NULL,
    reason         text NOT NULL,
    authenticated  boolean NOT NULL,
    score_id       bigint,
    undoes         bigint UNIQUE,
    -- For a sample: every cell's stratum, unless an earlier sample has the same.
    design         bytea,
    image_geometry jsonb NOT NULL,
    cell_ids       bigint[] NOT NULL,
    x_px           double precision[] NOT NULL,
    y_px           double precision[] NOT NULL,
    classes        text[] NOT NULL,
    positives      boolean[] NOT NULL,
    edited_at      timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON pdl1_data.cell_edits (slide_id, action, edit_id);
CREATE TRIGGER append_only BEFORE UPDATE ON pdl1_data.cell_edits EXECUTE FUNCTION pdl1_data.refuse_change();
