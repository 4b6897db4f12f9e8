"""Refresh the table `slide_summaries`, a cache of the view `evaluated_summaries`, from the log `changes`.

A change is logged in its own transaction, so it stays in the log until a refresh has seen it. Each query
here may therefore use its own snapshot. The slides that a change affects are found only now, which also
covers those that a concurrent transaction added.
"""

from pdl1_assets.db.connection import Connection, acquire_lock, begin_transaction, execute_sql

SUMMARIES_LOCK = "slide summaries"
CHANGE_KINDS = ("slide", "assay", "path", "name", "reference", "batch")
MAX_TRACED_CHANGES = 20_000
CHUNK_SIZE = 10_000

_TAKE_CHANGES = """
    WITH taken AS (DELETE FROM changes WHERE kind <> 'stale' RETURNING kind, key)
    SELECT kind, array_agg(DISTINCT key) FROM taken GROUP BY kind
"""
_MARK_STALE = """
    INSERT INTO changes
    SELECT 'stale', unnest(CAST(:slide_ids AS text[]))
    UNION SELECT 'stale', slide_id FROM slides WHERE assay = ANY(:assay) OR :marks_all
    ON CONFLICT DO NOTHING
"""
_TAKE_STALE_SLIDES = """
    DELETE FROM changes WHERE kind = 'stale'
        AND key = ANY(ARRAY(SELECT key FROM changes WHERE kind = 'stale' ORDER BY key LIMIT :limit))
    RETURNING key
"""
_CHANGED_SLIDES = """
    SELECT unnest(CAST(:slide AS text[])) UNION SELECT slide_id FROM slides WHERE path = ANY(:path)
"""
_NAMES = """
    SELECT unnest(CAST(:name AS text[]) || CAST(:reference AS text[]))
    UNION
    SELECT unnest(name_keys || fold_name(replaces)) FROM slides WHERE slide_id = ANY(:slide_ids)
"""
# A name links slides only if a rescan or a label uses it, or did before the change.
_LINKED_SLIDES = """
    WITH used_names (name) AS (
        SELECT unnest(CAST(:reference AS text[]))
        UNION
        SELECT name FROM unnest(CAST(:names AS text[])) AS names (name)
        WHERE EXISTS (SELECT FROM labels WHERE fold_name(slide) = names.name OFFSET 0) OR EXISTS (
            SELECT FROM slides WHERE fold_name(replaces) = names.name AND replaces IS NOT NULL OFFSET 0
        )
    )
    SELECT slide_id FROM used_names, LATERAL (
        SELECT slide_id FROM slides WHERE name_keys @> ARRAY[used_names.name]
        UNION ALL
        SELECT slide_id FROM slides WHERE fold_name(replaces) = used_names.name AND replaces IS NOT NULL
    ) AS linked
    UNION
    SELECT unnest(ARRAY[slide_id, rescan_id]) FROM decisions
    WHERE action = 'supersede' AND rescan_id IS NOT NULL
        AND (slide_id = ANY(:slide_ids) OR rescan_id = ANY(:slide_ids))
"""
_SLIDES_OF_CHANGED_BATCHES = """
    WITH batches (batch_key) AS (
        SELECT unnest(CAST(:batch AS text[]))
        UNION SELECT batch_key FROM slide_summaries WHERE slide_id = ANY(:slide_ids)
        UNION SELECT fold_name(details ->> 'batch') FROM manifest_rows
        WHERE slide_id IS NULL AND fold_name(file_key) = ANY(:names)
    )
    SELECT slide_id FROM batches
    CROSS JOIN get_batch_state(batch_key) AS current
    CROSS JOIN LATERAL (
        SELECT slide_id FROM slide_summaries
        WHERE batch_key = batches.batch_key AND batch_state IS DISTINCT FROM current.batch_state OFFSET 0
    ) AS summaries
"""
# Labels move between the scans that shared a canonical scan before the change, or do so after it.
_RELATED_SCANS = """
    SELECT slide_id FROM slide_summaries
    WHERE canonical_id IN (SELECT canonical_id FROM slide_summaries WHERE slide_id = ANY(:slide_ids))
    UNION
    SELECT list_related_scans(canonical_id) FROM canonical_scans WHERE slide_id = ANY(:slide_ids)
"""


def refresh_summaries(db: Connection) -> None:
    """Bring the summaries up to date with all committed changes. Other refreshes wait until `db` commits."""
    while _refresh_chunk(db):
        pass


def refresh_summaries_in_chunks() -> None:
    """Commit after each chunk, so that a sensor tick that times out keeps its progress."""
    has_more = True
    while has_more:
        with begin_transaction() as db:
            has_more = _refresh_chunk(db)


def _refresh_chunk(db: Connection) -> bool:
    """Mark the affected slides as stale, and evaluate a chunk. Return whether any remain."""
    if not execute_sql(db, "SELECT EXISTS (TABLE changes)").scalar():
        return False
    acquire_lock(db, SUMMARIES_LOCK)
    if changes := dict(execute_sql(db, _TAKE_CHANGES).all()):
        keys = {kind: changes.get(kind, []) for kind in CHANGE_KINDS}
        # Following the links of so many slides would cost about as much as evaluating all.
        marks_all = max(map(len, keys.values())) > MAX_TRACED_CHANGES
        affected_ids = keys["slide"] if marks_all else list(_find_affected_slides(db, keys))
        execute_sql(db, _MARK_STALE, slide_ids=affected_ids, assay=keys["assay"], marks_all=marks_all)
    slide_ids = list(set(execute_sql(db, _TAKE_STALE_SLIDES, limit=CHUNK_SIZE).scalars()))
    for statement in (
        "DELETE FROM slide_summaries WHERE slide_id = ANY(:slide_ids)",
        "INSERT INTO slide_summaries SELECT * FROM evaluated_summaries WHERE slide_id = ANY(:slide_ids)",
    ):
        execute_sql(db, statement, slide_ids=slide_ids)
    return bool(execute_sql(db, "SELECT EXISTS (SELECT FROM changes WHERE kind = 'stale')").scalar())


def _find_affected_slides(db: Connection, keys: dict[str, list[str]]) -> set[str]:
    def select(statement: str, **values: set[str]) -> set[str]:
        arrays = {name: list(items) for name, items in values.items()}
        return set(execute_sql(db, statement, **keys, **arrays).scalars()) - {None}

    slide_ids = select(_CHANGED_SLIDES)
    names = select(_NAMES, slide_ids=slide_ids)
    slide_ids |= select(_LINKED_SLIDES, slide_ids=slide_ids, names=names)
    slide_ids |= select(_SLIDES_OF_CHANGED_BATCHES, slide_ids=slide_ids, names=names)
    added = set(slide_ids)
    while added := select(_RELATED_SCANS, slide_ids=added) - slide_ids:
        slide_ids |= added
    return slide_ids
