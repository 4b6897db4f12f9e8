"""The viewer's slide lists: the worklist, and the blind reading list, which contains no scores."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from pdl1_assets.db.assays import save_assays
from pdl1_assets.db.connection import Connection, execute_sql
from pdl1_assets.db.summaries import refresh_summaries
from pdl1_assets.domain.assay import Assay

PAGE_SIZE = 50
Group = Literal[
    "all", "review", "held", "awaiting_review", "borderline", "discordant", "waiting", "rejected", "signed"
]
GROUPS: dict[Group, str] = {
    "all": "true",
    "review": "urgency < 3",
    "held": "status = 'held'",
    "awaiting_review": "kind = 'awaiting_review'",
    "borderline": "borderline",
    "discordant": "discordant",
    "waiting": "status = 'waiting'",
    "rejected": "status = 'rejected'",
    "signed": "is_signed",
}


@dataclass(frozen=True)
class Search:
    text: str = ""
    assay: str = ""
    batch: str = ""
    page: int = 1


@dataclass(frozen=True)
class Listing:
    counts: dict[str, int]
    rows: list[dict[str, Any]]


_MATCHES = """
    :assay IN ('', assay) AND (:batch = '' OR batch_key = fold_name(:batch))
    AND (:text = '' OR slide_id = :text OR strpos(search_text, fold_name(:text)) > 0)
"""
_PAGE = f"LIMIT {PAGE_SIZE} OFFSET (:page - 1) * {PAGE_SIZE}"

# The summaries select and order the slides. Only those of the page are evaluated, and show that state.
_WORKLIST = f"""
    WITH other_rows AS MATERIALIZED (
        SELECT
            slide_id, slide, path, assay, patient, accession, batch, control_role, status, reason,
            fold_name(batch) AS batch_key, CASE status WHEN 'duplicate' THEN 5 ELSE 3 END AS urgency,
            fold_name(concat_ws(chr(10), slide, patient, accession, batch, split_part(path, '/', -1)))
                AS search_text
        FROM slide_status WHERE slide_id IS NULL
    ), matches AS NOT MATERIALIZED (
        SELECT
            slide_id, slide, NULL AS path, registered_at, status, kind, urgency,
            borderline, discordant, is_signed
        FROM slide_summaries WHERE {_MATCHES}
        UNION ALL
        SELECT NULL, slide, path, NULL, status, NULL, urgency, false, false, false
        FROM other_rows WHERE {_MATCHES}
    )
"""
_ORDER = "ORDER BY urgency, registered_at DESC, slide, slide_id, path"
_FLAGS = """
    slide_id IS NOT NULL AND (
        status IN ('scored', 'held') OR kind IS NOT DISTINCT FROM 'awaiting_review'
        OR reads IS NOT NULL OR signed_by IS NOT NULL
    ) AS reveals_score,
    ARRAY(
        SELECT title FROM check_results WHERE slide_id = shown.slide_id AND NOT passed ORDER BY tier
    ) AS failed_checks,
    status = 'scored' AND EXISTS (
        SELECT FROM decisions JOIN results USING (slide_id, score_id)
        WHERE slide_id = shown.slide_id AND action = 'override' OFFSET 0
    ) AS overridden,
    EXISTS (
        SELECT FROM active_scores JOIN outdated_scores USING (score_id)
        WHERE slide_id = shown.slide_id OFFSET 0
    ) AS outdated
"""


def query_worklist(db: Connection, search: Search, group: Group, assays: Mapping[str, Assay]) -> Listing:
    """Return one page of slides, most urgent first, with usable scores only."""
    save_assays(db, assays.values())
    refresh_summaries(db)
    counts = ", ".join(f"'{name}', count(*) FILTER (WHERE {test})" for name, test in GROUPS.items())
    statement = f"""
        {_WORKLIST}, page AS MATERIALIZED (SELECT * FROM matches WHERE {GROUPS[group]} {_ORDER} {_PAGE}),
        shown AS MATERIALIZED (
            SELECT * FROM worklist_slides WHERE slide_id = ANY(ARRAY(SELECT slide_id FROM page))
            UNION ALL
            SELECT filled.* FROM other_rows,
                jsonb_populate_record(CAST(NULL AS worklist_slides), to_jsonb(other_rows)) AS filled
            WHERE other_rows.path IN (SELECT path FROM page)
        )
        SELECT
            (SELECT json_build_object({counts}) FROM matches),
            ARRAY(SELECT to_json(flagged) FROM (SELECT *, {_FLAGS} FROM shown) AS flagged {_ORDER})
    """
    return Listing(*execute_sql(db, statement, **vars(search)).one())


def query_reading_list(
    db: Connection, search: Search, spellings: list[str], round_: int, assays: Mapping[str, Assay]
) -> Listing:
    """Return one page of viewable patient slides, unread ones first, then by name."""
    save_assays(db, assays.values())
    refresh_summaries(db)
    statement = f"""
        WITH own AS (
            SELECT DISTINCT slide_id FROM matched_labels LEFT JOIN assays USING (assay)
            WHERE reader = ANY(:spellings) AND round = :round AND (measure = measures[1]) IS NOT FALSE
        ), matches AS MATERIALIZED (
            SELECT slide_id, slide, assay, own.slide_id IS NOT NULL AS is_read
            FROM slide_summaries LEFT JOIN own USING (slide_id)
            WHERE {_MATCHES} AND NOT is_control AND has_image AND slide_id = canonical_id
        ), page AS (
            SELECT page.*, patient
            FROM (SELECT * FROM matches ORDER BY is_read, slide, slide_id {_PAGE}) AS page
            JOIN slides USING (slide_id)
        )
        SELECT
            (SELECT json_build_object('all', count(*), 'read', count(*) FILTER (WHERE is_read)) FROM matches),
            ARRAY(SELECT to_json(page) FROM page ORDER BY is_read, slide, slide_id)
    """
    return Listing(*execute_sql(db, statement, spellings=spellings, round=round_, **vars(search)).one())


def list_worklist_assays(db: Connection) -> list[str]:
    """The recursion skips through the index, where DISTINCT would read every slide."""
    statement = """
        WITH RECURSIVE slide_assays (assay) AS (
            SELECT min(assay) FROM slides
            UNION ALL
            SELECT (SELECT min(assay) FROM slides WHERE assay > previous.assay)
            FROM slide_assays AS previous WHERE assay IS NOT NULL
        )
        SELECT assay FROM slide_assays WHERE assay IS NOT NULL UNION SELECT assay FROM other_files
        UNION SELECT assay FROM inbox_files WHERE pending_since IS NOT NULL ORDER BY 1
    """
    return list(execute_sql(db, statement).scalars())


def list_rejected_inbox_files(db: Connection) -> list[Any]:
    """Manifests, label sheets and annotation files. Rejected scans are rows of the worklist."""
    return list(execute_sql(db, "SELECT path, reason FROM inbox WHERE status = 'rejected' ORDER BY path"))
