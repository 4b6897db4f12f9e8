"""Queries for the viewer's slide page and experiment list."""

from dataclasses import dataclass
from typing import Any

from pdl1_assets.db.connection import Connection, execute_sql


@dataclass(frozen=True)
class SlideRecord:
    """Rows of the tables and views that have these names, newest first."""

    scores: list[Any]
    checks: list[Any]
    decisions: list[Any]
    batch_controls: list[Any]
    cell_edits: list[Any]
    """Consecutive edits of one kind by one person, such as the answers of a review, form one row."""


def get_slide_heading(db: Connection, slide_id: str) -> Any | None:
    """Return only columns that do not depend on the score."""
    statement = """
        SELECT slide_id, slide, assay, patient, batch, specimen_type, control_role, accession, block
        FROM slides WHERE slide_id = :slide_id
    """
    return execute_sql(db, statement, slide_id=slide_id).first()


def get_slide_record(db: Connection, slide_id: str) -> SlideRecord:
    statements = (
        """
        SELECT scores.*, results.score_id IS NOT NULL AS is_present,
            EXISTS (SELECT FROM outdated_scores WHERE score_id = scores.score_id OFFSET 0) AS outdated
        FROM scores LEFT JOIN results USING (slide_id, score_id) WHERE slide_id = :id ORDER BY score_id DESC
        """,
        "SELECT * FROM check_results WHERE slide_id = :id ORDER BY passed, tier, check_name",
        "SELECT * FROM decisions WHERE slide_id = :id ORDER BY decision_id DESC",
        """
        SELECT * FROM batch_controls
        WHERE batch = (SELECT fold_name(batch) FROM slides WHERE slide_id = :id) ORDER BY control
        """,
        """
        WITH edits AS (
            SELECT
                edit_id, edited_at, person, authenticated,
                cell_ids[1] AS cell_id, cardinality(cell_ids) AS size,
                CASE WHEN undoes IS NULL THEN action ELSE 'undo' END AS action
            FROM cell_edits WHERE slide_id = :id
        ), numbered AS (
            SELECT *, rank() OVER (ORDER BY edit_id)
                - rank() OVER (PARTITION BY action, person, authenticated ORDER BY edit_id) AS series
            FROM edits
        )
        SELECT
            action, person, authenticated, max(edit_id) AS edit_id, max(edited_at) AS edited_at,
            -- Each answer in the gallery is an edit of one cell, and may replace an earlier one.
            count(DISTINCT cell_id) FILTER (WHERE size = 1)
                + coalesce(sum(size) FILTER (WHERE size > 1), 0) AS cell_count
        FROM numbered GROUP BY action, person, authenticated, series ORDER BY max(edit_id) DESC
        """,
    )
    return SlideRecord(*(list(execute_sql(db, statement, id=slide_id)) for statement in statements))


def list_slide_reads(db: Connection, slide_id: str) -> list[Any]:
    statement = """
        SELECT measure, reader, round, raw_text, form, low, high, blind FROM slide_labels
        WHERE slide_id = (SELECT canonical_id FROM canonical_scans WHERE slide_id = :id) AND NOT superseded
        ORDER BY round DESC, reader
    """
    return list(execute_sql(db, statement, id=slide_id))


def list_experiments(db: Connection) -> list[Any]:
    return list(execute_sql(db, "SELECT experiment, assay FROM experiments ORDER BY experiment"))
