"""Queries for health checks."""

from sqlalchemy import Connection

from pdl1_assets.db.connection import execute_sql


def get_heartbeat_age(db: Connection) -> float | None:
    """Return the seconds since the sensor daemon's last heartbeat, on any machine."""
    if execute_sql(db, "SELECT to_regclass('dagster.daemon_heartbeats')").scalar() is None:
        return None
    statement = """
        SELECT extract(epoch FROM now()) - CAST(CAST(body AS jsonb) ->> 'timestamp' AS numeric)
        FROM dagster.daemon_heartbeats WHERE daemon_type = 'SENSOR'
    """
    seconds = execute_sql(db, statement).scalar()
    return None if seconds is None else float(seconds)


def list_stopped_sensors(db: Connection) -> list[str]:
    statement = """
        SELECT CAST(instigator_body AS jsonb) #>> '{origin,job_name}' FROM dagster.instigators
        WHERE status = 'STOPPED'
    """
    return list(execute_sql(db, statement).scalars())


def list_inbox_obstacles(db: Connection) -> list[tuple[str, str, int]]:
    """Return (obstacle, example path, file count) tuples."""
    statement = (
        "SELECT obstacle, min(path), count(*) FROM pending_inbox_files WHERE obstacle <> '' GROUP BY 1"
    )
    return list(execute_sql(db, statement))


def count_undelivered_alerts(db: Connection) -> dict[str, int]:
    statement = """
        SELECT target, count(*) FROM deliveries JOIN raised_alerts USING (alert_id)
        WHERE delivered_at IS NULL AND attempts > 0 AND raised_at > now() - interval '7 days' GROUP BY target
    """
    return dict(execute_sql(db, statement).all())


def get_scored_slide_paths(db: Connection) -> dict[str, str]:
    """Return paths by slide id."""
    statement = """
        SELECT slide_id, path FROM slides
        WHERE NOT overwritten AND slide_id IN (SELECT slide_id FROM active_scores)
    """
    return dict(execute_sql(db, statement).all())


def has_other_clients(db: Connection) -> bool:
    """Whether a program with another application_name is connected."""
    statement = """
        SELECT EXISTS (
            SELECT FROM pg_stat_activity
            WHERE datname = current_database() AND usename IS NOT NULL
                AND application_name <> current_setting('application_name')
        )
    """
    return bool(execute_sql(db, statement).scalar())


def list_outdated_slides(db: Connection) -> list[str]:
    """The slides whose current score, usable or not, came from a method that has since changed."""
    statement = "SELECT DISTINCT slide_id FROM active_scores JOIN outdated_scores USING (score_id)"
    return list(execute_sql(db, statement).scalars())
