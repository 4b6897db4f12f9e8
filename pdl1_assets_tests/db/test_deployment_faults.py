"""Older installs, moved data directories, full disks and connection poolers."""

import shutil
import subprocess
import tempfile

import pytest

from pdl1_assets.db import migrations
from pdl1_assets.db.connection import (
    begin_transaction,
    execute_sql,
    get_connection_keywords,
    stop_embedded_server,
)
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.orchestration.stopping import STOP_FILE, create_stop_predicate
from pdl1_assets.settings import get_settings
from pdl1_assets_tests.processes import (
    find_free_port,
    is_listening,
    require_program,
    start_process,
    wait_until,
)


@pytest.mark.parametrize("newer_version", [migrations.SOFTWARE_VERSION, "99.0"])
def test_an_older_install_does_not_downgrade_views(deployment, newer_version):
    read_scripts = migrations._read_scripts

    def read_newer_scripts(directory):
        extra = {"99.sql": "COMMENT ON VIEW current_scores IS 'newer';"} if directory == "views" else {}
        return read_scripts(directory) | extra

    with begin_transaction() as db:
        if newer_version != migrations.SOFTWARE_VERSION:
            # A lower version is refused even if it has never used this database.
            execute_sql(db, "DELETE FROM view_history")
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(migrations, "_read_scripts", read_newer_scripts)
            patch.setattr(migrations, "SOFTWARE_VERSION", newer_version)
            migrations.migrate_database(db)
        with pytest.raises(Pdl1Error, match="Upgrade pdl1-assets"):
            migrations.migrate_database(db)
        assert execute_sql(db, "SELECT obj_description('current_scores'::regclass)").scalar() == "newer"
        db.rollback()


def test_a_moved_data_directory_keeps_its_server_and_a_copy_does_not(deployment, tmp_path, monkeypatch):
    monkeypatch.setenv("PDL1_HOME", str(tmp_path / "first"))
    keywords = get_connection_keywords(get_settings())
    is_stop_requested = create_stop_predicate()
    (tmp_path / "first").rename(tmp_path / "moved")
    try:
        shutil.copytree(
            tmp_path / "moved", tmp_path / "copy", ignore=shutil.ignore_patterns("base", "pg_wal")
        )
        monkeypatch.setenv("PDL1_HOME", str(tmp_path / "copy"))
        assert not stop_embedded_server()
        monkeypatch.setenv("PDL1_HOME", str(tmp_path / "moved"))
        assert get_connection_keywords(get_settings()) == keywords
    finally:
        monkeypatch.setenv("PDL1_HOME", str(tmp_path / "moved"))
        assert deployment.run_cli("stop").stdout == "Stopped.\n"
    assert not (tmp_path / "moved" / "postgres" / "postmaster.pid").exists()
    (tmp_path / "moved" / STOP_FILE).touch()
    assert is_stop_requested()


@pytest.mark.parametrize("table", ["label_imports", "labels"])
def test_a_full_database_disk_gives_a_clear_error(deployment, table):
    """The server raises the error code of a full disk, in an INSERT and in a COPY."""
    (sheet := deployment.directory / "labels.csv").write_text("slide,A\ncase-1,5\n")
    with begin_transaction() as db:
        execute_sql(
            db, "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END'"
        )
        execute_sql(db, f"CREATE TRIGGER fail BEFORE INSERT ON {table} EXECUTE FUNCTION fail()")
    try:
        process = deployment.run_cli("labels", "import", sheet, "--assay", "sp142-breast")
    finally:
        with begin_transaction() as db:
            execute_sql(db, "DROP FUNCTION fail CASCADE")
    assert (process.returncode, "disk is full. Free some space" in process.stderr) == (1, True)
    assert not deployment.query_rows("TABLE pdl1_data.label_imports")


@pytest.mark.parametrize("setting", ["", "ignore_startup_parameters = options"])
def test_pgbouncer_is_named_as_unsupported(deployment, monkeypatch, setting):
    executable, server, port = (
        require_program("pgbouncer"),
        get_connection_keywords(get_settings()),
        find_free_port(),
    )
    target = " ".join(f"{key}={value}" for key, value in server.items())
    owner = (deployment.home / "postgres").owner()
    monkeypatch.setenv("PDL1_DATABASE_URL", f"postgresql://pdl1@127.0.0.1:{port}/pdl1")
    # PgBouncer runs as the server's user, who may be unable to enter pytest's directories.
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as configuration:
        configuration.write(
            f"[databases]\npdl1 = {target}\n[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\n"
            f"unix_socket_dir =\nauth_type = any\n{setting}\n"
        )
        configuration.flush()
        shutil.chown(configuration.name, owner)
        with start_process(executable, "--user", owner, configuration.name, stderr=subprocess.DEVNULL):
            wait_until(lambda: is_listening(port), 20)
            process = deployment.run_cli("sql", "SELECT 1")
    assert (process.returncode, "PgBouncer are not supported" in process.stderr) == (1, True)
