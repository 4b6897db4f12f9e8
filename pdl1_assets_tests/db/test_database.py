import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pdl1_assets.db import binaries
from pdl1_assets.db.connection import DatabaseError, begin_transaction, execute_sql, stop_embedded_server
from pdl1_assets.db.migrations import migrate_database
from pdl1_assets.domain.errors import Pdl1Error, UsageError
from pdl1_assets_tests.deployment import Deployment


def test_concurrent_commands_share_one_new_server(deployment):
    query = "SELECT pg_postmaster_start_time(), count(*) FROM slide_status"
    with ThreadPoolExecutor() as threads:
        processes = list(threads.map(lambda _: deployment.run_cli_subprocess("sql", query), range(4)))
    assert [process.returncode for process in processes] == [0] * 4
    assert len({process.stdout for process in processes}) == 1


def test_bundled_postgres_is_used_without_a_system_install(tmp_path, monkeypatch):
    packaged = [path for path in binaries._list_binary_directories() if path.is_relative_to(sys.prefix)]
    monkeypatch.setattr(binaries, "_list_binary_directories", lambda: packaged)
    monkeypatch.setenv("PDL1_HOME", str(tmp_path / "home"))
    try:
        assert Deployment(tmp_path).query_rows("SELECT count(*) FROM slide_status") == [{"count": 0}]
    finally:
        stop_embedded_server()


def test_a_database_from_a_later_version_is_refused(deployment):
    with begin_transaction() as db:
        execute_sql(db, "INSERT INTO migrations VALUES ('9999_later.sql', '')")
        with pytest.raises(Pdl1Error, match="Upgrade pdl1-assets"):
            migrate_database(db)
        db.rollback()


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM pdl1_data.slides",
        "COMMIT; DELETE FROM pdl1_data.slides",
        "SELECT set_config('transaction_read_only', 'off', true)",
    ],
)
def test_a_users_query_cannot_write(deployment, query):
    with pytest.raises(UsageError):
        deployment.query_rows(query)


def test_scores_are_immutable(deployment):
    with pytest.raises(DatabaseError, match="never changed"), begin_transaction() as db:
        execute_sql(db, "UPDATE scores SET value = 1")


def test_every_view_and_column_is_described(deployment):
    assert not deployment.query_rows("""
        SELECT relname, attname FROM pg_class JOIN pg_attribute ON attrelid = oid
        WHERE relnamespace = 'public'::regnamespace
            AND (obj_description(oid) IS NULL OR col_description(oid, attnum) IS NULL)
    """)


def test_help_loads_no_heavy_library():
    code = "import sys, pdl1_assets.cli.main; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"numpy", "pydantic", "sqlalchemy", "dagster"}.isdisjoint(loaded)
