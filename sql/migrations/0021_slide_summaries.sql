-- A cache of the view `evaluated_summaries`, by which the worklist counts and orders slides and the sensors find
-- changes. No score is released by it. It has no foreign key, so that a refresh cannot fail on a concurrent delete.
CREATE TABLE pdl1_data.slide_summaries (
    slide_id      text PRIMARY KEY,
    slide         text NOT NULL,
    assay         text NOT NULL,
    batch_key     text,
    search_text   text NOT NULL,
    registered_at timestamptz NOT NULL,
    is_control    boolean NOT NULL,
    has_image     boolean NOT NULL,
    canonical_id  text NOT NULL,
    status        text NOT NULL,
    reason        text,
    kind          text,
    borderline    boolean NOT NULL,
    discordant    boolean NOT NULL,
    is_signed     boolean NOT NULL,
    urgency       integer NOT NULL,
    batch_state   text
);
CREATE INDEX ON pdl1_data.slide_summaries (batch_key);
CREATE INDEX ON pdl1_data.slide_summaries (canonical_id);

-- What has changed since the last refresh of `slide_summaries`. Writers only insert, each under its own transaction
-- id, so none waits for another.
CREATE TABLE pdl1_data.changes (
    kind           text,
    key            text,
    transaction_id xid8 DEFAULT pg_current_xact_id(),
    PRIMARY KEY (kind, key, transaction_id)
);

CREATE INDEX ON pdl1_data.slides (assay);
CREATE INDEX ON pdl1_data.slides (normalize(slide));
CREATE INDEX ON pdl1_data.slides (normalize(split_part(path, '/', -1)));
CREATE INDEX ON pdl1_data.slides (slide, pdl1_data.fold_name(patient));
CREATE INDEX ON pdl1_data.labels (slide);
CREATE INDEX ON pdl1_data.labels (pdl1_data.fold_name(slide));
CREATE INDEX ON pdl1_data.decisions (rescan_id) WHERE rescan_id IS NOT NULL;

-- One index for each test of evaluated_slides replaces several narrower ones, since each index adds planning time.
CREATE INDEX ON pdl1_data.results (slide_id) WHERE outcome IN ('rejected', 'waiting') OR awaits_check;
CREATE INDEX ON pdl1_data.decisions (slide_id) WHERE action IN ('hold', 'supersede');
DROP INDEX pdl1_data.results_slide_id_idx, pdl1_data.results_slide_id_idx1, pdl1_data.results_slide_id_idx2,
    pdl1_data.results_slide_id_outcome_idx, pdl1_data.decisions_slide_id_idx, pdl1_data.slides_replaces_idx;
