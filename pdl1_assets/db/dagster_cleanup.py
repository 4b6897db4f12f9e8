"""Delete partition records that outlive their runs, for which Dagster has no API."""

import json
import re

from sqlalchemy import Connection

from pdl1_assets.db.connection import execute_sql


def delete_run_records(db: Connection, run_ids: list[str], key: str | None = None) -> None:
    execute_sql(
        db, "DELETE FROM dagster.asset_check_executions WHERE run_id = ANY(:run_ids)", run_ids=run_ids
    )
    statement = """
        UPDATE dagster.asset_keys SET last_materialization = NULL, last_run_id = NULL
        WHERE last_run_id = ANY(:run_ids) OR strpos(last_materialization, :key) > 0
    """
    execute_sql(db, statement, run_ids=run_ids, key=key)
    execute_sql(db, "UPDATE dagster.asset_keys SET cached_status_data = NULL")
    if key:
        delete_runless_check_evaluations(db, key)
        execute_sql(
            db,
            "DELETE FROM dagster.event_logs WHERE run_id = '' AND strpos(event, :key) > 0",
            key=json.dumps(key),
        )


def delete_runless_check_evaluations(db: Connection, partition_key: str) -> None:
    statement = "DELETE FROM dagster.asset_check_executions WHERE run_id = '' AND partition = :key"
    execute_sql(db, statement, key=partition_key)


def delete_records_containing(db: Connection, substrings: list[str]) -> list[str]:
    """Delete the ticks and backfills that contain any of `substrings`. Return the ids of such runs."""
    # Dagster stores JSON, in which a term may be escaped.
    values = {"terms": [json.dumps(substring)[1:-1] for substring in substrings]}
    contains = "EXISTS (SELECT FROM unnest(CAST(:terms AS text[])) AS term WHERE strpos({}, term) > 0)".format
    execute_sql(db, f"DELETE FROM dagster.job_ticks WHERE {contains('tick_body')}", **values)
    execute_sql(db, f"DELETE FROM dagster.bulk_actions WHERE {contains('body')}", **values)
    execute_sql(db, f"DELETE FROM dagster.daemon_heartbeats WHERE {contains('body')}", **values)
    statement = f"SELECT DISTINCT run_id FROM dagster.event_logs WHERE run_id <> '' AND {contains('event')}"
    return list(execute_sql(db, statement, **values).scalars())


def redact_status_reasons(db: Connection, slide_ids: list[str], names: list[str]) -> None:
    """Remove erased controls and rescans from the reasons that Dagster shows for the slides that they held.

    The erased slides' own events keep their partition key, by which they are deleted.
    """
    phrases = [*slide_ids, *(f" control, {name}." for name in names)]
    if not phrases:
        return
    pattern = "|".join(re.escape(json.dumps(phrase)[1:-1]) for phrase in phrases)
    for table, column in (
        ("event_logs", "event"),
        ("asset_check_executions", "evaluation_event"),
        ("asset_keys", "last_materialization"),
    ):
        statement = f"""
            UPDATE dagster.{table} SET {column} = regexp_replace({column}, :pattern, ' (erased)', 'g')
            WHERE {column} ~ :pattern AND NOT EXISTS (
                SELECT FROM unnest(CAST(:keys AS text[])) AS key WHERE strpos({column}, key) > 0
            )
        """
        execute_sql(db, statement, pattern=pattern, keys=[json.dumps(slide_id) for slide_id in slide_ids])
    statement = "DELETE FROM published_statuses WHERE reason ~ :pattern"
    execute_sql(db, statement, pattern="|".join(map(re.escape, phrases)))
