"""Staining runs, for the viewer's batch pages. A batch spans all assays, and its name ignores case."""

from typing import Any

from pdl1_assets.db.connection import Connection, execute_sql
from pdl1_assets.db.summaries import refresh_summaries


def list_batches(db: Connection, batch: str | None = None) -> list[Any]:
    """Return batches with a failed control first, then newest first. Counts exclude controls and copies."""
    refresh_summaries(db)
    statement = """
        WITH files AS (
            SELECT * FROM (
                SELECT batch, slides.assay, status, slides.registered_at, NOT is_control AS is_case
                FROM slide_summaries JOIN slides USING (slide_id)
                UNION ALL
                SELECT batch, assay, status, NULL, control_role IS NULL AND status <> 'duplicate'
                FROM slide_status WHERE slide_id IS NULL
            ) AS files
            WHERE batch IS NOT NULL AND (CAST(:batch AS text) IS NULL OR fold_name(batch) = fold_name(:batch))
        ), counts AS (
            SELECT
                min(batch) AS batch, array_agg(DISTINCT assay) AS assays, min(registered_at) AS registered_at,
                count(*) FILTER (WHERE is_case) AS slide_count,
                count(*) FILTER (WHERE is_case AND status = 'held') AS held_count,
                count(*) FILTER (WHERE is_case AND status = 'waiting') AS waiting_count,
                count(*) FILTER (WHERE is_case AND status = 'rejected') AS rejected_count
            FROM files GROUP BY fold_name(batch)
        ), controls AS (
            SELECT
                batch, array_agg(verdict) AS verdicts,
                bool_or(control_role = 'positive') AS has_positive_control
            FROM batch_controls WHERE CAST(:batch AS text) IS NULL OR batch = fold_name(:batch) GROUP BY batch
        )
        SELECT counts.*, coalesce(verdicts, '{}') AS verdicts, has_positive_control
        FROM counts LEFT JOIN controls ON controls.batch = fold_name(counts.batch)
        ORDER BY 'failed' = ANY(coalesce(verdicts, '{}')) DESC, registered_at DESC, counts.batch
    """
    return list(execute_sql(db, statement, batch=batch))


def list_batch_controls(db: Connection, batch: str) -> list[Any]:
    """Includes controls whose scan has not arrived, which have no `slide_id`."""
    statement = """
        SELECT
            control, controls.control_role, controls.verdict, controls.message, controls.assay,
            slide_id, control_lot, strength, baseline, stained_percent
        FROM batch_controls AS controls LEFT JOIN control_results ON slide_id = control_id
        WHERE controls.batch = fold_name(:batch) ORDER BY controls.control_role DESC, control
    """
    return list(execute_sql(db, statement, batch=batch))
