-- A slide is due from `due_at` until a run of it ends well. `claimed` leaves it to a running command.
ALTER TABLE pdl1_data.slides
    ADD due_at timestamptz,
    ADD claimed boolean NOT NULL DEFAULT false,
    ADD failures integer NOT NULL DEFAULT 0;
ALTER TABLE pdl1_data.slides ALTER due_at SET DEFAULT clock_timestamp();
CREATE INDEX ON pdl1_data.slides (due_at) WHERE due_at IS NOT NULL;

CREATE FUNCTION pdl1_data.next_try(failures integer) RETURNS timestamptz LANGUAGE sql
RETURN clock_timestamp() + least(interval '5 s' * 2 ^ least(failures, 20), interval '15 min');

-- Every file in a watched folder. The key is a hash of the path, which outlives an erased name.
CREATE TABLE pdl1_data.inbox_files (
    file_key      text PRIMARY KEY,
    path          text,
    folder        text,
    name          text,
    assay         text NOT NULL,
    kind          text NOT NULL,
    is_at_top     boolean NOT NULL,
    signature     text,
    obstacle      text,
    changed_at    timestamptz NOT NULL DEFAULT clock_timestamp(),
    pending_since timestamptz,
    attempts      integer NOT NULL DEFAULT 0,
    retry_at      timestamptz,
    outcome       text CHECK (outcome IN ('imported', 'duplicate', 'rejected')),
    note          text,
    imported_hash text
);
CREATE INDEX ON pdl1_data.inbox_files (file_key) WHERE pending_since IS NOT NULL;
CREATE INDEX ON pdl1_data.inbox_files (file_key) WHERE outcome = 'rejected';

CREATE TABLE pdl1_data.erased_content (
    content_hash text PRIMARY KEY,
    erased_at    timestamptz NOT NULL DEFAULT now()
);

CREATE TABLE pdl1_data.raised_alerts (
    alert_id  bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    cause     text NOT NULL,
    kind      text NOT NULL,
    assay     text,
    title     text NOT NULL,
    body      text NOT NULL,
    raised_at timestamptz NOT NULL DEFAULT clock_timestamp()
);
CREATE INDEX ON pdl1_data.raised_alerts (cause, raised_at);

-- Each row that the view open_problems has shown, and the alert that told of it.
CREATE TABLE pdl1_data.problems (
    cause       text NOT NULL,
    subject     text NOT NULL,
    kind        text NOT NULL,
    assay       text,
    batch       text,
    slide_id    text REFERENCES pdl1_data.slides ON DELETE CASCADE,
    path        text,
    detail      text,
    patience    interval NOT NULL,
    first_seen  timestamptz NOT NULL DEFAULT now(),
    resolved_at timestamptz,
    alert_id    bigint REFERENCES pdl1_data.raised_alerts ON DELETE CASCADE,
    PRIMARY KEY (cause, subject, first_seen)
);
CREATE INDEX ON pdl1_data.problems (slide_id);
CREATE INDEX ON pdl1_data.problems (alert_id);

-- A target is named by its scheme and a hash, since its address holds a secret.
CREATE TABLE pdl1_data.deliveries (
    alert_id     bigint NOT NULL REFERENCES pdl1_data.raised_alerts ON DELETE CASCADE,
    target       text NOT NULL,
    attempts     integer NOT NULL DEFAULT 0,
    retry_at     timestamptz NOT NULL DEFAULT now(),
    delivered_at timestamptz,
    PRIMARY KEY (alert_id, target)
);
