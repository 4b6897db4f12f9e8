"""List a directory by names, sizes and times alone: fast enough to do every few seconds."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from pdl1_assets.domain.inbox import FileKind, InboxEntry
from pdl1_assets.domain.slides import get_suffix
from pdl1_assets.slides.files import SIDECAR_SUFFIXES, Entry, group_entries
from pdl1_assets.slides.readers.base import is_slide_part
from pdl1_assets.slides.readers.dicom import DICOM_SUFFIX

KIND_BY_SUFFIX: dict[str, FileKind] = {
    **dict.fromkeys(SIDECAR_SUFFIXES, "other"),
    **dict.fromkeys((".csv", ".tsv", ".xlsx", ".xls"), "sheet"),
    **dict.fromkeys((".geojson", ".json", ".xml", ".annotations", ".ndpa", ".qpdata"), "annotation"),
}
LABEL_SHEET_NAME = re.compile("label|score|reader", re.IGNORECASE)


def list_inbox_entries(
    directory: Path, assay: str, blocking_error: str | None, visited: set[str]
) -> Iterator[InboxEntry]:
    """`visited` collects the directories that were listed, so that a link never leads to one twice."""
    root = os.path.realpath(directory)
    pending = [root]
    while pending:
        if (current := pending.pop()) in visited:
            continue
        visited.add(current)
        try:
            groups, subdirectories = group_entries(current)
        except OSError as error:
            message = (
                f"The directory cannot be read: {error.strerror}. Check that it is mounted and readable."
            )
            yield InboxEntry(current, "folder", "", assay, current == root, message)
            continue
        pending += [os.path.realpath(entry) if entry.is_symlink() else entry.path for entry in subdirectories]
        for name, parts in groups.items():
            if any(part.is_file() or part.is_dir() for part in parts):
                yield _create_inbox_entry(
                    f"{current}{os.sep}{name}", parts, assay, current == root, blocking_error
                )


def _create_inbox_entry(
    path: str, parts: list[Entry], assay: str, is_at_top: bool, blocking_error: str | None
) -> InboxEntry:
    stats = sorted(stat for part in parts for stat in _list_stats(part))
    suffix = get_suffix(path)
    kind = KIND_BY_SUFFIX.get(suffix) or ("dicom" if DICOM_SUFFIX.fullmatch(suffix) else "scan")
    if kind == "sheet":
        kind = _classify_sheet(Path(path), is_at_top)
    signature = hashlib.sha256(repr(stats).encode()).hexdigest()[:32]
    return InboxEntry(path, kind, signature, assay, is_at_top, blocking_error)


def _classify_sheet(path: Path, is_at_top: bool) -> FileKind:
    """Classify by name only: by content, a manifest's column of ages could be read as scores."""
    for name in [path.stem] if is_at_top else [path.stem, path.parent.name]:
        if "manifest" in name.lower():
            return "manifest"
        if LABEL_SHEET_NAME.search(name):
            return "labels"
    return "sheet"


def _list_stats(entry: Entry) -> Iterator[tuple[int, int, int]]:
    """Yield the modification time, size and change time of a file, or of each file below a directory."""
    try:
        if entry.is_dir():
            with os.scandir(entry) as children:
                for child in children:
                    if is_slide_part(child.name) and not (child.is_symlink() and child.is_dir()):
                        yield from _list_stats(child)
        else:
            stat = entry.stat()
            yield stat.st_mtime_ns, stat.st_size, stat.st_ctime_ns
    except OSError:
        yield 0, 0, 0
