"""The TPS* interval: other parts of the same tissue, nearby m and k, and other gammas and DAB thresholds."""

import math
from collections.abc import Iterator

import numpy as np

from pdl1_assets.analysis.agreement.percent_agreement import compute_wilson_interval
from pdl1_assets.analysis.cells.tps import compute_positive_percent, get_counted_band, is_positive
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.cells import Cells, TpsConfig

SQUARE_UM = 128
_RESAMPLES = 400
_M_FACTORS = (0.5, 1, 1.5)
_K_FACTORS = (0.5, 1, 1.5)


def compute_tps_interval(cells: Cells, ranked: IntArray, config: TpsConfig) -> tuple[float, float]:
    """Return the interval in percent. `ranked` holds the indices of the ROI's cells, largest first.

    The errors of sampling and of the stain threshold are independent, so they add in quadrature.
    """
    low, high = _compute_sampling_interval(cells, ranked, config)
    if cells.brown_fraction_low is None or cells.brown_fraction_high is None:
        return low, high
    counted = ranked[get_counted_band(cells.area_um2[ranked], config)]
    percent, stain_low, stain_high = (
        compute_positive_percent(fractions[counted], config)
        for fractions in (cells.brown_fraction, cells.brown_fraction_low, cells.brown_fraction_high)
    )
    if stain_low < percent:
        low = max(0.0, percent - math.hypot(percent - low, percent - stain_low))
    if stain_high > percent:
        high = min(100.0, percent + math.hypot(high - percent, stain_high - percent))
    return low, high


def _compute_sampling_interval(cells: Cells, ranked: IntArray, config: TpsConfig) -> tuple[float, float]:
    """Return the span of the 95% intervals of nine nearby bands, in percent. `ranked` is largest first.

    Stain is spatially correlated, so the bootstrap resamples squares of tissue, not cells. That gives a score
    of 0 no width, so the span also includes the binomial interval.
    """
    bands = list(_list_nearby_bands(cells.area_um2[ranked], config))
    ranked = ranked[: max(band.stop for band in bands)]
    positive = is_positive(cells.brown_fraction[ranked], config)
    square = _get_square_indices(cells.x_um[ranked], cells.y_um[ranked])
    bootstrap_counts = _sample_bootstrap_counts(int(square.max()) + 1)
    bounds = [
        bound
        for band in bands
        for bound in (
            *_compute_bootstrap_bounds(positive[band], square[band], bootstrap_counts),
            *_compute_binomial_bounds(positive[band]),
        )
    ]
    return min(bounds), max(bounds)


def _list_nearby_bands(ranked_um2: FloatArray, config: TpsConfig) -> Iterator[slice]:
    for factor in _M_FACTORS:
        nearby = config.model_copy(update={"m": min(factor * config.m, (1 + config.m) / 2)})
        yield from (get_counted_band(ranked_um2, nearby, length_factor) for length_factor in _K_FACTORS)


def _get_square_indices(x_um: FloatArray, y_um: FloatArray) -> IntArray:
    """Return each cell's square, with the occupied squares indexed from 0."""
    column, row = ((position / SQUARE_UM).astype(np.intp) for position in (x_um, y_um))
    flat_index = row * (column.max() + 1) + column
    return np.asarray((np.bincount(flat_index) > 0).cumsum()[flat_index] - 1)


def _sample_bootstrap_counts(square_count: int) -> FloatArray:
    """Return the (resample, square) number of times that each square is drawn."""
    rng = np.random.default_rng(0)
    counts = (
        np.bincount(rng.integers(square_count, size=square_count), minlength=square_count)
        for _ in range(_RESAMPLES)
    )
    return np.fromiter(counts, (np.float32, square_count))


def _compute_bootstrap_bounds(
    positive: BoolArray, square: IntArray, bootstrap_counts: FloatArray
) -> list[float]:
    stained, counted = (
        bootstrap_counts @ np.bincount(square, weights, bootstrap_counts.shape[1]).astype(np.float32)
        for weights in (positive, None)
    )
    return [
        100 * float(bound)
        for bound in np.quantile(stained[counted > 0] / counted[counted > 0], [0.025, 0.975])
    ]


def _compute_binomial_bounds(positive: BoolArray) -> list[float]:
    """Include the score itself, which rounding could otherwise leave outside the bounds at 0 or 100."""
    stained, counted = int(positive.sum()), len(positive)
    return [
        100 * stained / counted,
        *(100 * bound for bound in compute_wilson_interval(stained / counted, counted)),
    ]
