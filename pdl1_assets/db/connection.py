"""Connect to the server in PDL1_DATABASE_URL, or to the embedded one, with the schema up to date."""

import re
import shlex
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cache
from typing import Any
from urllib.parse import quote

import psycopg
import sqlalchemy
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from sqlalchemy import URL, CursorResult, Engine, create_engine, text

from pdl1_assets.db.embedded import EmbeddedPostgres
from pdl1_assets.db.migrations import migrate_database
from pdl1_assets.domain.errors import Pdl1Error, UsageError
from pdl1_assets.settings import Settings, get_settings

Connection = sqlalchemy.Connection
DatabaseError = sqlalchemy.exc.DBAPIError
# libpq reports a failed connection as text only, without a SQLSTATE.
RESTART_ERROR_PATTERN = re.compile("the database system is|server closed the connection")
RESTART_TIMEOUT_SECONDS = 30
SEARCH_PATH = "public,pdl1_data"
DIRECT_CONNECTION_HINT = (
    "Check PDL1_DATABASE_URL. It must name Postgres itself: "
    "connection poolers such as PgBouncer are not supported"
)


@contextmanager
def begin_transaction() -> Iterator[Connection]:
    with _get_engine(get_settings()).begin() as connection:
        yield connection


def execute_sql(connection: Connection, statement: str, **values: Any) -> CursorResult[*tuple[Any, ...]]:
    return connection.execute(text(statement), values)


def acquire_lock(connection: Connection, name: str) -> None:
    """Block until the advisory lock `name` is acquired. It is released when the transaction ends."""
    execute_sql(connection, "SELECT pg_advisory_xact_lock(hashtextextended(:name, 0))", name=name)


def try_acquire_lock(connection: Connection, name: str) -> bool:
    statement = "SELECT pg_try_advisory_xact_lock(hashtextextended(:name, 0))"
    return bool(execute_sql(connection, statement, name=name).scalar())


def is_locked(connection: Connection, name: str) -> bool:
    return bool(filter_held_locks(connection, [name]))


def filter_held_locks(connection: Connection, names: list[str]) -> set[str]:
    """Return the `names` that some session holds, without acquiring them."""
    statement = """
        SELECT name FROM pg_locks, unnest(CAST(:names AS text[])) AS name
        WHERE locktype = 'advisory' AND granted
            AND CAST(classid AS bigint) << 32 | CAST(objid AS bigint) = hashtextextended(name, 0)
            AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
    """
    return set(execute_sql(connection, statement, names=names).scalars())


@contextmanager
def hold_advisory_locks(*names: str, shared: bool = False) -> Iterator[Connection]:
    """Hold the locks `names` across transactions. A server restart releases them without an error."""
    statement = f"SELECT pg_advisory_xact_lock{'_shared' if shared else ''}(hashtextextended(:name, 0))"
    connection = _get_engine(get_settings()).connect()
    try:
        for name in names:
            execute_sql(connection, statement, name=name)
        yield connection
    finally:
        with suppress(DatabaseError):
            connection.rollback()
        connection.close()


def check_connection(connection: Connection) -> None:
    """Raise if the server has dropped `connection`, and therefore its locks."""
    execute_sql(connection, "SELECT 1")


def format_operational_error(error: Exception) -> str | None:
    """Return a message for a failure of the server or its machine, or None for any other exception."""
    if not isinstance(error, sqlalchemy.exc.OperationalError | psycopg.OperationalError):
        return None
    cause = error.orig if isinstance(error, DatabaseError) else error
    detail = str(cause).partition("\n")[0]
    if isinstance(cause, psycopg.errors.DiskFull):
        return (
            f"The database's disk is full. Free some space, then repeat the command. Postgres said: {detail}"
        )
    return (
        "The database could not complete the request. Check that it runs and that its disk is not full, "
        f"then repeat the command. Postgres said: {detail}"
    )


def check_and_disconnect() -> None:
    _get_engine(get_settings()).dispose()


def get_server_version(connection: Connection) -> int:
    return int(execute_sql(connection, "SHOW server_version_num").scalar_one()) // 10_000


