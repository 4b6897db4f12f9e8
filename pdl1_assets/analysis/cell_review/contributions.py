"""What each cell adds to a measure's totals under each outcome: a class, and a stain call."""

from dataclasses import dataclass

import numpy as np

from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.cell_classes import CLASS_NAMES, TUMOR

CLASS_COUNT = len(CLASS_NAMES)
AS_MEASURED, AS_STAINED, AS_UNSTAINED = range(3)
OUTCOME_COUNT = 3 * CLASS_COUNT
"""An outcome's index is `stain call * CLASS_COUNT + class`."""
NUMERATOR, DENOMINATOR, TUMOR_COUNT = range(3)
TOTAL_COUNT = 3


@dataclass(frozen=True)
class Contributions:
    """Each array is (CLASS_COUNT, n), and holds the value if the cell is of that class."""

    stained_numerator: FloatArray
    """The value if the cell is stained. An unstained cell adds nothing to the numerator."""
    denominator: FloatArray
    is_stained: BoolArray
    """As measured."""

    def sum_groups(self, groups: IntArray, group_count: int, weights: FloatArray | None = None) -> FloatArray:
        """Return the (group_count, OUTCOME_COUNT, TOTAL_COUNT) totals if all of a group had one outcome."""

        def sum_values(values: FloatArray) -> FloatArray:
            if not values.any():
                return np.zeros(group_count)
            weighted = values if weights is None else values * weights
            return np.asarray(np.bincount(groups, weighted, group_count), float)

        totals = np.zeros((group_count, 3, CLASS_COUNT, TOTAL_COUNT))
        for index, numerator in enumerate(self.stained_numerator):
            totals[:, AS_MEASURED, index, NUMERATOR] = sum_values(numerator * self.is_stained[index])
            totals[:, AS_STAINED, index, NUMERATOR] = sum_values(numerator)
            totals[:, :, index, DENOMINATOR] = sum_values(self.denominator[index])[:, None]
        totals[:, :, TUMOR, TUMOR_COUNT] = np.bincount(groups, weights, group_count)[:, None]
        return totals.reshape(group_count, OUTCOME_COUNT, TOTAL_COUNT)

    def compute_cell_totals(self, outcomes: IntArray) -> FloatArray:
        """Return the (TOTAL_COUNT, n) values for (n,) `outcomes`."""
        calls, classes = np.divmod(outcomes, CLASS_COUNT)
        index = classes, np.arange(len(classes))
        is_stained = np.where(calls == AS_MEASURED, self.is_stained[index], calls == AS_STAINED)
        return np.array(
            [self.stained_numerator[index] * is_stained, self.denominator[index], classes == TUMOR], float
        )

    def compute_expected_totals(self, probabilities: FloatArray) -> FloatArray:
        """Return the (2, n) numerators and denominators for (CLASS_COUNT, n) class `probabilities`."""
        values = (self.stained_numerator * self.is_stained, self.denominator)
        return np.array([(value * probabilities).sum(axis=0) for value in values], float)


def compute_ratio(totals: FloatArray) -> FloatArray:
    """Return the ratio of (..., TOTAL_COUNT) `totals`. 0 over 0 is 0."""
    return np.asarray(totals[..., NUMERATOR] / np.maximum(totals[..., DENOMINATOR], 1e-9))


def select_extreme_outcomes(totals: FloatArray, is_allowed: BoolArray, ratio: float, sign: int) -> IntArray:
    """Return each group's allowed outcome that moves `ratio` furthest up (1) or down (-1)."""
    # At a ratio of exactly 0 or 1, outcomes that differ only in the denominator would tie.
    residuals = totals[..., NUMERATOR] - (0.999 * ratio + 1e-6) * totals[..., DENOMINATOR]
    return np.asarray(np.where(is_allowed, sign * residuals, -np.inf).argmax(axis=-1))
