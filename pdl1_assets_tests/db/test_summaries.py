"""The cache slide_summaries equals the view that it caches, and the views' shortcuts change no result.

The rows are written directly, so that many interleavings of concurrent transactions run quickly.
PDL1_TEST_SEQUENCES sets the number of sequences.
"""

import os
import random
from contextlib import ExitStack

import pytest

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db import summaries
from pdl1_assets.db.assays import save_assays
from pdl1_assets.db.connection import DatabaseError, begin_transaction, execute_sql

SLIDE_IDS = [f"id-{number}" for number in range(8)]
NAMES = ["a", "a", "b", "c", "d", "e"]
CHOICES = {
    "id": SLIDE_IDS,
    "other_id": [*SLIDE_IDS, None],
    "name": NAMES,
    "reference": [*NAMES, *SLIDE_IDS[:3], "b.svs"],
    "batch": ["B1", "b1", "B2", None],
    "patient": ["P1", "P1", "P2", None],
    "role": ["positive", "negative", None, None],
    "value": [0.0, 5.0, 5.0, None],
    "flag": [True, False],
    "reader": ["Ana", "Ben"],
}
ADD_SLIDE = """
    WITH slide AS (
        INSERT INTO slides (slide_id, content_hash, path, file_stem, signature, offered_assay, batch, patient)
        VALUES (:id, :id, '/' || :id || '/' || :name || '.svs', :name, '', 'sp142-breast', :batch, :patient)
        ON CONFLICT DO NOTHING RETURNING slide_id
    ), score AS (
        INSERT INTO scores (slide_id, assay, measure, is_primary, value, category, region, reason, provenance)
        SELECT slide_id, 'sp142-breast', 'ic_estimate', true, :value, 'any', '', 'why', '{}' FROM slide
        RETURNING slide_id, score_id
    ), results AS (
        INSERT INTO results (
            slide_id, asset, fingerprint, outcome, made_from, provenance, facts, awaits_check, score_id
        )
        SELECT slide_id, asset, '', 'computed', '{}', '{}', '{}', false,
            CASE asset WHEN 'ic_estimate' THEN score_id END
        FROM score, unnest(ARRAY['stain_quality', 'control_reading', 'ic_estimate']) AS asset
    )
    INSERT INTO check_results (slide_id, asset, check_name, tier, passed, message)
    SELECT slide_id, asset, check_name, 1, true, 'failed' FROM slide, (VALUES
        ('stain_quality', 'focus'), ('control_reading', 'control_strength'),
        ('control_reading', 'control_is_clear')
    ) AS checks (asset, check_name)
"""
ADD_DECISION = """
    INSERT INTO decisions (slide_id, person, reason, assay_revision, action, rescan_id, causes, score_id)
    SELECT slide_id, '', '', 0, {}, (SELECT score_id FROM active_scores WHERE slide_id = :id)
    FROM slides WHERE slide_id = :id
"""
OPEN_CAUSES = "ARRAY(SELECT cause FROM open_holds WHERE slide_id = :id)"
ADD_LABEL = """
    WITH import AS (
        INSERT INTO label_imports (assay, measure, source, sha256)
        VALUES ('sp142-breast', 'ic_estimate', '', '') RETURNING import_id
    )
    INSERT INTO labels (
        import_id, cell, slide, reader, round, raw_text, form, low, high, high_excluded, blind
    )
    SELECT import_id, '', :reference, :reader, 1, '', 'number', reading, reading, false, true
    FROM import, coalesce(CAST(:value AS float8), 0) AS reading
"""
ADD_MANIFEST_ROW = """
    INSERT INTO manifest_rows (file, file_key, source, details, slide_id, inherited)
    VALUES (:name, :name, '/manifest.csv', {}, (SELECT slide_id FROM slides WHERE slide_id = {}), :flag)
"""
CHANGES = [
    *[ADD_SLIDE, ADD_LABEL] * 3,
    "DELETE FROM slides WHERE slide_id = :id",
    "DELETE FROM labels WHERE slide = :reference",
    "UPDATE slides SET batch = :batch, control_role = :role WHERE slide_id = :id",
    "UPDATE slides SET control_role = :role WHERE slide_id = :id",
    "UPDATE slides SET patient = :patient WHERE slide_id = :id",
    "UPDATE slides SET name = :name WHERE slide_id = :id",
    "UPDATE slides SET overwritten = :flag, path = '/' || :name || '.svs' WHERE slide_id = :id",
    "UPDATE slides SET replaces = CASE WHEN :flag THEN :reference END WHERE slide_id = :id",
    "UPDATE check_results SET passed = :flag WHERE slide_id = :id AND check_name = 'focus'",
    "DELETE FROM check_results WHERE slide_id = :id AND check_name = 'focus'",
    "UPDATE results SET awaits_check = :flag WHERE slide_id = :id",
    "UPDATE results SET outcome = CASE WHEN :flag THEN 'rejected' ELSE 'computed' END WHERE slide_id = :id",
    ADD_DECISION.format("'hold', NULL, NULL"),
    ADD_DECISION.format(f"'override', NULL, {OPEN_CAUSES}"),
    ADD_DECISION.format(f"'sign', NULL, {OPEN_CAUSES}"),
    ADD_DECISION.format("'supersede', nullif(CAST(:other_id AS text), :id), NULL"),
    ADD_MANIFEST_ROW.format("jsonb_build_object('batch', CAST(:batch AS text))", "NULL"),
    ADD_MANIFEST_ROW.format("jsonb_build_object('control_role', CAST(:role AS text))", "NULL"),
    ADD_MANIFEST_ROW.format("jsonb_build_object('patient', CAST(:patient AS text))", ":id"),
    "DELETE FROM manifest_rows WHERE file = :name",
    "INSERT INTO other_files VALUES ('/' || :name, :name, '', '', NULL, 'bad') ON CONFLICT DO NOTHING",
    """UPDATE assays SET scales = CAST(
        CASE WHEN :flag THEN '{"ic_estimate": {"cutoffs": [1]}}' ELSE '{"ic_estimate": {"cutoffs": [9]}}' END
    AS jsonb)""",
]
EQUAL_QUERIES = [
    ("TABLE slide_summaries", "TABLE evaluated_summaries"),
    (
        "SELECT label_id, slide_id, superseded FROM slide_labels",
        "SELECT label_id, slide_id, superseded FROM matched_labels",
    ),
    (
        "SELECT slide_id FROM slide_status JOIN open_holds USING (slide_id) WHERE status = 'scored'",
        "SELECT '' WHERE false",
    ),
]


