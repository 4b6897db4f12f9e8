"""Compare detected nuclei with labelled ones."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from pdl1_assets.domain.arrays import FloatArray, IntArray

MATCH_UM = 4.0


@dataclass(frozen=True)
class DetectionCounts:
    """Counts of nuclei, which add up over images."""

    matched: int = 0
    found: int = 0
    labelled: int = 0

    def __add__(self, other: "DetectionCounts") -> "DetectionCounts":
        return DetectionCounts(
            self.matched + other.matched, self.found + other.found, self.labelled + other.labelled
        )

    @property
    def precision(self) -> float:
        return self.matched / max(self.found, 1)

    @property
    def recall(self) -> float:
        return self.matched / max(self.labelled, 1)

    @property
    def f1(self) -> float:
        return 2 * self.matched / max(self.found + self.labelled, 1)


def match_centres(
    found_um: FloatArray, labelled_um: FloatArray, max_distance_um: float = MATCH_UM
) -> tuple[IntArray, IntArray]:
    """Pair as many (n, 2) centres as possible, one to one; return both sides' indices."""
    distance = cdist(found_um, labelled_um)
    found, labelled = linear_sum_assignment(np.where(distance <= max_distance_um, distance, 1e6))
    near = distance[found, labelled] <= max_distance_um
    return found[near], labelled[near]


def count_matches(found_um: FloatArray, labelled_um: FloatArray) -> DetectionCounts:
    return DetectionCounts(len(match_centres(found_um, labelled_um)[0]), len(found_um), len(labelled_um))
