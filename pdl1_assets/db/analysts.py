"""Database roles that may read the public views, and nothing else."""

import re
import secrets
from typing import Any, cast

import psycopg
from psycopg import sql

from pdl1_assets.db.connection import Connection, begin_transaction, execute_sql
from pdl1_assets.domain.errors import Pdl1Error, UsageError

ROLE_NAME_PATTERN = re.compile(r"(?!pg_)[a-z][a-z0-9_]{0,62}")
ROLE_COMMENT = "An analyst of pdl1-assets"
# The default privilege covers the views that an upgrade adds.
GRANT_SCRIPT = """
    GRANT USAGE ON SCHEMA public TO {role};
    GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role};
    ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO {role};
    ALTER ROLE {role} PASSWORD {password};
    ALTER ROLE {role} SET default_transaction_read_only = on;
    ALTER ROLE {role} SET jit = off;
"""
REVOKE_SCRIPT = """
    ALTER DEFAULT PRIVILEGES IN SCHEMA public REVOKE SELECT ON TABLES FROM {role};
    REVOKE ALL ON ALL TABLES IN SCHEMA public FROM {role};
    REVOKE ALL ON SCHEMA public FROM {role};
    DROP ROLE {role};
"""


def add_analyst(name: str) -> str:
    """Create the role `name` unless it exists, and return its new password."""
    password = secrets.token_urlsafe(18)
    with begin_transaction() as db:
        create = (
            "" if _is_analyst(db, name) else "CREATE ROLE {role} LOGIN; COMMENT ON ROLE {role} IS {mark};"
        )
        _run_role_script(db, create + GRANT_SCRIPT, name, password)
    return password


def remove_analyst(name: str) -> None:
    with begin_transaction() as db:
        if not _is_analyst(db, name):
            raise UsageError(f"There is no analyst {name!r}.")
        _run_role_script(db, REVOKE_SCRIPT, name)


def _is_analyst(db: Connection, name: str) -> bool:
    if not ROLE_NAME_PATTERN.fullmatch(name):
        raise UsageError(
            "An analyst's name has lower-case letters, digits and '_', and starts with a letter."
        )
    statement = "SELECT shobj_description(oid, 'pg_authid') AS mark FROM pg_roles WHERE rolname = :name"
    role = execute_sql(db, statement, name=name).first()
    if role and role.mark != ROLE_COMMENT:
        raise UsageError(f"The database has another role named {name!r}. Choose another name.")
    return role is not None


def _run_role_script(db: Connection, script: str, name: str, password: str = "") -> None:
    driver = cast(psycopg.Connection[Any], db.connection.driver_connection)
    # Hashed here, so that the plain password never reaches the server's log.
    hashed = driver.pgconn.encrypt_password(password.encode(), name.encode(), b"scram-sha-256").decode()
    try:
        driver.execute(sql.SQL(script).format(role=sql.Identifier(name), mark=ROLE_COMMENT, password=hashed))
    except psycopg.Error as error:
        raise Pdl1Error(f"The database refused: {error}. Managing analysts takes CREATEROLE.") from None
