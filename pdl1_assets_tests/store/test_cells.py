import numpy as np
import pytest

from pdl1_assets.domain.cells import OUTLINE_RAYS, Cells
from pdl1_assets.store import cells as cell_files


@pytest.mark.parametrize("cell_count", [0, 1, 25])
def test_only_the_outlines_are_rounded(tmp_path, monkeypatch, cell_count):
    monkeypatch.setattr(cell_files, "ROW_GROUP_SIZE", 10)
    rng = np.random.default_rng(0)
    cells = Cells(
        *rng.random((4, cell_count), np.float32), 9 * rng.random((cell_count, OUTLINE_RAYS), np.float32)
    )
    cell_files.write_cells(tmp_path / "cells.parquet", cells)
    stored = cell_files.read_cells(tmp_path / "cells.parquet")
    np.testing.assert_allclose(stored.radii_um, cells.radii_um, atol=1 / 64)
    for name in ("x_um", "y_um", "area_um2", "brown_fraction"):
        np.testing.assert_array_equal(getattr(stored, name), getattr(cells, name))
