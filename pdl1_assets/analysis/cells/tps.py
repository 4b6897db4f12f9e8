"""TPS* (Yan et al., 2024): the positive fraction of the cells whose nuclear size suggests tumour."""

import math
from fractions import Fraction

import numpy as np

from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.cells import TpsConfig

# The minimum cell count of a manual TPS.
_MIN_COUNTED_CELLS = 100
_WIDENING_START_CELLS = 40_000
_WIDENING = 0.3


def _get_excluded_fraction(config: TpsConfig) -> Fraction:
    # Use the exact decimal: in floating point, 0.29 of 100 cells would round down to 28.
    return Fraction(str(config.m))


def get_min_cell_count(config: TpsConfig) -> int:
    """Return the smallest cell count of which k remain after excluding the fraction m, rounded down."""
    return math.floor((config.k - 1) / (1 - _get_excluded_fraction(config))) + 1


def rank_by_area(area_um2: FloatArray) -> IntArray:
    # Cells are ordered by position, so a fixed shuffle breaks ties between equal areas.
    shuffled = np.random.default_rng(0).permutation(len(area_um2))
    return shuffled[np.argsort(-area_um2[shuffled], kind="stable")]


def get_lymphocyte_limit_um2(largest_counted_um2: float, config: TpsConfig) -> float:
    return min(config.lymphocyte_um2, largest_counted_um2 / 2)


def get_counted_band(ranked_um2: FloatArray, config: TpsConfig, length_factor: float = 1) -> slice:
    """Return the ranks that TPS* counts among the non-empty, descending `ranked_um2`, regardless of stain.

    The corrected band is the published one, but it ends at lymphocyte size, and widens on large specimens,
    where k cells span a narrow range of sizes. `length_factor` scales its length.
    """
    start = math.floor(_get_excluded_fraction(config) * len(ranked_um2))
    remaining_um2 = ranked_um2[start:]
    if config.method == "published":
        return slice(start, start + min(math.ceil(length_factor * config.k), len(remaining_um2)))
    target_count = math.ceil(
        length_factor * max(config.k, _WIDENING * (len(ranked_um2) - _WIDENING_START_CELLS))
    )
    large_count = np.count_nonzero(
        remaining_um2[:target_count] >= get_lymphocyte_limit_um2(remaining_um2[0], config)
    )
    return slice(
        start, start + min(max(int(large_count), _MIN_COUNTED_CELLS), target_count, len(remaining_um2))
    )


def select_ranked_cells(area_um2: FloatArray, ranked: IntArray, config: TpsConfig) -> IntArray:
    """Return the indices in `ranked` (largest first) that TPS* counts; none below the minimum count."""
    return (
        ranked[get_counted_band(area_um2[ranked], config)]
        if len(ranked) >= get_min_cell_count(config)
        else ranked[:0]
    )


def is_positive(brown_fraction: FloatArray, config: TpsConfig) -> BoolArray:
    return brown_fraction > config.t


def compute_positive_percent(brown_fraction: FloatArray, config: TpsConfig) -> float:
    return 100 * int(is_positive(brown_fraction, config).sum()) / len(brown_fraction)
