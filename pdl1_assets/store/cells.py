"""A slide's cells in Parquet."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import lru_cache
from pathlib import Path

import numpy as np

from pdl1_assets.domain.cells import OUTLINE_RAYS, Cells

RADIUS_STEP_UM = 1 / 32
ROW_GROUP_SIZE = 200_000

_cached_reader: ContextVar[Callable[[Path], Cells]] = ContextVar("cached_reader")


def write_cells(path: Path, cells: Cells) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    columns = {name: column for name, column in vars(cells).items() if column is not None}
    fractions = [name for name in columns if "fraction" in name]

    def build_row_group(start: int) -> pa.Table:
        group = {name: column[start : start + ROW_GROUP_SIZE] for name, column in columns.items()}
        # Unrounded, the outlines are two thirds of the file.
        radii_um = np.rint(group["radii_um"].ravel() / RADIUS_STEP_UM) * np.float32(RADIUS_STEP_UM)
        return pa.table(group | {"radii_um": pa.FixedSizeListArray.from_arrays(radii_um, OUTLINE_RAYS)})

    with pq.ParquetWriter(
        path,
        build_row_group(len(cells)).schema,
        compression="zstd",
        use_dictionary=["radii_um.list.element", *fractions],
        use_byte_stream_split=[name for name in columns if name not in ("radii_um", *fractions)],
    ) as writer:
        for start in range(0, len(cells), ROW_GROUP_SIZE):
            writer.write_table(build_row_group(start))
    pa.default_memory_pool().release_unused()


def read_cells(path: Path) -> Cells:
    return _cached_reader.get(_read_file)(path)


@contextmanager
def reuse_cell_table() -> Iterator[None]:
    """Read a table only once in this context. Its file name contains its fingerprint, so it cannot change."""
    token = _cached_reader.set(_cached_reader.get(lru_cache(1)(_read_file)))
    try:
        yield
    finally:
        _cached_reader.reset(token)


def _read_file(path: Path) -> Cells:
    """Read in batches, so that millions of cells are never in memory twice."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    file = pq.ParquetFile(path, pre_buffer=False)
    row_count, start = file.metadata.num_rows, 0
    columns = {name: np.empty(row_count, np.float32) for name in file.schema_arrow.names}
    columns["radii_um"] = np.empty((row_count, OUTLINE_RAYS), np.float32)
    for batch in file.iter_batches(use_threads=False):
        for name, column in columns.items():
            values = batch[name].flatten() if column.ndim == 2 else batch[name]
            column[start : start + len(batch)] = values.to_numpy().reshape(-1, *column.shape[1:])
        start += len(batch)
    file.close()
    pa.default_memory_pool().release_unused()
    return Cells(**columns)
