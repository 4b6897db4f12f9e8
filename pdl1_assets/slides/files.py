"""Group files into slides, for the command line and the inbox alike."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.slides import get_suffix
from pdl1_assets.slides.readers import READERS
from pdl1_assets.slides.readers.base import SlideFiles, SlideReader, is_visible, read_header

# Any other file in a directory is submitted, so that an unsupported scan is rejected and not overlooked.
SIDECAR_SUFFIXES = {
    *(".csv", ".tsv", ".xlsx", ".xls", ".txt", ".md", ".pdf", ".html", ".log", ".toml"),
    *(".json", ".geojson", ".xml", ".ndpa", ".qpdata", ".qpproj", ".parquet", ".ini", ".db", ".opt"),
    ".annotations",
    *(".icc", ".icm"),
}

Entry = os.DirEntry[str]


def list_slide_files(path: Path) -> SlideFiles:
    """Return the slide's files. Skip single-file readers, whose `detect` parses the file."""
    header = read_header(path)
    for reader in READERS:
        if type(reader).list_files is not SlideReader.list_files and reader.detect(path, header):
            return reader.list_files(path)
    return SlideFiles(path, (path,))


def find_slides(paths: Iterable[Path]) -> list[Path]:
    """Return one path for each slide among these files and directories, in the order given."""
    found: dict[Path, None] = {}
    parts: set[Path] = set()
    for file in (file for path in paths for file in _expand_path(path)):
        if file in parts:
            continue
        try:
            files = list_slide_files(file)
        except (InputError, OSError):
            found[file] = None
        else:
            found[files.main] = None
            parts.update(set(files.parts) - {files.main})
    return [path for path in found if path not in parts]


def is_slide_collection(path: Path) -> bool:
    """Whether `path` is a directory to search for slides, and not a slide or a part of one."""
    return path.is_dir() and _get_directory_owner(str(path.resolve()), ()) is None


def list_visible_entries(directory: str | Path) -> list[Entry]:
    with os.scandir(directory) as entries:
        return [entry for entry in entries if is_visible(entry.name) and entry.name != "DICOMDIR"]


def group_entries(directory: str | Path) -> tuple[dict[str, list[Entry]], list[Entry]]:
    """Return the entries of each slide or other file, by its name, and the other subdirectories.

    No file is opened, so the files of a DICOM series stay apart. A slide's main file may not exist yet.
    """
    entries = list_visible_entries(directory)
    groups = {entry.name: [entry] for entry in entries if not entry.is_dir()}
    for reader in READERS:
        for name, owner in reader.get_file_owners(groups).items():
            groups[owner] += groups.pop(name)
    subdirectories = []
    for entry in (entry for entry in entries if entry.is_dir()):
        if directory_owner := _get_directory_owner(entry.path, groups):
            groups.setdefault(directory_owner, []).append(entry)
        else:
            subdirectories.append(entry)
    return groups, subdirectories


def _get_directory_owner(directory: str, sibling_names: Collection[str]) -> str | None:
    with suppress(OSError):  # listing the directory reports it
        return next(filter(None, (r.get_directory_owner(directory, sibling_names) for r in READERS)), None)
    return None


def _expand_path(path: Path) -> Iterator[Path]:
    if not path.is_dir():
        yield path.parent.resolve() / path.name
        return
    directory = path.resolve()
    siblings = {sibling.name for sibling in directory.parent.glob("*.*")}
    if owner := _get_directory_owner(str(directory), siblings):
        yield directory.parent / owner
    else:
        yield from _walk_directory(directory)


def _walk_directory(directory: Path, ancestors: frozenset[Path] = frozenset()) -> Iterator[Path]:
    groups, subdirectories = group_entries(directory)
    for name in sorted([*groups, *(entry.name for entry in subdirectories)]):
        path = directory / name
        if name not in groups:
            if path.resolve() not in ancestors:
                yield from _walk_directory(path, ancestors | {directory.resolve()})
        elif get_suffix(path.name) not in SIDECAR_SUFFIXES:
            yield path