def get_server_start_time(connection: Connection) -> datetime:
    started_at: datetime = execute_sql(connection, "SELECT pg_postmaster_start_time()").scalar_one()
    return started_at


def get_connection_keywords(config: Settings) -> dict[str, str]:
    """Return libpq's connection keywords, starting the embedded server if necessary."""
    if config.database_url is None:
        return EmbeddedPostgres(config.get_data_directory()).start(config.sql_port)
    try:
        keywords = conninfo_to_dict(re.sub(r"^postgres(ql)?\+\w+:", "postgresql:", config.database_url))
    except psycopg.ProgrammingError:
        raise UsageError(
            "PDL1_DATABASE_URL must look like postgresql://user:password@host/database."
        ) from None
    return {"connect_timeout": "10"} | {key: str(value) for key, value in keywords.items()}


def get_dagster_database_url() -> str:
    """Return a psycopg2 URL for Dagster's own schema in the same database."""
    # Dagster's events, about 100 per run, commit asynchronously. The next synchronous commit flushes them.
    keywords = get_connection_keywords(get_settings()) | {
        "options": "-csearch_path=dagster -csynchronous_commit=off"
    }
    return URL.create("postgresql+psycopg2", query=keywords).render_as_string(hide_password=False)


def format_psql_command() -> str:
    """Return a shell command that connects to the database and contains no password."""
    config = get_settings()
    keywords = {k: v for k, v in get_connection_keywords(config).items() if "password" not in k}
    command = f"psql {shlex.quote(make_conninfo('', **keywords))}"
    if config.database_url:
        return command
    return f'PGPASSWORD="$(cat {shlex.quote(str(config.home / "postgres" / "password"))})" {command}'


def get_analyst_address() -> str:
    """Return `host:port/database`. The embedded server needs a TCP port, because its socket is private."""
    config = get_settings()
    keywords = get_connection_keywords(config)
    if config.database_url:
        host = quote(keywords.get("host", "localhost"), safe="")
        return (
            f"{host}:{keywords.get('port', 5432)}/{quote(keywords.get('dbname', keywords.get('user', '')))}"
        )
    with begin_transaction() as db:
        if not execute_sql(db, "SHOW listen_addresses").scalar():
            raise UsageError(
                "The embedded Postgres has no port for analysts. Set PDL1_SQL_PORT, to 5433 say, "
                "wherever pdl1 runs. Then run `pdl1 stop`, and this command again."
            )
    return f"127.0.0.1:{keywords['port']}/{keywords['dbname']}"


def stop_embedded_server() -> bool:
    return EmbeddedPostgres(get_settings().home).stop()


@cache
def _get_engine(config: Settings) -> Engine:
    def connect() -> psycopg.Connection[Any]:
        # A transaction stays open while an asset is computed.
        options = f"-csearch_path={SEARCH_PATH} -cidle_in_transaction_session_timeout=0 -cjit=off"
        # Keepalives release the locks of an unreachable client within a minute.
        options += " -ctcp_keepalives_idle=30 -ctcp_keepalives_interval=10 -ctcp_keepalives_count=3"
        deadline = time.monotonic() + RESTART_TIMEOUT_SECONDS
        while True:
            keywords: dict[str, Any] = get_connection_keywords(config) | {"options": options}
            try:
                return psycopg.connect(**keywords, client_encoding="utf8")
            except psycopg.OperationalError as error:
                if not RESTART_ERROR_PATTERN.search(str(error)) or time.monotonic() > deadline:
                    remedy = DIRECT_CONNECTION_HINT if config.database_url else "Try again after `pdl1 stop`"
                    raise Pdl1Error(f"Cannot reach the database. {remedy}. {error}") from None
            time.sleep(0.5)

    engine = create_engine("postgresql+psycopg://", creator=connect, pool_pre_ping=True, hide_parameters=True)
    with engine.begin() as connection:
        if execute_sql(connection, "SHOW search_path").scalar() != SEARCH_PATH:
            raise Pdl1Error(f"The database ignored the connection's options. {DIRECT_CONNECTION_HINT}.")
        migrate_database(connection)
    return engine
