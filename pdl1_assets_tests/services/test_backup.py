"""Backups that are killed, that have no data directory yet, or that move between Postgres versions."""

import signal
import subprocess
import sys

import pytest
from psycopg.conninfo import make_conninfo

from pdl1_assets.db import binaries
from pdl1_assets.db.connection import (
    begin_transaction,
    get_connection_keywords,
    get_server_version,
    stop_embedded_server,
)
from pdl1_assets.services.admin.backup import create_backup, restore_backup
from pdl1_assets.settings import get_settings
from pdl1_assets.store.backup_directories import create_backup_directory, remove_abandoned_backups

KILLED_BACKUP = """
import os, pathlib, signal, sys
from pdl1_assets.services.admin import backup

def kill_on_read(event, arguments):
    if event == "open" and str(arguments[0]).endswith("database.sql"):
        os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(kill_on_read)
backup.create_backup(pathlib.Path(sys.argv[1]))
"""


def test_the_next_backup_removes_a_killed_backups_directory(deployment, tmp_path):
    (first_directory := tmp_path / "first").mkdir()
    killed = subprocess.run([sys.executable, "-c", KILLED_BACKUP, first_directory / "backup"])
    assert killed.returncode == -signal.SIGKILL
    assert list(first_directory.glob("*/database.sql"))

    contents = create_backup(tmp_path / "second")
    assert not list(first_directory.iterdir())
    files = {path.name for path in (tmp_path / "second").rglob("*") if path.is_file()}
    assert files == {*contents.sha256, "backup.json"}


def test_a_running_backups_directory_is_kept(deployment, tmp_path):
    with create_backup_directory(tmp_path / "backup") as directory:
        assert remove_abandoned_backups() == []
        assert directory.exists()


def test_backup_needs_no_existing_data_directory(deployment, tmp_path, monkeypatch):
    monkeypatch.setenv("PDL1_DATABASE_URL", make_conninfo("", **get_connection_keywords(get_settings())))
    monkeypatch.setenv("PDL1_HOME", str(tmp_path / "absent"))
    assert list(create_backup(tmp_path / "backup").sha256) == ["database.sql"]


def test_a_backup_from_the_newest_postgres_restores_into_the_oldest(deployment, tmp_path, monkeypatch):
    installs = {
        binaries._get_major_version(directory): directory for directory in binaries._list_binary_directories()
    }
    versions = sorted(version for version in installs if version >= binaries.MIN_POSTGRES_VERSION)
    if len(versions) < 2:
        pytest.skip("only one version of Postgres is installed")
    (sheet := tmp_path / "labels.csv").write_text("slide,A\nSET transaction_timeout = 0;,5\n")
    for version in (versions[-1], versions[0]):
        monkeypatch.setattr(binaries, "_list_binary_directories", lambda version=version: [installs[version]])
        monkeypatch.setenv("PDL1_HOME", str(tmp_path / f"home-{version}"))
        try:
            with begin_transaction() as db:
                assert get_server_version(db) == version
            if version == versions[-1]:
                deployment.run_cli("labels", "import", sheet, "--assay", "sp142-breast")
                create_backup(tmp_path / "backup")
            else:
                restore_backup(tmp_path / "backup")
            assert deployment.query_rows("SELECT slide FROM reader_scores") == [
                {"slide": "SET transaction_timeout = 0;"}
            ]
        finally:
            stop_embedded_server()
