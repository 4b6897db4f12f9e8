"""The files of an asset's value and preview. Their names contain the fingerprint, so they are immutable."""

import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

from pdl1_assets.domain.cell_classes import CellClasses
from pdl1_assets.domain.cells import Cells
from pdl1_assets.domain.embeddings import TileEmbeddings
from pdl1_assets.domain.errors import DamagedResultError
from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import remove_path, write_atomically
from pdl1_assets.store.cell_classes import read_cell_classes, write_cell_classes
from pdl1_assets.store.cells import read_cells, write_cells
from pdl1_assets.store.embeddings import read_embeddings, write_embeddings
from pdl1_assets.store.integrity import get_checksum_path, is_intact, write_checksums
from pdl1_assets.store.records import read_record, write_record


@dataclass(frozen=True)
class Format:
    suffix: str
    write: Callable[[Path, Any], None]
    read: Callable[[Path], Any]


FORMATS: dict[type, Format] = {
    TileEmbeddings: Format(".zarr", write_embeddings, read_embeddings),
    Cells: Format(".parquet", write_cells, read_cells),
    CellClasses: Format(".npz", write_cell_classes, read_cell_classes),
}


def get_slide_directory(slide_id: str) -> Path:
    return get_settings().get_data_directory("slides") / slide_id


class StoredResult:
    def __init__(self, directory: Path, asset: str, fingerprint: str, kind: type) -> None:
        self._asset, self._stem = asset, f"{asset}-{fingerprint[:16]}"
        self._format = FORMATS.get(kind) or Format(".npz", write_record, partial(read_record, kind=kind))
        self.path = directory / f"{self._stem}{self._format.suffix}"
        self.preview_path = directory / f"{self._stem}.jpg"

    def load(self) -> Any:
        message = (
            f"The stored {self._asset} of {self.path.parent.name} is missing or damaged. "
            f"`pdl1 rescore {self.path.parent.name}` rebuilds it from the scan."
        )
        if not is_intact(self.path):
            raise DamagedResultError(message)
        try:
            return self._format.read(self.path)
        except (ValueError, EOFError, BadZipFile, zlib.error) as error:
            raise DamagedResultError(message) from error

    def is_intact(self) -> bool:
        if get_checksum_path(self.path).exists():
            return is_intact(self.path)
        # Format 1 stored no checksums, so only reading the value shows whether it is intact.
        try:
            self.load()
        except DamagedResultError:
            return False
        return True

    def save(self, value: Any) -> None:
        self.path.parent.mkdir(exist_ok=True)
        with write_atomically(self.path) as temporary_path:
            self._format.write(temporary_path, value)
        write_checksums(self.path)

    def save_preview(self, jpeg: bytes) -> None:
        with write_atomically(self.preview_path) as temporary_path:
            temporary_path.write_bytes(jpeg)

    def remove_other_versions(self) -> None:
        """Remove this asset's earlier values and leftover temporary files."""
        for file in self.path.parent.glob(f"{self._asset}-*"):
            if not file.name.startswith(self._stem) or ".draft-" in file.name:
                remove_path(file)
