"""The acceptance criteria of a validation study, and its result."""

from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Self

from pydantic import Field

from pdl1_assets.domain.base import ConfigSection


class ScoreKind(StrEnum):
    """How much a person took part in a score, in rising order."""

    AUTOMATIC = "automatic"
    REVIEWED = "reviewed"
    MANUALLY_EDITED = "manually_edited"


class AcceptanceCriteria(ConfigSection):
    """Each criterion must hold at each of `cutoffs`."""

    cutoffs: tuple[float, ...] = Field(min_length=1)
    min_concordance: float = Field(default=90, gt=0, le=100)
    min_positive_cases: int = Field(default=20, ge=1, le=1_000_000)
    min_negative_cases: int = Field(default=20, ge=1, le=1_000_000)
    scores: ScoreKind = ScoreKind.REVIEWED
    """The last kind of score that counts."""
    cohort: str | None = Field(default=None, pattern=r"^[^\x00]{1,255}$")
    scanner: str | None = Field(default=None, pattern=r"^[^\x00]{1,255}$")

    @property
    def accepted_kinds(self) -> list[ScoreKind]:
        return list(ScoreKind)[: list(ScoreKind).index(self.scores) + 1]

    def implies(self, other: Self) -> bool:
        """Whether every study that meets these criteria also meets `other`."""
        return (
            (self.cohort, self.scanner) == (other.cohort, other.scanner)
            and set(self.cutoffs) >= set(other.cutoffs)
            and self.min_concordance >= other.min_concordance
            and self.min_positive_cases >= other.min_positive_cases
            and self.min_negative_cases >= other.min_negative_cases
            and self.scores in other.accepted_kinds
        )


@dataclass(frozen=True)
class CriteriaRecord:
    """`recorded_by` and `recorded_at` are None for the default criteria."""

    criteria: AcceptanceCriteria
    recorded_by: str | None = None
    recorded_at: datetime | None = None


@dataclass(frozen=True)
class StudyHistory:
    """What earlier reports showed of the algorithm's results, and when the cases were labelled."""

    reports: list[tuple[datetime, AcceptanceCriteria]]
    label_times: dict[str, tuple[datetime, datetime]]
    """By case key: the import of its first label, and of the last one that its reference may rest on."""


class Outcome(StrEnum):
    PASS = "pass"
    FAIL = "fail"
    POST_HOC = "post_hoc"
    """The criteria are met, but were relaxed or rescoped after a report on these cases."""
    SYNTHETIC = "synthetic"


@dataclass(frozen=True)
class CutoffResult:
    """Counts of cases at one cut-off. All but `cases_without_reference` have a reference call."""

    cutoff: float
    positive_cases: int
    negative_cases: int
    """Like `positive_cases`, by the reference call, and only those with a usable call from the algorithm."""
    discordant_positive_cases: int
    discordant_negative_cases: int
    cases_without_call: int
    cases_without_reference: int

    @property
    def cases(self) -> int:
        return self.positive_cases + self.negative_cases + self.cases_without_call

    @property
    def concordant_cases(self) -> int:
        return (
            self.cases
            - self.cases_without_call
            - self.discordant_positive_cases
            - self.discordant_negative_cases
        )

    @property
    def concordance(self) -> float | None:
        """In percent. A case without a usable call counts against it."""
        return 100 * self.concordant_cases / self.cases if self.cases else None

    def check_criteria(self, criteria: AcceptanceCriteria) -> dict[str, bool]:
        """Return whether each criterion is met, by the name of the value that it tests."""
        return {
            "concordance": (self.concordance or 0) >= criteria.min_concordance,
            "positive_cases": self.positive_cases >= criteria.min_positive_cases,
            "negative_cases": self.negative_cases >= criteria.min_negative_cases,
        }


@dataclass(frozen=True)
class Validation:
    record: CriteriaRecord
    outcome: Outcome
    results: list[CutoffResult]
    slide_count: int
    consensus_slide_count: int
    relabelled_slide_count: int
    """Slides whose labels changed after a report had shown the algorithm's results on them."""
    slide_counts_by_kind: dict[ScoreKind, int]
    scanners: list[str]
