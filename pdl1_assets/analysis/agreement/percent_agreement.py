"""Percent agreement of (slide, rater) calls. A call is 1 for positive and 0 for negative."""

import numpy as np
from scipy.special import comb

from pdl1_assets.analysis.agreement.ratings import (
    Z_95,
    create_estimate,
    get_undefined_reason,
    require_complete_slides,
)
from pdl1_assets.domain.agreement import Estimate
from pdl1_assets.domain.arrays import FloatArray, IntArray


@require_complete_slides
def compute_overall_agreement(calls: FloatArray) -> Estimate:
    """Return the percentage of rater pairs that make the same call."""
    n, k = calls.shape
    positives = calls.sum(axis=1)
    agreeing = comb(positives, 2) + comb(k - positives, 2)
    return _estimate_pair_agreement(agreeing, np.full(n, comb(k, 2)))


@require_complete_slides
def compute_reference_agreement(pairs: FloatArray, call: int) -> Estimate:
    """Return the percentage of slides with `call` in column 1, the reference, that have it in column 0."""
    tested = pairs[pairs[:, 1] == call, 0]
    if not len(tested):
        return Estimate(0, reason=f"no slide that the readers call {'positive' if call else 'negative'}")
    return _create_wilson_estimate(len(tested), (tested == call).mean(), len(tested))


@require_complete_slides
def compute_specific_agreement(calls: FloatArray, call: int) -> Estimate:
    """Average positive or negative agreement: given one rater's call, how often another makes it too."""
    votes = (calls == call).sum(axis=1)
    votes = votes[votes > 0]
    return _estimate_pair_agreement(votes * (votes - 1), votes * (calls.shape[1] - 1))


def compute_unanimous_agreement(calls: FloatArray) -> Estimate:
    """Return the percentage of slides with a unanimous call: the last point of the ONEST curve."""
    positives, negatives = _count_votes(calls).T
    extremes = np.column_stack([positives > 0, negatives == 0]).astype(float)
    if reason := get_undefined_reason(extremes[:, : calls.shape[1]]):
        return Estimate(len(extremes), reason=reason)
    return _create_wilson_estimate(len(extremes), compute_onest_curve(calls)[-1] / 100, len(extremes))


def compute_onest_curve(calls: FloatArray) -> FloatArray:
    """Return, for 2 to k raters, the percentage of slides on which they all agree.

    ONEST usually samples rater orders; this is the exact mean over all orders. Missing ratings are skipped,
    so a slide needs only two ratings.
    """
    votes, slides = np.unique(_count_votes(calls), axis=0, return_counts=True)
    positives, negatives = votes.T
    sizes = np.minimum(np.arange(2, calls.shape[1] + 1)[:, None], positives + negatives)
    unanimous = (comb(positives, sizes) + comb(negatives, sizes)) / comb(positives + negatives, sizes)
    return np.asarray(100 * unanimous @ slides / slides.sum())


def _count_votes(calls: FloatArray) -> IntArray:
    """Return the (slide, 2) counts of positive and negative calls, for slides with at least two calls."""
    votes = np.column_stack([(calls == 1).sum(axis=1), (calls == 0).sum(axis=1)])
    return np.asarray(votes[votes.sum(axis=1) >= 2])


def _estimate_pair_agreement(agreeing: FloatArray, pairs: FloatArray) -> Estimate:
    """Pairs on one slide are not independent, so the interval takes its sample size from the slides."""
    proportion = agreeing.sum() / pairs.sum()
    variance = ((agreeing - proportion * pairs) ** 2).sum() / pairs.sum() ** 2
    effective_size = proportion * (1 - proportion) / variance if variance > 1e-15 else len(pairs)
    return _create_wilson_estimate(len(pairs), proportion, min(effective_size, pairs.sum()))


def compute_wilson_interval(proportion: float, sample_size: float) -> tuple[float, float]:
    weight = Z_95**2 / sample_size
    centre = (proportion + weight / 2) / (1 + weight)
    margin = np.sqrt(weight * proportion * (1 - proportion) + weight**2 / 4) / (1 + weight)
    return float(max(centre - margin, 0)), float(min(centre + margin, 1))


def _create_wilson_estimate(n: int, proportion: float, sample_size: float) -> Estimate:
    low, high = compute_wilson_interval(proportion, sample_size)
    return create_estimate(n, 100 * proportion, 100 * low, 100 * high)
