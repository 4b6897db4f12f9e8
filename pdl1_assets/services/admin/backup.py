"""Back up and restore the database and the data directory, without scans and what is rebuilt from them."""

import hashlib
import shutil
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from pdl1_assets.db import dumps
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.domain.errors import Pdl1Error, UsageError
from pdl1_assets.pipeline.slide_pixels import find_rebuild_obstacle
from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import write_atomically
from pdl1_assets.store.backup_directories import (
    LOCK_NAME,
    RECORDS_DIRECTORY,
    create_backup_directory,
    remove_abandoned_backups,
)
from pdl1_assets.store.pixel_cache import find_cache_owner
from pdl1_assets.system_resources import is_service_running

MANIFEST_FILE, DATABASE_FILE, FILES_DIRECTORY = "backup.json", "database.sql", "files"
EXCLUDED_PATTERNS = ("inbox", "postgres*", "dagster", "logs", "training", "*.lock", RECORDS_DIRECTORY)


class BackupManifest(BaseModel):
    made_at: datetime
    migrations: dict[str, str]
    sha256: dict[str, str]
    """The digest of each file, keyed by its relative path in the backup."""


def create_backup(destination: Path) -> BackupManifest:
    """Create the directory `destination` atomically. `pdl1 up` may be running."""
    destination = destination.resolve()
    if (
        destination.exists()
        or not destination.parent.is_dir()
        or destination.is_relative_to(get_settings().home)
    ):
        raise UsageError(f"{destination} must be a new name, in an existing directory outside PDL1_HOME.")
    remove_abandoned_backups()
    with begin_transaction() as db:
        migrations = dumps.get_applied_migrations(db)
    with create_backup_directory(destination) as temporary_path:
        # A result's file is written before its row and removed after it, so one of the two passes finds it.
        _copy_new_files(temporary_path / FILES_DIRECTORY)
        made_at = datetime.now(UTC)
        dumps.dump_database(temporary_path / DATABASE_FILE)
        _copy_new_files(temporary_path / FILES_DIRECTORY)
        sha256 = {name: digest for name, digest in _hash_files(temporary_path).items() if name != LOCK_NAME}
        manifest = BackupManifest(made_at=made_at, migrations=migrations, sha256=sha256)
        (temporary_path / MANIFEST_FILE).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return manifest


def restore_backup(source: Path) -> BackupManifest:
    """Restore into an empty database. The database is loaded last, so an interrupted call is repeatable."""
    try:
        manifest = BackupManifest.model_validate_json((source / MANIFEST_FILE).read_bytes())
    except (OSError, ValidationError):
        raise UsageError(
            f"{source} is not a directory that `pdl1 backup` wrote: it lacks a valid {MANIFEST_FILE}."
        ) from None
    if is_service_running("daemon"):
        raise Pdl1Error("Stop `pdl1 up` first.")
    with begin_transaction() as db:
        if dumps.has_data(db):
            raise UsageError("This database is in use. Restore into a new PDL1_HOME, or an empty database.")
        if not manifest.migrations.items() <= dumps.get_applied_migrations(db).items():
            raise Pdl1Error("A newer version of pdl1-assets made this backup. Upgrade first.")
    actual_hashes = _hash_files(source)
    if damaged := [name for name, sha256 in manifest.sha256.items() if actual_hashes.get(name) != sha256]:
        raise Pdl1Error(f"Nothing was restored: {damaged[0]} is damaged or missing. Use another backup.")
    for name in manifest.sha256.keys() - {DATABASE_FILE}:
        target = get_settings().home / Path(name).relative_to(FILES_DIRECTORY)
        target.parent.mkdir(parents=True, exist_ok=True)
        with write_atomically(target) as temporary_path:
            shutil.copyfile(source / name, temporary_path)
    dumps.restore_database(source / DATABASE_FILE)
    return manifest


def _copy_new_files(destination: Path) -> None:
    home = get_settings().get_data_directory()
    can_rebuild = cache(lambda slide_id: not find_rebuild_obstacle(slide_id))

    def copy_path(path: Path) -> None:
        target = destination / path.relative_to(home)
        if ".draft-" in path.name or ((slide_id := find_cache_owner(path)) and can_rebuild(slide_id)):
            return
        with suppress(FileNotFoundError):
            if path.is_dir():
                for child in path.iterdir():
                    copy_path(child)
            elif path.is_file() and not target.exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, target)

    for entry in home.iterdir():
        if not any(entry.match(pattern) for pattern in EXCLUDED_PATTERNS):
            copy_path(entry)


def _hash_files(directory: Path) -> dict[str, str]:
    hashes = {}
    for path in filter(Path.is_file, directory.rglob("*")):
        with path.open("rb") as file:
            hashes[path.relative_to(directory).as_posix()] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes
