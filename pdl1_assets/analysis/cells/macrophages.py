"""How far TPS* could be off because nuclear size does not separate macrophages from tumour cells."""

import numpy as np

from pdl1_assets.analysis.cells.neighbourhoods import compute_neighbour_fractions
from pdl1_assets.analysis.cells.tps import get_counted_band, get_lymphocyte_limit_um2, is_positive
from pdl1_assets.domain.arrays import IntArray
from pdl1_assets.domain.cells import Cells, TpsConfig

WINDOW_UM = 150
MAX_SCATTERED_FRACTION = 0.3
"""The stained fraction of the other cells in the window that are larger than lymphocytes."""
MIN_CONCENTRATION = 1.2
"""That fraction around the excluded cells, over its mean. Evenly spread macrophages give 1."""
_MIN_LARGEST_COUNT = 50


def compute_macrophage_bounds(cells: Cells, ranked: IntArray, config: TpsConfig) -> tuple[float, float]:
    """Return two scores in percent. `ranked` holds the indices of the ROI's cells, largest first.

    The first treats as macrophages the scattered stained cells, or the excess stain of the larger cells.
    The second is that of the larger half of the excluded cells if they gather in stained regions, else 0.
    """
    areas_um2 = cells.area_um2[ranked]
    band = get_counted_band(areas_um2, config)
    large_count = np.count_nonzero(areas_um2 >= get_lymphocyte_limit_um2(areas_um2[band.start], config))
    large = ranked[: max(large_count, band.stop)]
    is_stained = is_positive(cells.brown_fraction[large], config)
    nearby = compute_neighbour_fractions(cells.x_um[large], cells.y_um[large], is_stained, WINDOW_UM)
    low = min((is_stained & (nearby > MAX_SCATTERED_FRACTION))[band].mean(), is_stained[band.start :].mean())
    largest = is_stained[: band.start // 2]
    if len(largest) < _MIN_LARGEST_COUNT or nearby[: band.start].mean() <= MIN_CONCENTRATION * nearby.mean():
        return 100 * float(low), 0.0
    return 100 * float(low), 100 * float(largest.mean())
