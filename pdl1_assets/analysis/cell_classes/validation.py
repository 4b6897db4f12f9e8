"""Decide whether a classifier's scores agree with reviewed ones well enough to need no review."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from pdl1_assets.domain.assay import Scale

MIN_PATIENTS_PER_SIDE = 20
MIN_PATIENTS_PER_CATEGORY = 5
MIN_AGREEMENT = 0.9


@dataclass(frozen=True)
class ScorePair:
    """A slide's reviewed score, and its automatic one from a classifier that never saw the patient."""

    patient: str
    automatic: float
    reviewed: float
    reviewed_interval: tuple[float, float]


@dataclass(frozen=True)
class Requirement:
    description: str
    patient_count: int
    min_patient_count: int
    agreeing_count: int | None = None
    """None where only the number of patients is required."""

    @property
    def is_met(self) -> bool:
        return self.patient_count >= self.min_patient_count and (
            self.agreeing_count is None or self.agreeing_count >= MIN_AGREEMENT * self.patient_count
        )


def list_requirements(label: str, scale: Scale, pairs: Sequence[ScorePair]) -> list[Requirement]:
    """A review whose interval spans a cut-off is no evidence on it. A patient agrees if every slide does."""
    requirements = []
    for cutoff in scale.cutoffs:
        for is_above, description in ((False, f"under {cutoff:g}"), (True, f"{cutoff:g} and over")):
            agrees: dict[str, bool] = defaultdict(lambda: True)
            for pair in pairs:
                if all((bound >= cutoff) == is_above for bound in pair.reviewed_interval):
                    agrees[pair.patient] &= (pair.automatic >= cutoff) == is_above
            requirements.append(
                Requirement(
                    f"{label} {description}", len(agrees), MIN_PATIENTS_PER_SIDE, sum(agrees.values())
                )
            )
    # Slides at the two extremes alone would meet every requirement above.
    for category in scale.categories[1:-1]:
        patients = {pair.patient for pair in pairs if scale.get_category(pair.reviewed) == category}
        requirements.append(Requirement(f"{label} {category}", len(patients), MIN_PATIENTS_PER_CATEGORY))
    return requirements
