"""The protocol that every slide format implements."""

import hashlib
import os
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from pdl1_assets.domain.errors import ErrorCode, InputError
from pdl1_assets.slides.image import SlideImage

HEADER_SIZE = 512
TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
TEMPORARY_SUFFIXES = (".part", ".partial", ".filepart", ".crdownload", ".tmp")


@dataclass(frozen=True)
class SlideFiles:
    """The path to open, which is a file or a directory, and all files that hold the slide."""

    main: Path
    parts: tuple[Path, ...]
    hashed_parts: tuple[Path, ...] | None = None
    """The parts that identify the slide, if not all do. Changing a format's choice changes `slide_id`."""

    def compute_signature(self) -> str:
        """Return a hash of the parts' sizes and timestamps, which changes on every write."""
        stats = [(s.st_size, s.st_mtime_ns, s.st_ctime_ns) for s in map(Path.stat, self.parts)]
        return hashlib.sha256(repr(stats).encode()).hexdigest()

    def compute_content_hash(self) -> str:
        """Return the SHA-256 of a single file, or of the sorted hashes of several."""
        hashes = sorted({self._hash_part(part) for part in self.hashed_parts or self.parts})
        return hashes[0] if len(hashes) == 1 else hashlib.sha256("".join(hashes).encode()).hexdigest()

    def _hash_part(self, part: Path) -> str:
        """In a slide that is a directory, a file's name gives the position of its pixels."""
        name = os.fsencode(part.relative_to(self.main)) if self.main in part.parents else b""
        with part.open("rb") as file:
            return hashlib.file_digest(file, lambda: hashlib.sha256(name)).hexdigest()


class SlideReader(ABC):
    """A format whose slide is one file implements only `detect` and `open`."""

    @abstractmethod
    def detect(self, path: Path, header: bytes) -> bool:
        """Whether `path`, which starts with `header`, has this format."""

    @abstractmethod
    def open(self, path: Path, resources: ExitStack) -> SlideImage:
        """Open the slide, and register in `resources` what must be closed."""

    def list_files(self, path: Path) -> SlideFiles:
        return SlideFiles(path, (path,))

    # The inbox polls without opening files, and must recognise the parts of a slide that is still arriving.

    def get_directory_owner(self, directory: str, sibling_names: Collection[str]) -> str | None:
        """Return the name of the slide that all of `directory` is a part of, based only on file names."""
        return None

    def get_file_owners(self, names: Collection[str]) -> Mapping[str, str]:
        """Map those of one directory's file `names` that are parts of a slide to that slide's name."""
        return {}


def read_header(path: Path) -> bytes:
    if path.is_dir():
        return b""
    require_file(path)
    with path.open("rb") as file:
        return file.read(HEADER_SIZE)


def require_file(path: Path) -> Path:
    if not path.is_file():
        raise InputError(
            f"The file {path} is missing. Put it there, and submit the slide again.", ErrorCode.DAMAGED
        )
    return path


def is_visible(name: str) -> bool:
    """False for a hidden file, and for the temporary file of a copy in progress."""
    return not name.startswith((".", "~$")) and not name.lower().endswith(TEMPORARY_SUFFIXES)


def is_slide_part(name: str) -> bool:
    """Whether a file inside a slide's directory counts. Zarr 2 keeps its metadata in hidden files."""
    return is_visible(name) or name in (".zgroup", ".zattrs", ".zarray")


def find_name(candidate: str, names: Collection[str]) -> str:
    """Return `candidate`, with its suffix in upper case if `names` has it so."""
    stem, _, suffix = candidate.rpartition(".")
    return upper if (upper := f"{stem}.{suffix.upper()}") in names else candidate
