"""The slide statuses that were published to Dagster."""

from sqlalchemy import Connection

from pdl1_assets.db.connection import execute_sql


def record_published_status(db: Connection, slide_id: str) -> tuple[str, str | None]:
    """Return the slide's status and reason, which the caller must publish."""
    statement = """
        INSERT INTO published_statuses
        SELECT slide_id, status, reason FROM evaluated_slides WHERE slide_id = :slide_id
        ON CONFLICT (slide_id) DO UPDATE SET status = excluded.status, reason = excluded.reason
        RETURNING status, reason
    """
    status, reason = execute_sql(db, statement, slide_id=slide_id).one()
    return status, reason


def list_unpublished_slides(db: Connection, limit: int) -> list[str]:
    """Slides that have had a score or a rejection and whose status has changed, unusable ones first."""
    statement = """
        SELECT slide_id FROM slide_summaries AS slides
        LEFT JOIN published_statuses AS published USING (slide_id)
        WHERE CASE
            WHEN published.slide_id IS NULL
                THEN slides.status = 'rejected' OR slide_id IN (SELECT slide_id FROM scores)
            ELSE (slides.status, slides.reason) IS DISTINCT FROM (published.status, published.reason)
        END
        ORDER BY slides.status = 'scored', registered_at DESC LIMIT :limit
    """
    return list(execute_sql(db, statement, limit=limit).scalars())


def delete_published_status(db: Connection, slide_id: str) -> None:
    execute_sql(db, "DELETE FROM published_statuses WHERE slide_id = :slide_id", slide_id=slide_id)
