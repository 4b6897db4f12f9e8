"""How well calls on test slides match their labels, with 95% intervals.

Slides of one patient are not independent, so each interval takes its sample size from the patients.
"""

from collections.abc import Sequence

import numpy as np
from sklearn.metrics import roc_auc_score

from pdl1_assets.analysis.agreement.percent_agreement import compute_wilson_interval
from pdl1_assets.analysis.agreement.ratings import Z_95
from pdl1_assets.domain.agreement import Estimate
from pdl1_assets.domain.arrays import BoolArray, FloatArray
from pdl1_assets.domain.experiments import Accuracy, HeldOutPrediction


def measure_accuracy(
    calls: Sequence[HeldOutPrediction], positive: BoolArray, groups: Sequence[str]
) -> Accuracy:
    margins, probabilities = np.array([(call.margin, call.probability) for call in calls]).T
    is_correct, patients = (margins > 0) == positive, np.array(groups)
    positives, negatives = len(set(patients[positive])), len(set(patients[~positive]))
    sensitivity = _estimate_proportion(is_correct[positive], positives, "no positive test slide")
    specificity = _estimate_proportion(is_correct[~positive], negatives, "no negative test slide")
    missing_reason = sensitivity.reason or specificity.reason
    undefined = Estimate(len(calls), reason=missing_reason)
    return Accuracy(
        tp=int(is_correct[positive].sum()),
        fn=int((~is_correct[positive]).sum()),
        tn=int(is_correct[~positive].sum()),
        fp=int((~is_correct[~positive]).sum()),
        accuracy=_estimate_proportion(is_correct, len(set(groups)), "no test slide"),
        majority_accuracy=float(max(positive.mean(), 1 - positive.mean())),
        sensitivity=sensitivity,
        specificity=specificity,
        balanced_accuracy=undefined if missing_reason else _average_estimates(sensitivity, specificity),
        auc=undefined if missing_reason else _estimate_auc(margins, positive, positives, negatives),
        brier=float(np.mean((probabilities - positive) ** 2)),
        unfamiliar=sum(call.unfamiliar for call in calls),
    )


def _estimate_proportion(is_correct: BoolArray, patients: int, empty_reason: str) -> Estimate:
    if not len(is_correct):
        return Estimate(0, reason=empty_reason)
    return Estimate(
        len(is_correct),
        float(is_correct.mean()),
        *compute_wilson_interval(float(is_correct.mean()), patients),
    )


def _average_estimates(first: Estimate, second: Estimate) -> Estimate:
    """Newcombe's square-and-add of two independent Wilson intervals."""
    values, lows, highs = np.array(
        [(estimate.value, estimate.ci_low, estimate.ci_high) for estimate in (first, second)]
    ).T
    below, above = np.hypot(*(values - lows)) / 2, np.hypot(*(highs - values)) / 2
    mean = float(values.mean())
    return Estimate(first.n + second.n, mean, float(mean - below), float(mean + above))


def _estimate_auc(margins: FloatArray, positive: BoolArray, positives: int, negatives: int) -> Estimate:
    """Newcombe's score interval on the variance of Hanley and McNeil. Even an AUC of 1 gets a width."""
    auc, candidates = float(roc_auc_score(positive, margins)), np.linspace(0, 1, 10_001)
    others = (positives + negatives) / 2 - 1
    variance = (
        candidates
        * (1 - candidates)
        * (1 + others * ((1 - candidates) / (2 - candidates) + candidates / (1 + candidates)))
    )
    plausible = candidates[(auc - candidates) ** 2 <= Z_95**2 * variance / (positives * negatives)]
    return Estimate(len(positive), auc, float(plausible.min()), float(plausible.max()))
