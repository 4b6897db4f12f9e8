"""Validation of (slide, rater) tables of ratings, in which NaN is a missing rating.

Nothing is imputed: a statistic uses the slides that all compared raters have rated. The readers' mean,
median, majority and unanimity use the readers who rated the slide.
"""

from collections.abc import Callable
from functools import wraps
from typing import Concatenate, ParamSpec

import numpy as np
from scipy.special import ndtri

from pdl1_assets.domain.agreement import MIN_SLIDE_COUNT, Estimate
from pdl1_assets.domain.arrays import FloatArray

UPPER_TAIL = 0.975
Z_95 = float(ndtri(UPPER_TAIL))

Options = ParamSpec("Options")


def select_complete_slides(ratings: FloatArray) -> FloatArray:
    missing = np.isnan(ratings)
    return ratings[~missing.any(axis=1)] if missing.any() else ratings


def get_undefined_reason(complete: FloatArray) -> str | None:
    slide_count, rater_count = complete.shape
    if rater_count < 2:
        return "fewer than two readers"
    if slide_count < MIN_SLIDE_COUNT:
        counts = f"{slide_count}; {MIN_SLIDE_COUNT} are needed"
        return f"too few slides that all {rater_count} raters have rated ({counts})"
    if (complete == complete[0]).all():
        return "no variance (the slides are all rated alike)"
    return None


def require_complete_slides(
    statistic: Callable[Concatenate[FloatArray, Options], Estimate],
) -> Callable[Concatenate[FloatArray, Options], Estimate]:
    """Pass only complete slides to `statistic`, or return the reason why it is undefined."""

    @wraps(statistic)
    def compute_estimate(ratings: FloatArray, /, *args: Options.args, **kwargs: Options.kwargs) -> Estimate:
        complete = select_complete_slides(ratings)
        if reason := get_undefined_reason(complete):
            return Estimate(len(complete), reason=reason)
        return statistic(complete, *args, **kwargs)

    return compute_estimate


def create_estimate(n: int, value: float, low: float = np.nan, high: float = np.nan) -> Estimate:
    """Omit an interval of zero width, as perfect agreement gives, since it would imply certainty."""
    if not np.isfinite(value):
        return Estimate(n, reason="no variance between slides")
    if np.isfinite(low) and np.isfinite(high) and high - low > 1e-5:
        return Estimate(n, float(value), float(low), float(high))
    return Estimate(n, float(value))