def apply_change(db, statement, rng):
    """Skip a change that would wait for the other transaction."""
    values = {name: rng.choice(choices) for name, choices in CHOICES.items()}
    try:
        with db.begin_nested():
            execute_sql(db, "SET LOCAL lock_timeout = 1")
            execute_sql(db, statement, **values)
    except DatabaseError as error:
        if error.orig.sqlstate != "55P03":
            raise


@pytest.mark.parametrize("seed", range(int(os.environ.get("PDL1_TEST_SEQUENCES", "2"))))
def test_summaries_are_exact_after_any_concurrent_changes(batch_fixture, monkeypatch, seed):
    monkeypatch.setattr(summaries, "CHUNK_SIZE", 5)
    rng, states = random.Random(seed), set()
    with begin_transaction() as db:
        execute_sql(db, "DELETE FROM label_imports")
        save_assays(db, [load_assay("sp142-breast")])
        for statement in [ADD_SLIDE] * 12 + [ADD_LABEL] * 6:
            apply_change(db, statement, rng)
    for _ in range(30):
        # Neither transaction sees the other's change, and a refresh runs between their commits.
        with ExitStack() as slow_transaction:
            apply_change(slow_transaction.enter_context(begin_transaction()), rng.choice(CHANGES), rng)
            with begin_transaction() as db:
                apply_change(db, rng.choice(CHANGES), rng)
            summaries.refresh_summaries_in_chunks()
        with begin_transaction() as db:
            summaries.refresh_summaries(db)
            for queries in EQUAL_QUERIES:
                actual, expected = (set(execute_sql(db, query).all()) for query in queries)
                assert actual == expected, queries
            states.update(execute_sql(db, "SELECT kind FROM slide_summaries").scalars())
    assert len(states) > 4


def test_every_table_behind_the_summaries_logs_its_changes(deployment):
    """Function bodies record no dependencies, so their tables are found by name."""
    rows = deployment.query_rows(r"""
        WITH RECURSIVE definitions (name, body) AS (
            SELECT viewname, definition FROM pg_views WHERE schemaname = 'pdl1_data'
            UNION ALL SELECT proname, prosrc FROM pg_proc WHERE pronamespace = 'pdl1_data'::regnamespace
        ), used (name) AS (
            SELECT 'evaluated_summaries' COLLATE "C"
            UNION
            SELECT word[1] FROM used JOIN definitions USING (name),
                regexp_matches(body, '(?:FROM|JOIN|pdl1_data\.)[ (]*(?:pdl1_data\.)?(\w+)', 'g') AS word
        )
        SELECT relname, oid IN (SELECT tgrelid FROM pg_trigger WHERE tgname = 'log_insert_new') AS is_logged
        FROM used JOIN pg_class ON relname = name
        WHERE relkind = 'r' AND relnamespace = 'pdl1_data'::regnamespace
    """)
    assert len(rows) > 8
    # Its rows appear and disappear only with their labels.
    assert [row["relname"] for row in rows if not row["is_logged"]] == ["label_imports"]
