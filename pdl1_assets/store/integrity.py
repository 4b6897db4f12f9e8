"""Detect damage to stored files. zarr in particular reads a lost or emptied chunk as blank pixels."""

import json
import os
import zlib
from contextlib import suppress
from pathlib import Path

from pdl1_assets.store.atomic import write_atomically

_BLOCK_BYTES = 2**20
_FORMAT_1_FILE_LIST = "contents.txt"


def get_checksum_path(path: Path) -> Path:
    return path.with_name(f"{path.name}.checksums")


def write_checksums(path: Path) -> None:
    """Record the size, modification time and CRC-32 of the file `path`, or of each file below it."""
    files = [file for file in (path, *path.rglob("*")) if file.is_file()]
    entries = {
        str(file.relative_to(path)): [file.stat().st_size, file.stat().st_mtime_ns, _compute_crc32(file)]
        for file in files
    }
    with write_atomically(get_checksum_path(path)) as temporary_path:
        temporary_path.write_text(json.dumps(entries))


def is_intact(path: Path) -> bool:
    """A file is read only if its modification time has changed, as it does in a copy or a restore."""
    try:
        if not get_checksum_path(path).exists():
            return _is_intact_without_checksums(path)
        entries = json.loads(get_checksum_path(path).read_text())
        return all(_matches_entry(path / name, *entry) for name, entry in entries.items())
    except (FileNotFoundError, NotADirectoryError, ValueError):
        return False


def _matches_entry(file: Path, size: int, mtime_ns: int, crc32: int) -> bool:
    stat = file.stat()
    if (stat.st_size, stat.st_mtime_ns) == (size, mtime_ns):
        return True
    if stat.st_size != size or _compute_crc32(file) != crc32:
        return False
    # So that the next call need not read it.
    with suppress(OSError):
        os.utime(file, ns=(stat.st_atime_ns, mtime_ns))
    return True


def _is_intact_without_checksums(path: Path) -> bool:
    """Format 1 has only a list of each zarr store's files."""
    names = (path / _FORMAT_1_FILE_LIST).read_text().splitlines() if path.is_dir() else ["."]
    return all((path / name).stat().st_size > 0 for name in names)


def _compute_crc32(file: Path) -> int:
    crc32 = 0
    with file.open("rb") as stream:
        while block := stream.read(_BLOCK_BYTES):
            crc32 = zlib.crc32(block, crc32)
    return crc32
