"""Write under a temporary name, then rename: a kill leaves the old state or the new one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yield a temporary path for a file or directory, and rename it to `path` on success."""
    temporary_path = get_temporary_path(path)
    try:
        yield temporary_path
        for written in (temporary_path, *temporary_path.rglob("*")):
            _fsync_path(written)
        if temporary_path.is_dir():
            remove_path(path)
        temporary_path.replace(path)
        _fsync_path(path.parent)
    finally:
        remove_path(temporary_path)


def get_temporary_path(path: Path) -> Path:
    return path.with_name(f"{path.stem}.draft-{secrets.token_hex(4)}{path.suffix}")


def remove_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def _fsync_path(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
