"""Score a cell table in memory with the functions that the `tps_score` asset calls."""

import numpy as np

from pdl1_assets.analysis.cells.counting import classify_cells
from pdl1_assets.analysis.cells.tps_score import compute_tps_star_score
from pdl1_assets.domain.arrays import BoolArray, FloatArray
from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.cells import OUTLINE_RAYS, Cells, TpsConfig
from pdl1_assets.domain.scores import Roi, Score

DEFAULT_RULE = TpsConfig()
SCALE = Scale(cutoffs=(5, 50), categories=("under 5%", "5 to 49%", "50% and over"))
# Positions beyond the tile grid belong to its last tile, so one tile holds every cell.
_ONE_TILE = np.ones((1, 1), bool)
_WHOLE_SLIDE = Roi(_ONE_TILE, _ONE_TILE, 1.0, "all_tissue", np.zeros((1, 1), np.int32))


def score_cells(cells: Cells, rule: TpsConfig = DEFAULT_RULE) -> Score:
    return compute_tps_star_score(cells, classify_cells(cells, _WHOLE_SLIDE, rule), _WHOLE_SLIDE, rule, SCALE)


def select_cells(cells: Cells, rule: TpsConfig = DEFAULT_RULE) -> BoolArray:
    return classify_cells(cells, _WHOLE_SLIDE, rule).selected


def make_cells(area_um2: FloatArray, brown_fraction: FloatArray) -> Cells:
    """Return round nuclei, all at the origin."""
    radii_um = np.broadcast_to(np.sqrt(area_um2 / np.pi)[:, None], (len(area_um2), OUTLINE_RAYS))
    return Cells(np.zeros_like(area_um2), np.zeros_like(area_um2), area_um2, brown_fraction, radii_um)
