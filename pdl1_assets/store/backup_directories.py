"""A backup's temporary directory holds patient data, so one that a killed process left must be removed."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import remove_path, write_atomically

RECORDS_DIRECTORY = "unfinished-backups"
"""In the data directory: one file for each temporary directory, holding its path."""
LOCK_NAME = "backup.lock"


@contextmanager
def create_backup_directory(destination: Path) -> Iterator[Path]:
    """Yield a private temporary directory, which is renamed to `destination` on success."""
    with ExitStack() as cleanup, write_atomically(destination) as directory:
        directory.mkdir(mode=0o700)
        cleanup.enter_context(FileLock(directory / LOCK_NAME))
        record = get_settings().get_data_directory(RECORDS_DIRECTORY) / directory.name
        with write_atomically(record) as temporary_record:
            temporary_record.write_bytes(os.fsencode(directory))
        cleanup.callback(record.unlink, missing_ok=True)
        yield directory
    (destination / LOCK_NAME).unlink(missing_ok=True)


def remove_abandoned_backups() -> list[Path]:
    """Remove the temporary directories of this deployment's killed backups, and return their paths."""
    removed = []
    for record in (get_settings().home / RECORDS_DIRECTORY).glob("*"):
        # The record stays while its backup runs, or while the directory cannot be reached.
        with suppress(Timeout, OSError):
            directory = Path(os.fsdecode(record.read_bytes()))
            if directory.name == record.name and directory.exists():
                FileLock(directory / LOCK_NAME, timeout=0).acquire().lock.release()
                remove_path(directory)
                removed.append(directory)
            if directory.parent.exists():
                record.unlink()
    return removed
