"""Rank slides by disagreement."""

import numpy as np

from pdl1_assets.analysis.agreement.reference import (
    compute_algorithm_calls,
    compute_reader_calls,
    compute_reference_call,
    compute_reference_value,
)
from pdl1_assets.domain.agreement import Panel
from pdl1_assets.domain.arrays import FloatArray, IntArray


def find_most_discordant(panel: Panel, cutoffs: tuple[float, ...], count: int) -> IntArray:
    """Return up to `count` slide indices, by disagreement across `cutoffs` and then by percentage points."""
    crossing_counts, distance = (
        _measure_algorithm_discordance if panel.has_algorithm else _measure_reader_discordance
    )(panel, cutoffs)
    ranked = np.lexsort((-distance, -crossing_counts))[:count]
    return ranked[(crossing_counts[ranked] > 0) | (distance[ranked] > 0)]


def _measure_algorithm_discordance(panel: Panel, cutoffs: tuple[float, ...]) -> tuple[FloatArray, FloatArray]:
    crossed = [
        abs(compute_algorithm_calls(panel, cutoff) - compute_reference_call(panel, cutoff))
        for cutoff in cutoffs
    ]
    return np.nansum(crossed, axis=0), np.nan_to_num(abs(panel.algorithm - compute_reference_value(panel)))


def _measure_reader_discordance(panel: Panel, cutoffs: tuple[float, ...]) -> tuple[FloatArray, FloatArray]:
    calls = np.array([compute_reader_calls(panel, cutoff) for cutoff in cutoffs])
    minority_counts = np.minimum((calls == 1).sum(axis=2), (calls == 0).sum(axis=2)).sum(axis=0)
    highest = np.fmax.reduce(panel.numbers, axis=1, initial=np.nan)
    lowest = np.fmin.reduce(panel.numbers, axis=1, initial=np.nan)
    return minority_counts, np.nan_to_num(highest - lowest)
