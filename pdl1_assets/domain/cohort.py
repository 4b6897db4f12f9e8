"""The included and excluded slides of an agreement report, and its provenance."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from pdl1_assets.domain.agreement import WHOLE_COHORT, Comparison, Figures, Panel
from pdl1_assets.domain.arrays import BoolArray, FloatArray
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.validation import Outcome, ScoreKind, Validation

STRATIFIERS = ("specimen_type", "site", "cohort")
AMBIGUOUS_NAME = "its name fits several slides"


def format_stratum(kind: ScoreKind, group: str = WHOLE_COHORT) -> str:
    """Return the stratum of a `group` of slides, such as `site=north`, with the scores of one `kind`."""
    if kind is ScoreKind.AUTOMATIC:
        return group
    return kind.value if group == WHOLE_COHORT else f"{kind}, {group}"


class Read(NamedTuple):
    """One reader's current label of one case."""

    case: str
    reader: str
    form: str
    low: float | None
    high: float | None
    high_excluded: bool
    blind: bool
    round: int = 1
    is_consensus: bool = False


@dataclass(frozen=True)
class Scan:
    """One of several scans of a case, none of which replaces another."""

    case: str
    slide_id: str
    scanner: str
    score: float | None
    indeterminate: bool = False
    kind: ScoreKind = ScoreKind.AUTOMATIC
    score_id: int | None = None


@dataclass(frozen=True)
class ScanPairs:
    """The scores of the slides that have both scans, as (slide, 2): the later scan, then the earlier."""

    comparison: Comparison
    later_label: str
    earlier_label: str
    kind: ScoreKind
    scores: FloatArray
    indeterminate: BoolArray

    @property
    def stratum(self) -> str:
        return format_stratum(self.kind, f"{self.later_label} minus {self.earlier_label}")


@dataclass(frozen=True)
class Case:
    """A piece of stained tissue that readers have labelled, however often it was scanned."""

    key: str
    name: str
    specimen_type: str | None = None
    site: str | None = None
    cohort: str | None = None
    exclusion: str | None = None
    """The reason why it is excluded from all statistics."""
    other_scans: Sequence[str] = ()
    """The ids of its scans that do not count."""
    score_id: int | None = None
    score: float | None = None
    why_no_score: str | None = None
    indeterminate: bool = False
    kind: ScoreKind = ScoreKind.AUTOMATIC
    scanner: str | None = None
    specimen_key: str | None = None
    """Equal for the slides of one accession or, without one, of one patient."""
    synthetic: bool = False


class ExclusionScope(StrEnum):
    """The statistics from which a slide is excluded."""

    EVERY_FIGURE = "every figure"
    ONE_SCAN = "the scans that count"
    ONE_READ = "that reader's ratings"
    ALGORITHM = "the algorithm's figures"
    ALGORITHM_NUMBERS = "the algorithm's ICC"
    ALGORITHM_CALLS = "the algorithm's cut-off tables"
    READERS_NUMBERS = "the readers' ICC"
    READERS_CALLS = "the readers' cut-off tables"
    AUTOMATIC_SCORES = "the automatic scores' figures"
    PAIRED_SCANS = "the paired scans"


class CohortExclusion(NamedTuple):
    slide: str
    scope: ExclusionScope
    reason: str


@dataclass(frozen=True)
class Cohort:
    names: list[str]
    panel: Panel
    strata: dict[str, Panel]
    """By names such as `site=north`. The whole cohort is not among them."""
    assisted: dict[ScoreKind, "Cohort"] = field(default_factory=dict)
    """The slides in whose score a person took part, with that score. `panel` has only automatic scores."""
    left_out: list[CohortExclusion] = field(default_factory=list)

    @property
    def by_kind(self) -> dict[ScoreKind, "Cohort"]:
        return {ScoreKind.AUTOMATIC: self} | self.assisted

    @property
    def score_count(self) -> int:
        return int((~np.isnan(self.panel.algorithm)).sum())


@dataclass(frozen=True)
class ReportProvenance:
    """The label files and versions from which a report was computed."""

    label_files: list[dict[str, str]]
    score_versions: list[dict[str, str]]
    software: dict[str, str]
    other_rounds: list[int]


@dataclass(frozen=True)
class AgreementReport:
    assay: Assay
    round: int
    issued_at: datetime
    fingerprint: str
    cohort: Cohort
    figures: dict[str, Figures]
    """By stratum."""
    sources: ReportProvenance
    scan_pairs: Sequence[ScanPairs] = ()
    validation: Validation | None = None
    """None if no labelled slide has been scanned."""

    @property
    def is_synthetic(self) -> bool:
        """Also true for the demo's slides under another assay."""
        return self.assay.synthetic or bool(self.validation and self.validation.outcome is Outcome.SYNTHETIC)

    @property
    def main_kind(self) -> ScoreKind:
        """The scores that the headline describes: the automatic or, if there are more, the reviewed ones."""
        reviewed = self.cohort.assisted.get(ScoreKind.REVIEWED)
        is_mostly_reviewed = reviewed and reviewed.score_count > self.cohort.score_count
        return ScoreKind.REVIEWED if is_mostly_reviewed else ScoreKind.AUTOMATIC

    @property
    def main_cohort(self) -> Cohort:
        return self.cohort.by_kind[self.main_kind]

    @property
    def main_figures(self) -> Figures:
        return self.figures[format_stratum(self.main_kind)]


@dataclass(frozen=True)
class IssuedReport:
    assay: str
    fingerprint: str
    answer: list[str]
    """The headline and its caveats, one sentence each."""
    file_name: str
