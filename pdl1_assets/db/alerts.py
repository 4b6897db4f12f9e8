"""Alert conditions, raised alerts and their deliveries."""

import json
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection

from pdl1_assets.db.connection import execute_sql
from pdl1_assets.domain.alerts import AlertCause, AlertMessage

DEDUPLICATED_ALERT_KINDS = ["batch_failed", "batch_waits", "needs_review", "run_failed", "disk_low"]


class AlertCondition(NamedTuple):
    """A condition that is detected in Python, outside the view alert_conditions."""

    kind: str
    about: str
    subject: str
    detail: str


def record_alert_conditions(db: Connection, conditions: Sequence[AlertCondition]) -> None:
    """Update the table `problems`. A condition that recurs within an hour, as on a rescore, is not new."""
    statement = """
        WITH active AS MATERIALIZED (
            SELECT * FROM alert_conditions
            UNION ALL
            SELECT kind || ' ' || about, subject, kind, NULL, NULL, NULL, NULL, detail, '0'
            FROM jsonb_to_recordset(:conditions) AS extra (kind text, about text, subject text, detail text)
        ),
        known AS MATERIALIZED (
            SELECT cause, subject, first_seen, alert_id, resolved_at, active.cause IS NOT NULL AS is_active
            FROM problems LEFT JOIN active USING (cause, subject)
            WHERE resolved_at IS NULL OR resolved_at > now() - interval '1 hour'
        ),
        deleted_unalerted AS (
            DELETE FROM problems
            WHERE (cause, subject, first_seen) IN (
                SELECT cause, subject, first_seen FROM known WHERE NOT is_active AND alert_id IS NULL
            )
        ),
        toggled AS (
            UPDATE problems SET resolved_at = CASE WHEN resolved_at IS NULL THEN now() END
            WHERE (cause, subject, first_seen) IN (
                SELECT cause, subject, first_seen FROM known
                WHERE alert_id IS NOT NULL AND is_active = (resolved_at IS NOT NULL)
            )
        )
        INSERT INTO problems
        SELECT * FROM active WHERE NOT EXISTS (
            SELECT FROM known WHERE (cause, subject) = (active.cause, active.subject)
        )
    """
    execute_sql(db, statement, conditions=json.dumps([condition._asdict() for condition in conditions]))
    join_open_alerts = """
        UPDATE problems SET alert_id = alerted.alert_id
        FROM (
            SELECT cause, max(alert_id) AS alert_id FROM problems
            WHERE resolved_at IS NULL AND alert_id IS NOT NULL AND kind = ANY(:kinds) GROUP BY cause
        ) AS alerted
        WHERE problems.cause = alerted.cause AND problems.alert_id IS NULL
            AND (kind <> 'needs_review' OR first_seen + patience <= now())
    """
    execute_sql(db, join_open_alerts, kinds=DEDUPLICATED_ALERT_KINDS)


def list_debounced_alert_causes(db: Connection, quiet_seconds: float) -> list[AlertCause]:
    """Return the causes to alert on: debounced for up to 15 minutes, and limited to one alert per hour."""
    statement = """
        SELECT
            cause, kind, assay, min(batch) AS batch, min(detail) AS detail, count(*) AS count,
            array_remove(array_agg(right(slide_id, 12) ORDER BY right(slide_id, 12)), NULL) AS codes
        FROM problems
        WHERE alert_id IS NULL AND first_seen + patience <= now()
            AND cause NOT IN (SELECT cause FROM raised_alerts WHERE raised_at > now() - interval '1 hour')
        GROUP BY cause, kind, assay
        HAVING min(first_seen + patience) < now() - interval '15 minutes' OR (
            max(first_seen + patience) <= now() - make_interval(secs => :quiet) AND (
                kind IN ('run_failed', 'disk_low') OR NOT EXISTS (
                    SELECT FROM ready_inbox_files WHERE attempts = 0
                    UNION ALL
                    SELECT FROM slides WHERE due_at IS NOT NULL AND failures = 0 AND NOT claimed
                )
            )
        )
        ORDER BY min(first_seen), cause
    """
    return [AlertCause(**row) for row in execute_sql(db, statement, quiet=quiet_seconds).mappings()]


