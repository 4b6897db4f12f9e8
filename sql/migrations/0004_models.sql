-- Every trained model: a file in PDL1_HOME/models, named by its hash.
CREATE TABLE pdl1_data.models (
    model_id      text PRIMARY KEY,
    name          text NOT NULL,
    assay         text NOT NULL,
    role          text NOT NULL,
    file          text NOT NULL,
    details       jsonb NOT NULL,
    registered_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE TRIGGER append_only BEFORE UPDATE ON pdl1_data.models EXECUTE FUNCTION pdl1_data.refuse_change();

-- By content, so that the row outlives an erased slide without naming it.
CREATE TABLE pdl1_data.model_slides (
    model_id     text NOT NULL REFERENCES pdl1_data.models ON DELETE CASCADE,
    content_hash text NOT NULL,
    PRIMARY KEY (model_id, content_hash)
);
CREATE INDEX ON pdl1_data.model_slides (content_hash);

-- The latest row of an assay and role names the model in use. Rolling back the first release leaves none.
CREATE TABLE pdl1_data.releases (
    release_id  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    assay       text NOT NULL,
    role        text NOT NULL,
    action      text NOT NULL CHECK (action IN ('promote', 'rollback')),
    model_id    text REFERENCES pdl1_data.models,
    released_by text NOT NULL,
    reason      text,
    released_at timestamptz NOT NULL DEFAULT clock_timestamp(),
    CHECK (model_id IS NOT NULL OR action = 'rollback')
);
CREATE TRIGGER append_only BEFORE UPDATE ON pdl1_data.releases EXECUTE FUNCTION pdl1_data.refuse_change();

CREATE TABLE pdl1_data.experiments (
    experiment text PRIMARY KEY,
    assay      text NOT NULL,
    definition jsonb NOT NULL
);

-- The labelled slides of an experiment: those that it uses, and those that it leaves out.
CREATE TABLE pdl1_data.experiment_slides (
    experiment   text NOT NULL REFERENCES pdl1_data.experiments ON DELETE CASCADE,
    slide_id     text NOT NULL REFERENCES pdl1_data.slides ON DELETE CASCADE,
    name         text NOT NULL,
    patient      text,
    site         text,
    positive     boolean,
    left_out     text,
    fingerprints jsonb NOT NULL,
    sides        jsonb NOT NULL,
    PRIMARY KEY (experiment, slide_id),
    CHECK (positive IS NOT NULL OR left_out IS NOT NULL)
);

CREATE TABLE pdl1_data.experiment_predictions (
    experiment  text NOT NULL,
    slide_id    text NOT NULL,
    model       text NOT NULL,
    artefacts   text NOT NULL,
    test_set    text NOT NULL,
    model_id    text NOT NULL REFERENCES pdl1_data.models ON DELETE CASCADE,
    margin      double precision NOT NULL,
    probability double precision NOT NULL,
    unfamiliar  boolean NOT NULL,
    PRIMARY KEY (experiment, slide_id, model, artefacts, test_set),
    FOREIGN KEY (experiment, slide_id) REFERENCES pdl1_data.experiment_slides ON DELETE CASCADE
);

CREATE TABLE pdl1_data.experiment_accuracy (
    experiment text NOT NULL REFERENCES pdl1_data.experiments ON DELETE CASCADE,
    model      text NOT NULL,
    artefacts  text NOT NULL,
    test_set   text NOT NULL,
    model_id   text NOT NULL REFERENCES pdl1_data.models ON DELETE CASCADE,
    figures    jsonb NOT NULL,
    PRIMARY KEY (experiment, model, artefacts, test_set)
);
