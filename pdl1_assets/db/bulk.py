"""Helpers for statements with tens of thousands of rows."""

from collections.abc import Iterable, Sequence
from typing import Any, cast

import psycopg
from sqlalchemy import Connection

from pdl1_assets.db.connection import execute_sql


def copy_rows(db: Connection, table: str, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    driver = cast(psycopg.Connection[Any], db.connection.driver_connection)
    with driver.cursor() as cursor, cursor.copy(f"COPY {table} ({', '.join(columns)}) FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


def disable_nested_loops(db: Connection) -> None:
    """Disable nested loops in this transaction: the planner estimates a newly filled table as empty.

    Do not use with a lateral join: its unavoidable cost penalty would mask all other plan costs.
    """
    execute_sql(db, "SET LOCAL enable_nestloop = off")