def raise_alert(
    db: Connection, cause: AlertCause, format_alert: Callable[[AlertCause, int], AlertMessage]
) -> None:
    alert_id = execute_sql(
        db, "SELECT nextval(pg_get_serial_sequence('raised_alerts', 'alert_id'))"
    ).scalar_one()
    statement = """
        WITH alerted AS (
            UPDATE problems SET alert_id = :alert_id
            WHERE cause = :cause AND alert_id IS NULL AND first_seen + patience <= now()
        )
        INSERT INTO raised_alerts (alert_id, cause, kind, assay, title, body) OVERRIDING SYSTEM VALUE
        VALUES (:alert_id, :cause, :kind, :assay, :title, :body)
    """
    execute_sql(db, statement, alert_id=alert_id, **vars(cause), **vars(format_alert(cause, alert_id)))


def create_deliveries(db: Connection, targets: list[str]) -> None:
    """Queue for `targets` the open alerts of the last 7 days that no target has received."""
    statement = """
        WITH withdrawn AS (DELETE FROM deliveries WHERE delivered_at IS NULL AND target <> ALL(:targets))
        INSERT INTO deliveries (alert_id, target)
        SELECT alert_id, unnest(CAST(:targets AS text[])) FROM alerts
        WHERE is_open AND delivered_at IS NULL AND raised_at > now() - interval '7 days'
        ON CONFLICT DO NOTHING
    """
    execute_sql(db, statement, targets=targets)


def get_pending_deliveries(db: Connection, target: str) -> dict[int, AlertMessage]:
    """Return the messages to send to `target` now, by alert id. Delivery is retried for 7 days."""
    statement = """
        SELECT alert_id, title, body FROM deliveries JOIN raised_alerts USING (alert_id)
        WHERE target = :target AND delivered_at IS NULL AND retry_at <= now()
            AND raised_at > now() - interval '7 days'
        ORDER BY attempts, alert_id
    """
    return {
        row.alert_id: AlertMessage(row.title, row.body) for row in execute_sql(db, statement, target=target)
    }


def record_delivery(db: Connection, alert_id: int, target: str, is_delivered: bool) -> None:
    statement = """
        UPDATE deliveries SET
            attempts = attempts + 1, retry_at = next_try(attempts),
            delivered_at = CASE WHEN :is_delivered THEN clock_timestamp() END
        WHERE alert_id = :alert_id AND target = :target
    """
    execute_sql(db, statement, alert_id=alert_id, target=target, is_delivered=is_delivered)


def list_recent_alerts(db: Connection) -> list[dict[str, Any]]:
    statement = """
        SELECT
            alert_id AS alert, to_char(raised_at, 'YYYY-MM-DD HH24:MI') AS raised,
            CASE WHEN is_open THEN 'open' ELSE 'resolved' END AS state,
            to_char(delivered_at, 'YYYY-MM-DD HH24:MI') AS delivered, title
        FROM alerts WHERE is_open OR raised_at > now() - interval '7 days' ORDER BY alert_id
    """
    return [dict(row) for row in execute_sql(db, statement).mappings()]


def get_alert_message(db: Connection, alert_id: int) -> AlertMessage | None:
    row = execute_sql(db, "SELECT title, body FROM alerts WHERE alert_id = :id", id=alert_id).first()
    return AlertMessage(*row) if row else None


def list_alert_files(db: Connection, alert_id: int) -> list[dict[str, Any]]:
    statement = """
        SELECT
            right(alerted.slide_id, 12) AS code, path, coalesce(scan.status, inbox.status, 'gone') AS status,
            coalesce(scan.reason, inbox.reason) AS reason
        FROM alert_slides AS alerted
        LEFT JOIN slide_status AS scan USING (path)
        LEFT JOIN inbox USING (path)
        WHERE alert_id = :id AND (scan.slide_id <> alerted.slide_id) IS NOT TRUE ORDER BY path
    """
    return [dict(row) for row in execute_sql(db, statement, id=alert_id).mappings()]
