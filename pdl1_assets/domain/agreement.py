"""The ratings that an agreement report compares, and its statistics."""

from dataclasses import dataclass, replace
from enum import StrEnum

import numpy as np

from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray

MIN_SLIDE_COUNT = 5
"""With fewer slides, no statistic is computed."""
MIN_CONCLUSIVE_SLIDE_COUNT = 30
UNDER_ONE_PERCENT = 0.5
"""The numeric value used for a written `<1`."""
WHOLE_COHORT = "all"
ROUNDS_PREFIX = "rounds="


class Comparison(StrEnum):
    READERS = "readers"
    ALGORITHM_VS_MEAN = "algorithm_vs_mean"
    ALGORITHM_VS_MEDIAN = "algorithm_vs_median"
    ALGORITHM_VS_MAJORITY = "algorithm_vs_majority"
    READER_VS_OTHERS = "reader_vs_others"
    ALGORITHM_VS_OTHERS = "algorithm_vs_others"
    ALGORITHM_MINUS_READERS = "algorithm_minus_readers"
    ALGORITHM_VS_CONSENSUS = "algorithm_vs_consensus"
    READER_VS_CONSENSUS = "reader_vs_consensus"
    WITHIN_READER = "within_reader"
    BETWEEN_SCANNERS = "between_scanners"
    REPEAT_SCANS = "repeat_scans"


@dataclass(frozen=True)
class Estimate:
    """A statistic from n slides with its 95% confidence interval, or the reason why it is undefined."""

    n: int
    value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Statistic:
    """The key of one statistic in a stratum."""

    comparison: Comparison
    name: str
    cutoff: float | None = None
    reader: str | None = None


Figures = dict[Statistic, Estimate]


@dataclass(frozen=True)
class Panel:
    """Scores with a row per slide and a column per reader. NaN is a rating that is missing."""

    readers: tuple[str, ...]
    low: FloatArray
    high: FloatArray
    high_excluded: BoolArray
    numbers: FloatArray
    """Each rating as one number. A range is NaN, except for `<1`."""
    algorithm: FloatArray
    """One score per slide."""
    indeterminate: BoolArray
    """Where the algorithm gives a number but no category."""
    consensus: "Panel | None" = None
    """The same slides with the consensus as their only rater. None if no slide has one."""

    def __len__(self) -> int:
        return len(self.algorithm)

    @property
    def rated(self) -> BoolArray:
        return ~np.isnan(self.low)

    @property
    def has_algorithm(self) -> bool:
        return not np.isnan(self.algorithm).all()

    @property
    def is_consensus_reference(self) -> bool:
        """Whether most scored slides have a consensus, so that the headline and plots use it."""
        is_scored = ~np.isnan(self.algorithm)
        return self.consensus is not None and 2 * self.consensus.rated[is_scored].sum() > is_scored.sum()

    def select_slides(self, slides: BoolArray | IntArray) -> "Panel":
        """Return the rows `slides`, and the readers who rated any of them."""
        subset = self._select_subset(slides, np.asarray(self.rated[slides].any(axis=0)))
        if self.consensus is None or not self.consensus.rated[slides].any():
            return subset
        return replace(subset, consensus=self.consensus.select_slides(slides))

    def select_readers(self, readers: BoolArray) -> "Panel":
        """Return the columns `readers`, without the consensus."""
        return self._select_subset(np.arange(len(self)), readers)

    def _select_subset(self, slides: BoolArray | IntArray, readers: BoolArray) -> "Panel":
        names = tuple(name for name, kept in zip(self.readers, readers, strict=True) if kept)
        return Panel(
            names,
            self.low[slides][:, readers],
            self.high[slides][:, readers],
            self.high_excluded[slides][:, readers],
            self.numbers[slides][:, readers],
            self.algorithm[slides],
            self.indeterminate[slides],
        )
