"""Compute all statistics of an agreement report."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from pdl1_assets.analysis.agreement import concordance, kappa, percent_agreement
from pdl1_assets.analysis.agreement.icc import compute_icc_2_1, compute_icc_3_1
from pdl1_assets.analysis.agreement.ratings import require_complete_slides, select_complete_slides
from pdl1_assets.analysis.agreement.reader_comparison import (
    compare_calls_with_others,
    compare_numbers_with_others,
)
from pdl1_assets.analysis.agreement.reference import (
    compute_algorithm_calls,
    compute_categories,
    compute_majority_call,
    compute_reader_calls,
    compute_reader_mean,
    compute_reader_median,
    select_numeric_readers,
)
from pdl1_assets.domain.agreement import (
    ROUNDS_PREFIX,
    WHOLE_COHORT,
    Comparison,
    Estimate,
    Figures,
    Panel,
    Statistic,
)
from pdl1_assets.domain.arrays import FloatArray
from pdl1_assets.domain.cohort import Cohort, ScanPairs, format_stratum


def measure_cohort(cohort: Cohort, cutoffs: Sequence[float]) -> dict[str, Figures]:
    """Return the statistics by stratum. An undefined statistic has a reason and no value."""
    return {
        format_stratum(kind, name): _measure_panel(panel, cutoffs, part.panel.has_algorithm)
        for kind, part in cohort.by_kind.items()
        for name, panel in ({WHOLE_COHORT: part.panel} | part.strata).items()
    }


def measure_within_readers(round_panels: dict[str, Panel], cutoffs: Sequence[float]) -> dict[str, Figures]:
    """Compare each reader's rounds: all together in the stratum `all`, and each pair in its own stratum."""
    statistics: dict[str, Figures] = defaultdict(dict)
    for reader, panel in round_panels.items():
        columns = np.arange(len(panel.readers))
        panels = {WHOLE_COHORT: panel} | {
            f"{ROUNDS_PREFIX}{panel.readers[first]},{panel.readers[second]}": panel.select_readers(
                np.isin(columns, (first, second))
            )
            for first, second in combinations(columns, 2)
        }
        for stratum, rounds in panels.items():
            calls = {cutoff: compute_reader_calls(rounds, cutoff) for cutoff in cutoffs}
            statistics[stratum] |= _compare_raters(Comparison.WITHIN_READER, rounds.numbers, calls, reader)
    return dict(statistics)


def measure_scan_pairs(pairs: ScanPairs, cutoffs: Sequence[float]) -> Figures:
    calls = {cutoff: np.where(pairs.indeterminate, np.nan, pairs.scores >= cutoff) for cutoff in cutoffs}
    differences = _key_by_statistic(pairs.comparison, _compute_differences(pairs.scores))
    return _compare_raters(pairs.comparison, pairs.scores, calls) | differences


def _compare_raters(
    comparison: Comparison, numbers: FloatArray, calls: dict[float, FloatArray], reader: str | None = None
) -> Figures:
    """`numbers` and each cut-off's `calls` are (slide, rater)."""
    statistics = _key_by_statistic(comparison, _compute_correlations(numbers), reader=reader)
    for cutoff, cutoff_calls in calls.items():
        estimates = {
            "overall_agreement": percent_agreement.compute_overall_agreement(cutoff_calls),
            "cohen_kappa": kappa.compute_cohen_kappa(cutoff_calls, 2),
        }
        statistics |= _key_by_statistic(comparison, estimates, cutoff, reader)
    return statistics


def _measure_panel(panel: Panel, cutoffs: Sequence[float], with_algorithm: bool) -> Figures:
    statistics = _compare_readers(panel, cutoffs)
    if with_algorithm and (panel.readers or panel.consensus is None):
        statistics |= _compare_numbers(Comparison.ALGORITHM_VS_MEAN, panel, compute_reader_mean(panel))
        statistics |= _compare_numbers(Comparison.ALGORITHM_VS_MEDIAN, panel, compute_reader_median(panel))
        statistics |= _compare_calls(Comparison.ALGORITHM_VS_MAJORITY, panel, cutoffs)
    if len(panel.readers) > 1:
        statistics |= compare_numbers_with_others(panel, with_algorithm=with_algorithm)
        statistics |= compare_calls_with_others(panel, cutoffs[0], with_algorithm=with_algorithm)
    if panel.consensus is not None:
        statistics |= _compare_with_consensus(panel, panel.consensus, cutoffs, with_algorithm)
    return statistics


def _compare_with_consensus(
    panel: Panel, consensus: Panel, cutoffs: Sequence[float], with_algorithm: bool
) -> Figures:
    statistics: Figures = {}
    values = compute_reader_mean(consensus)
    if with_algorithm:
        statistics |= _compare_numbers(Comparison.ALGORITHM_VS_CONSENSUS, consensus, values)
        statistics |= _compare_calls(Comparison.ALGORITHM_VS_CONSENSUS, consensus, cutoffs)
    calls = {
        c: np.hstack([compute_reader_calls(raters, c) for raters in (panel, consensus)]) for c in cutoffs
    }
    for column, reader in enumerate(panel.readers):
        statistics |= _compare_raters(
            Comparison.READER_VS_CONSENSUS,
            np.column_stack([panel.numbers[:, column], values]),
            {cutoff: cutoff_calls[:, [column, -1]] for cutoff, cutoff_calls in calls.items()},
            reader,
        )
    return statistics


