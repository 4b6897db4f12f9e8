"""Select the cells in the ROI, and those that TPS* counts."""

from dataclasses import dataclass

import numpy as np

from pdl1_assets.analysis.cells.tps import is_positive, rank_by_area, select_ranked_cells
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
from pdl1_assets.domain.arrays import BoolArray, IntArray
from pdl1_assets.domain.cells import INTENSITY_THRESHOLDS_OD, Cells, TpsConfig
from pdl1_assets.domain.scores import Roi


@dataclass(frozen=True)
class CellCalls:
    """One entry per cell. `selected` is all False if the ROI has too few cells for a score."""

    in_roi: BoolArray
    positive: BoolArray
    selected: BoolArray
    ranked: IntArray
    """The indices of the ROI's cells, largest nucleus first."""


def get_cells_in_roi(cells: Cells, roi: Roi) -> BoolArray:
    """Return an (n,) mask of the cells whose centre lies in `roi`."""
    return RoiGeometry.from_roi(roi).contains_points(cells.x_um, cells.y_um)


def grade_intensity(cells: Cells, calls: CellCalls) -> IntArray | None:
    """Return (n,) grades: 0 for a negative cell, else 1 to 3. None if the table has no densities."""
    if cells.membrane_dab_od is None:
        return None
    return np.asarray(
        calls.positive * (1 + np.digitize(cells.membrane_dab_od, INTENSITY_THRESHOLDS_OD)), np.int8
    )


def classify_cells(cells: Cells, roi: Roi | None, config: TpsConfig) -> CellCalls:
    """`roi` is None for a slide whose ROI is not yet known. No cell is then in it."""
    in_roi = np.zeros(len(cells), bool) if roi is None else get_cells_in_roi(cells, roi)
    ranked = np.flatnonzero(in_roi)[rank_by_area(cells.area_um2[in_roi])]
    selected = np.zeros(len(cells), bool)
    selected[select_ranked_cells(cells.area_um2, ranked, config)] = True
    return CellCalls(in_roi, is_positive(cells.brown_fraction, config), selected, ranked)
