"""Aggregate the readers' ratings of each slide into the reference for the algorithm."""

from collections.abc import Callable, Sequence

import numpy as np

from pdl1_assets.domain.agreement import Panel
from pdl1_assets.domain.arrays import FloatArray


def select_numeric_readers(panel: Panel) -> Panel:
    """Exclude readers who give only ranges, since `<1` would be their only numeric rating."""
    writes_numbers = (panel.low == panel.high).any(axis=0)
    return panel.select_readers(writes_numbers | (panel.rated != np.isnan(panel.numbers)).all(axis=0))


def compute_reader_mean(panel: Panel) -> FloatArray:
    return _aggregate_ratings(panel, np.nanmean)


def compute_reader_median(panel: Panel) -> FloatArray:
    return _aggregate_ratings(panel, np.nanmedian)


def compute_reader_calls(panel: Panel, cutoff: float) -> FloatArray:
    """Return (slide, reader) calls: 1 from `cutoff` upwards, 0 below it, NaN for a range that spans it."""
    below = (panel.high < cutoff) | ((panel.high == cutoff) & panel.high_excluded)
    return np.where(panel.low >= cutoff, 1, np.where(below, 0, np.nan))


def compute_algorithm_calls(panel: Panel, cutoff: float) -> FloatArray:
    return np.where(np.isnan(panel.algorithm) | panel.indeterminate, np.nan, panel.algorithm >= cutoff)


def compute_majority_call(panel: Panel, cutoff: float) -> FloatArray:
    """Return the (slide,) call of more than half of the slide's raters, or NaN if there is none."""
    calls, half = compute_reader_calls(panel, cutoff), panel.rated.sum(axis=1) / 2
    return np.where((calls == 1).sum(axis=1) > half, 1, np.where((calls == 0).sum(axis=1) > half, 0, np.nan))


def compute_reference_call(panel: Panel, cutoff: float) -> FloatArray:
    """Return the (slide,) call of the consensus or, for a slide without one, of the readers' majority."""
    return _prefer_consensus(panel, lambda raters: compute_majority_call(raters, cutoff))


def compute_reference_value(panel: Panel) -> FloatArray:
    """Return the (slide,) value of the consensus or, for a slide without one, the readers' mean."""
    return _prefer_consensus(panel, compute_reader_mean)


def _prefer_consensus(panel: Panel, aggregate: Callable[[Panel], FloatArray]) -> FloatArray:
    if panel.consensus is None:
        return aggregate(panel)
    return np.where(panel.consensus.rated[:, 0], aggregate(panel.consensus), aggregate(panel))


def compute_categories(
    compute_calls: Callable[[Panel, float], FloatArray], panel: Panel, cutoffs: Sequence[float]
) -> FloatArray:
    """Return the number of `cutoffs` that each rating reaches."""
    return np.asarray(np.sum([compute_calls(panel, cutoff) for cutoff in cutoffs], axis=0))


def exclude_reader(panel: Panel, reader: int) -> Panel:
    return panel.select_readers(np.arange(len(panel.readers)) != reader)


def _aggregate_ratings(panel: Panel, average: Callable[..., FloatArray]) -> FloatArray:
    """Return NaN unless all of a slide's ratings are numeric: the mean of `>=50`, `>=50` and 5 is not 5."""
    panel = select_numeric_readers(panel)
    usable = panel.rated.any(axis=1) & (panel.rated != np.isnan(panel.numbers)).all(axis=1)
    summary = np.full(len(panel), np.nan)
    if usable.any():
        summary[usable] = average(panel.numbers[usable], axis=1)
    return summary
