"""The scoring queue. It is stored in the column `slides.due_at`, so it survives a killed process."""

from datetime import datetime

from sqlalchemy import Connection

from pdl1_assets.db.connection import execute_sql, is_locked
from pdl1_assets.domain.errors import ErrorCode, Failure

CLI_SCORING_LOCK = "a command scores slides"
MAX_FAILURES = 12
"""About an hour of retries. After that, a slide needs `pdl1 rescore`."""


def enqueue_slides(db: Connection, slide_ids: list[str]) -> None:
    """Queue `slide_ids`. A run that is already in progress does not dequeue them."""
    statement = "UPDATE slides SET due_at = clock_timestamp(), failures = 0 WHERE slide_id = ANY(:slide_ids)"
    execute_sql(db, statement, slide_ids=slide_ids)


def enqueue_unless_queued(db: Connection, slide_id: str) -> None:
    statement = "UPDATE slides SET due_at = clock_timestamp() WHERE slide_id = :slide_id AND due_at IS NULL"
    execute_sql(db, statement, slide_id=slide_id)


def defer_slide(db: Connection, slide_id: str, seconds: float) -> None:
    """Queue the slide for `seconds` from now. A run that is already in progress does not dequeue it."""
    statement = """
        UPDATE slides SET due_at = clock_timestamp() + make_interval(secs => :seconds), failures = 0
        WHERE slide_id = :slide_id
    """
    execute_sql(db, statement, slide_id=slide_id, seconds=seconds)


def get_deferred_time(db: Connection, slide_id: str) -> datetime | None:
    """Return `due_at` for `record_run`, if `defer_slide` set it and it has not passed."""
    statement = """
        SELECT due_at FROM slides WHERE slide_id = :slide_id AND due_at > clock_timestamp() AND failures = 0
    """
    return execute_sql(db, statement, slide_id=slide_id).scalar()


def claim_slide(db: Connection, slide_id: str) -> datetime | None:
    """Queue the slide for a command that holds CLI_SCORING_LOCK. Return `due_at` for `record_run`."""
    statement = """
        UPDATE slides SET due_at = clock_timestamp(), failures = 0, claimed = true
        WHERE slide_id = :slide_id RETURNING due_at
    """
    return execute_sql(db, statement, slide_id=slide_id).scalar()


def has_completed_run(db: Connection, slide_id: str) -> bool:
    """Whether the slide has results, and is neither queued nor left by a failed run."""
    statement = """
        SELECT FROM slides WHERE slide_id = :slide_id AND due_at IS NULL AND failure IS NULL
            AND EXISTS (SELECT FROM results WHERE slide_id = :slide_id)
    """
    return execute_sql(db, statement, slide_id=slide_id).first() is not None


def record_run(db: Connection, slide_id: str, due_at: datetime | None, failure: Failure | None) -> None:
    """Do nothing if the slide was queued again after `due_at`. A full disk does not exhaust the retries."""
    statement = """
        UPDATE slides SET
            failure = :message, failure_code = :code, claimed = false,
            failures = CASE WHEN NOT :failed THEN 0 WHEN :disk_full THEN 3 ELSE failures + 1 END,
            due_at = CASE WHEN :failed AND failures + 1 < :limit THEN next_try(failures) END
        WHERE slide_id = :slide_id AND due_at = :due_at
    """
    message, code = failure or (None, None)
    outcome = {
        "message": message,
        "code": code,
        "failed": bool(code),
        "disk_full": code == ErrorCode.DISK_FULL,
    }
    execute_sql(db, statement, slide_id=slide_id, due_at=due_at, limit=MAX_FAILURES, **outcome)


def list_queued_slides(db: Connection) -> dict[str, datetime]:
    """Return `due_at` by slide id. Controls come first, because their batches depend on them."""
    statement = """
        SELECT slide_id, due_at FROM slides
        WHERE due_at <= clock_timestamp() AND NOT (claimed AND :is_cli_scoring)
        ORDER BY failures, control_role IS NULL, due_at
    """
    return dict(execute_sql(db, statement, is_cli_scoring=is_locked(db, CLI_SCORING_LOCK)).all())


def list_failed_slides(db: Connection) -> list[str]:
    return list(execute_sql(db, "SELECT slide_id FROM slides WHERE failures > 0").scalars())


def requeue_if_rejected(db: Connection, slide_id: str) -> None:
    """Queue a resubmitted slide if its last run failed or rejected it, as for a missing file."""
    statement = """
        SELECT slide_id FROM slides WHERE slide_id = :slide_id AND (
            failures > 0 OR slide_id IN (SELECT slide_id FROM results WHERE outcome = 'rejected')
        )
    """
    enqueue_slides(db, list(execute_sql(db, statement, slide_id=slide_id).scalars()))


def requeue_incomplete_slides(db: Connection) -> None:
    """Queue recent rejections, which a network fault can cause, and slides of a killed command."""
    statement = """
        SELECT slide_id FROM slides JOIN evaluated_statuses USING (slide_id)
        WHERE NOT overwritten AND failures = 0 AND CASE
            WHEN status = 'rejected' THEN registered_at > now() - interval '3 days'
            WHEN control_role IS NOT NULL
                THEN slide_id NOT IN (SELECT slide_id FROM results WHERE asset = 'control_reading')
            ELSE slide_id IN (SELECT slide_id FROM drawings)
                AND slide_id NOT IN (SELECT slide_id FROM results WHERE asset = 'slide_annotations')
        END
    """
    enqueue_slides(db, list(execute_sql(db, statement).scalars()))
