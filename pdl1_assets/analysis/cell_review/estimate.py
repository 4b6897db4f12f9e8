"""The result of each way to estimate a ratio measure."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from pdl1_assets.analysis.cell_review.contributions import TUMOR_COUNT, compute_ratio
from pdl1_assets.domain.arrays import FloatArray


@dataclass(frozen=True)
class Estimate:
    """Values are per 100, before the measure's maximum applies."""

    totals: FloatArray
    """(TOTAL_COUNT,)."""
    interval: tuple[float, float]
    cell_totals: FloatArray
    """The (2, n) expected numerator and denominator of each cell."""

    @property
    def value(self) -> float:
        return 100 * float(compute_ratio(self.totals))

    @property
    def tumor_cell_count(self) -> float:
        return float(self.totals[TUMOR_COUNT])


def merge_estimates(estimates: Sequence[Estimate]) -> Estimate:
    """Return the first estimate, with an interval that spans every value and interval."""
    bounds = [bound for estimate in estimates for bound in (estimate.value, *estimate.interval)]
    return replace(estimates[0], interval=(min(bounds), max(bounds)))
