"""Compare the algorithm with the readers by substituting it for each reader in turn, on the same slides."""

import numpy as np
from scipy.special import stdtrit

from pdl1_assets.analysis.agreement.icc import compute_icc_2_1, compute_leave_one_out_icc
from pdl1_assets.analysis.agreement.percent_agreement import compute_overall_agreement
from pdl1_assets.analysis.agreement.ratings import UPPER_TAIL, create_estimate
from pdl1_assets.analysis.agreement.reference import (
    compute_algorithm_calls,
    compute_majority_call,
    compute_reader_calls,
    compute_reader_mean,
    exclude_reader,
    select_numeric_readers,
)
from pdl1_assets.domain.agreement import Comparison, Estimate, Figures, Panel, Statistic
from pdl1_assets.domain.arrays import FloatArray

Pairs = dict[Comparison, FloatArray]


def compare_numbers_with_others(panel: Panel, *, with_algorithm: bool) -> Figures:
    """ICC(2,1) against the mean of the other readers."""
    panel = select_numeric_readers(panel)
    algorithm = panel.algorithm if with_algorithm else None
    pairs_by_reader = {
        reader: _pair_ratings(
            panel.numbers[:, column], algorithm, compute_reader_mean(exclude_reader(panel, column))
        )
        for column, reader in enumerate(panel.readers)
    }
    statistics = {
        Statistic(comparison, "icc_2_1", reader=reader): compute_icc_2_1(ratings)
        for reader, pairs in pairs_by_reader.items()
        for comparison, ratings in pairs.items()
    }
    if with_algorithm:
        difference = _compute_icc_difference(list(pairs_by_reader.values()))
        statistics[Statistic(Comparison.ALGORITHM_MINUS_READERS, "icc_2_1_difference")] = difference
    return statistics


def compare_calls_with_others(panel: Panel, cutoff: float, *, with_algorithm: bool) -> Figures:
    """Overall agreement with the majority of the other readers."""
    calls = compute_reader_calls(panel, cutoff)
    algorithm = compute_algorithm_calls(panel, cutoff) if with_algorithm else None
    return {
        Statistic(comparison, "overall_agreement", cutoff, reader): compute_overall_agreement(ratings)
        for column, reader in enumerate(panel.readers)
        for comparison, ratings in _pair_ratings(
            calls[:, column], algorithm, compute_majority_call(exclude_reader(panel, column), cutoff)
        ).items()
    }


def _pair_ratings(reader: FloatArray, algorithm: FloatArray | None, others: FloatArray) -> Pairs:
    if algorithm is None:
        return {Comparison.READER_VS_OTHERS: np.column_stack([reader, others])}
    others = np.where(np.isnan(reader) | np.isnan(algorithm), np.nan, others)
    return {
        Comparison.READER_VS_OTHERS: np.column_stack([reader, others]),
        Comparison.ALGORITHM_VS_OTHERS: np.column_stack([algorithm, others]),
    }


def _compute_icc_difference(reader_pairs: list[Pairs]) -> Estimate:
    """Return the mean over readers of the algorithm's ICC minus the reader's, with a jackknife interval."""
    differences, jackknife_differences, slides_used = [], [], []
    for pairs in reader_pairs:
        algorithm, reader = pairs[Comparison.ALGORITHM_VS_OTHERS], pairs[Comparison.READER_VS_OTHERS]
        algorithm_icc, reader_icc = compute_icc_2_1(algorithm).value, compute_icc_2_1(reader).value
        if algorithm_icc is None or reader_icc is None:
            continue
        used = ~np.isnan(reader[:, 1])
        leave_one_out = np.full(len(used), algorithm_icc - reader_icc)
        leave_one_out[used] = compute_leave_one_out_icc(algorithm[used]) - compute_leave_one_out_icc(
            reader[used]
        )
        differences.append(algorithm_icc - reader_icc)
        jackknife_differences.append(leave_one_out)
        slides_used.append(used)
    if not differences:
        return Estimate(0, reason="no reader's ICC to compare with")
    jackknife = np.mean(jackknife_differences, axis=0)[np.any(slides_used, axis=0)]
    n, difference = len(jackknife), float(np.mean(differences))
    margin = stdtrit(n - 1, UPPER_TAIL) * np.sqrt((n - 1) * jackknife.var())
    return create_estimate(n, difference, difference - margin, difference + margin)
