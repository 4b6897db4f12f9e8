"""Where the tile stores lie, how large they are, and their removal."""

import os
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import get_temporary_path
from pdl1_assets.store.results import get_slide_directory

CACHE_DIRECTORY = "cache"
ZARR_STORE_PATTERN = "tile_store-*.zarr*"
"""In a slide's directory: the store that releases before 0.3.0 wrote, and its checksums."""
BYTES_PER_GB = 10**9
MAX_DEFAULT_LIMIT_GB, DEFAULT_DISK_FRACTION = 100, 0.1


@dataclass(frozen=True)
class CacheEntry:
    slide_id: str
    size_bytes: int
    used_at: float
    """In seconds since the epoch."""


def get_cache_directory(slide_id: str) -> Path:
    return get_settings().home / CACHE_DIRECTORY / slide_id


def get_zarr_store_path(slide_id: str, fingerprint: str) -> Path:
    return get_slide_directory(slide_id) / f"tile_store-{fingerprint[:16]}.zarr"


def find_cache_owner(path: Path) -> str | None:
    """Return the ID of the slide whose tile store `path` is, or None."""
    match path.relative_to(get_settings().home).parts:
        case (directory, slide_id) if directory == CACHE_DIRECTORY:
            return slide_id
        case ("slides", slide_id, _) if path.match(ZARR_STORE_PATTERN):
            return slide_id
    return None


def get_cache_limit_bytes() -> int:
    settings = get_settings()
    if settings.cache_gb is not None:
        return round(settings.cache_gb * BYTES_PER_GB)
    disk_bytes = shutil.disk_usage(settings.get_data_directory()).total
    return round(min(MAX_DEFAULT_LIMIT_GB * BYTES_PER_GB, DEFAULT_DISK_FRACTION * disk_bytes))


def list_cache_entries(*, with_zarr_stores: bool = False) -> list[CacheEntry]:
    """Return one entry for each slide, the least recently used first.

    Finding the zarr stores takes a look into the directory of every slide.
    """
    home = get_settings().home
    paths = [(path.name, path) for path in (home / CACHE_DIRECTORY).glob("[!.]*")]
    if with_zarr_stores:
        paths += [(path.parent.name, path) for path in home.glob(f"slides/*/{ZARR_STORE_PATTERN}")]
    entries: dict[str, CacheEntry] = {}
    for slide_id, path in paths:
        with suppress(FileNotFoundError, NotADirectoryError):
            other = entries.get(slide_id, CacheEntry(slide_id, 0, 0))
            size_bytes, used_at = _measure_size(path), path.stat().st_mtime
            entries[slide_id] = CacheEntry(
                slide_id, other.size_bytes + size_bytes, max(other.used_at, used_at)
            )
    return sorted(entries.values(), key=lambda entry: entry.used_at)


def mark_cache_used(slide_id: str) -> None:
    with suppress(OSError):
        os.utime(get_cache_directory(slide_id))


def remove_cache(slide_id: str) -> None:
    """A process that has the files open can go on reading them."""
    shutil.rmtree(get_cache_directory(slide_id), ignore_errors=True)


def remove_zarr_stores(slide_id: str) -> None:
    """Rename first, since zarr reads a store that is partly deleted as blank pixels."""
    for path in sorted(get_slide_directory(slide_id).glob(ZARR_STORE_PATTERN)):
        with suppress(FileNotFoundError):
            if path.is_dir():
                shutil.rmtree(path.rename(get_temporary_path(path)))
            else:
                path.unlink()


def remove_slide_files(slide_id: str) -> None:
    """The cache goes last: a process that rebuilds it checks afterwards that the slide's directory exists."""
    for directory in (get_slide_directory(slide_id), get_cache_directory(slide_id)):
        with suppress(FileNotFoundError):
            shutil.rmtree(directory)


def _measure_size(path: Path | str) -> int:
    if not os.path.isdir(path):  # noqa: PTH112 - pathlib is too slow for 100,000 slides
        return os.stat(path).st_size  # noqa: PTH116
    with os.scandir(path) as entries:
        return sum(_measure_size(entry.path) if entry.is_dir() else entry.stat().st_size for entry in entries)
