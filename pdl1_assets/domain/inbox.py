"""Inbox entries."""

import hashlib
from dataclasses import dataclass
from typing import Literal

FileKind = Literal["scan", "dicom", "manifest", "labels", "sheet", "annotation", "folder", "other"]
ImportOutcome = Literal["imported", "duplicate", "rejected"]


@dataclass(frozen=True, slots=True)
class InboxEntry:
    """A file, identified by name, size and times. A multi-file slide is one entry, except in DICOM."""

    location: str
    kind: FileKind
    signature: str
    assay: str
    is_at_top: bool
    """Whether it is directly in the assay's directory, not in a subdirectory."""
    obstacle: str | None = None


def compute_file_key(path: str) -> str:
    return hashlib.sha256(path.encode()).hexdigest()
