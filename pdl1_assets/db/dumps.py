"""Write the whole database to a file of SQL, and read it back."""

import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import IO

from psycopg.conninfo import make_conninfo
from sqlalchemy import Connection

from pdl1_assets.db.binaries import find_client_binaries
from pdl1_assets.db.connection import (
    begin_transaction,
    execute_sql,
    get_connection_keywords,
    get_server_version,
)
from pdl1_assets.db.migrations import migrate_database
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.settings import get_settings

HEADER_LINE = re.compile(rb"SET (?P<parameter>\w+) =|SELECT pg_catalog\.set_config|--|\\restrict|\s*$")


def dump_database(dump_file: Path) -> None:
    """Write a consistent snapshot of the database to `dump_file`."""
    _run_client_program("pg_dump", "--no-owner", "--no-privileges", "--file", str(dump_file))


def restore_database(dump_file: Path) -> None:
    """Replace the platform's schemas with `dump_file` in one transaction, then migrate them."""
    options = ("--no-psqlrc", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-")
    # Not a pipe: psql would commit the part that it had received if this process were killed.
    with tempfile.TemporaryFile(dir=get_settings().get_data_directory()) as script:
        script.write(b"DROP SCHEMA pdl1_data, dagster CASCADE;\n")
        _copy_for_this_server(dump_file, script)
        script.seek(0)
        _run_client_program("psql", *options, stdin=script)
    with begin_transaction() as db:
        migrate_database(db)
        # Without statistics the views are planned for empty tables, and take quadratic time.
        execute_sql(db, "ANALYZE")


def _copy_for_this_server(dump_file: Path, output: IO[bytes]) -> None:
    """A newer pg_dump first sets parameters that an older server lacks, such as transaction_timeout."""
    with begin_transaction() as db:
        known_parameters = set(execute_sql(db, "SELECT lower(name) FROM pg_settings").scalars())
    with dump_file.open("rb") as source:
        while (line := source.readline()) and (header := HEADER_LINE.match(line)):
            if not header["parameter"] or header["parameter"].decode() in known_parameters:
                output.write(line)
        output.write(line)
        shutil.copyfileobj(source, output)


def get_applied_migrations(db: Connection) -> dict[str, str]:
    return dict(execute_sql(db, "SELECT name, checksum FROM migrations WHERE name <> 'views'").all())


def has_data(db: Connection) -> bool:
    tables = ("slides", "labels", "manifest_rows", "models", "erased_content")
    return bool(
        execute_sql(db, f"SELECT {' OR '.join(f'EXISTS (TABLE {table})' for table in tables)}").scalar()
    )


def _run_client_program(program: str, *arguments: str, stdin: IO[bytes] | None = None) -> None:
    with begin_transaction() as db:
        programs = find_client_binaries(get_server_version(db))
    keywords = get_connection_keywords(get_settings())
    # Any user of the machine can read a command line.
    secret = {"PGPASSWORD": keywords.pop("password")} if "password" in keywords else {}
    process = subprocess.run(
        [programs / program, "--no-password", "--dbname", make_conninfo("", **keywords), *arguments],
        env=os.environ | secret,
        stdin=stdin,
        capture_output=True,
        text=True,
    )
    if process.returncode:
        raise Pdl1Error(f"{program} failed: {process.stderr.strip()[-1000:]}")
