"""Run a user's own query, read-only."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, cast

import psycopg

from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.domain.errors import UsageError


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[tuple[Any, ...]]


def run_read_only(query: str, parameters: Sequence[object] | None = None) -> Table:
    with begin_transaction() as db:
        db.exec_driver_sql("SET TRANSACTION READ ONLY")
        # Once a query has run, the transaction can no longer be made writable.
        db.exec_driver_sql("SELECT 1")
        driver = cast(psycopg.Connection[Any], db.connection.driver_connection)
        try:
            # A prepared query is a single statement, so it cannot commit and then go on to write.
            cursor = driver.execute(query.encode(), parameters, prepare=True)
        except psycopg.errors.ReadOnlySqlTransaction:
            raise UsageError("`pdl1 sql` only reads. Change data with the other pdl1 commands.") from None
        except psycopg.Error as error:
            raise UsageError(f"The query failed: {error}\nRun `pdl1 sql` alone to list the views.") from None
        if cursor.description is None:
            raise UsageError("That statement returns no rows. Give a query, such as a SELECT.")
        return Table([column.name for column in cursor.description], cursor.fetchall())


def describe_views() -> Table:
    return run_read_only("""
        SELECT relname AS view, obj_description(oid) AS holds FROM pg_class
        WHERE relnamespace = 'public'::regnamespace AND relkind = 'v' ORDER BY relname
    """)