def _compare_readers(panel: Panel, cutoffs: Sequence[float]) -> Figures:
    numbers = select_numeric_readers(panel).numbers
    overall = _compute_correlations(numbers)
    if numbers.shape[1] < 2 <= len(panel.readers):
        overall = dict.fromkeys(overall, Estimate(0, reason="fewer than two readers who wrote numbers"))
    overall["weighted_kappa"] = kappa.compute_cohen_kappa(
        compute_categories(compute_reader_calls, panel, cutoffs), len(cutoffs) + 1
    )
    statistics = _key_by_statistic(Comparison.READERS, overall)
    for cutoff in cutoffs:
        statistics |= _key_by_statistic(
            Comparison.READERS, _compare_reader_calls(compute_reader_calls(panel, cutoff)), cutoff
        )
    return statistics


def _compare_numbers(comparison: Comparison, panel: Panel, reference: FloatArray) -> Figures:
    pairs = np.column_stack([panel.algorithm, reference])
    return _key_by_statistic(comparison, _compute_correlations(pairs) | _compute_differences(pairs))


def _compare_calls(comparison: Comparison, panel: Panel, cutoffs: Sequence[float]) -> Figures:
    """Compare the algorithm's calls with the majority of the raters of `panel`."""
    graded = np.column_stack(
        [
            compute_categories(calls, panel, cutoffs)
            for calls in (compute_algorithm_calls, compute_majority_call)
        ]
    )
    statistics = _key_by_statistic(
        comparison,
        {"weighted_kappa": kappa.compute_cohen_kappa(graded, len(cutoffs) + 1)},
    )
    for cutoff in cutoffs:
        pairs = np.column_stack(
            [compute_algorithm_calls(panel, cutoff), compute_majority_call(panel, cutoff)]
        )
        statistics |= _key_by_statistic(comparison, _compare_calls_with_reference(pairs), cutoff)
    return statistics


def _compute_correlations(ratings: FloatArray) -> dict[str, Estimate]:
    return {
        "icc_2_1": compute_icc_2_1(ratings),
        "icc_3_1": compute_icc_3_1(ratings),
        "lin_ccc": concordance.compute_lin_concordance(ratings),
    }


def _compute_differences(pairs: FloatArray) -> dict[str, Estimate]:
    return {
        "mean_difference": concordance.compute_mean_difference(pairs),
        "lower_limit": concordance.compute_limit_of_agreement(pairs, upper=False),
        "upper_limit": concordance.compute_limit_of_agreement(pairs, upper=True),
    }


def _compare_reader_calls(calls: FloatArray) -> dict[str, Estimate]:
    complete = select_complete_slides(calls)
    positives = complete.sum(axis=1)
    negatives = complete.shape[1] - positives
    pairs = {
        "pairs_both_positive": positives * (positives - 1) / 2,
        "pairs_split": positives * negatives,
        "pairs_both_negative": negatives * (negatives - 1) / 2,
    }
    return {name: _create_count_estimate(complete, counts.sum()) for name, counts in pairs.items()} | {
        "overall_agreement": percent_agreement.compute_overall_agreement(calls),
        "positive_agreement": percent_agreement.compute_specific_agreement(calls, 1),
        "negative_agreement": percent_agreement.compute_specific_agreement(calls, 0),
        "cohen_kappa": kappa.compute_cohen_kappa(calls, 2),
        "fleiss_kappa": kappa.compute_fleiss_kappa(calls),
        "onest": percent_agreement.compute_unanimous_agreement(calls),
    }


def _compare_calls_with_reference(pairs: FloatArray) -> dict[str, Estimate]:
    complete = select_complete_slides(pairs)
    counts = zip(("tn", "fn", "fp", "tp"), kappa.compute_confusion_table(complete, 2).flat, strict=True)
    return {name: _create_count_estimate(complete, int(count)) for name, count in counts} | {
        "overall_agreement": percent_agreement.compute_overall_agreement(pairs),
        "positive_agreement": percent_agreement.compute_reference_agreement(pairs, 1),
        "negative_agreement": percent_agreement.compute_reference_agreement(pairs, 0),
        "cohen_kappa": kappa.compute_cohen_kappa(pairs, 2),
    }


@require_complete_slides
def _create_count_estimate(calls: FloatArray, count: float) -> Estimate:
    return Estimate(len(calls), float(count))


def _key_by_statistic(
    comparison: Comparison,
    estimates: dict[str, Estimate],
    cutoff: float | None = None,
    reader: str | None = None,
) -> Figures:
    return {Statistic(comparison, name, cutoff, reader): estimate for name, estimate in estimates.items()}
