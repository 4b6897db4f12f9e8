"""A case's result, as the view signed_cases gives it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pdl1_assets.domain.decisions import Signature

CaseStatus = Literal["scored", "partial", "held", "waiting", "conflict"]

RULE_DESCRIPTIONS = {
    "highest": "The highest value among the usable slides",
    "weighted_mean": "The mean of the usable slides, weighted by the cells or the area that each scores",
}


@dataclass(frozen=True)
class CaseFile:
    """A slide of a case, or a file that a manifest names and that is not registered."""

    slide_id: str | None
    slide: str
    block: str | None
    status: str
    reason: str | None
    is_replaced: bool
    """Whether another scan of the same glass slide counts instead."""
    contributes: bool
    """Whether the case rule takes its value."""
    value: float | None
    category: str | None
    ci_low: float | None
    ci_high: float | None
    tumor_cells: int | None
    control: str | None
    batch: str | None
    scanner: str | None
    stainer: str | None
    antibody_lot: str | None


@dataclass(frozen=True)
class CaseResult:
    """One assay and measure of a case. The fields are documented on the view case_results."""

    accession: str
    patient: str | None
    assay: str | None
    measure: str | None
    clone: str | None
    case_rule: str | None
    status: CaseStatus
    reason: str | None
    value: float | None
    category: str | None
    ci_low: float | None
    ci_high: float | None
    borderline: bool | None
    blocks_disagree: bool
    tumor_cells: int | None
    positive_tumor_cells: int | None
    positive_immune_cells: int | None
    control: str | None
    method_version: str | None
    outdated: bool | None
    reviewed: bool | None
    signature_id: int | None
    final_text: str | None
    final_category: str | None
    signed_by: str | None
    signed_at: datetime | None
    authenticated: bool | None
    signer_comment: str | None
    signature_outdated: bool | None
    fingerprint: str
    """A hash of the state that a signature covers."""
    files: list[CaseFile]

    @property
    def signature(self) -> Signature | None:
        if not (self.signature_id and self.final_text and self.signed_by and self.signed_at):
            return None
        score = (self.measure, self.final_text, self.final_category)
        return Signature(self.signature_id, *score, self.signed_by, self.signed_at, None)

    @property
    def cautions(self) -> list[str]:
        """Sentences that a reader of the value must see."""
        is_raised = {
            f"{self.status.capitalize()}. {self.reason}": self.reason,
            "The blocks disagree: their values fall in different categories.": self.blocks_disagree,
            "The interval spans a cut-off.": self.borderline,
            "A slide has no positive control, so a weak stain would go unnoticed.": self.control == "none",
            "A slide was released although its control did not pass.": self.control == "overridden",
            "An upgrade has since changed how this value is computed.": self.outdated,
        }
        return [caution for caution, condition in is_raised.items() if condition]

    @property
    def is_signable(self) -> bool:
        return self.status not in ("waiting", "conflict")

    @property
    def version(self) -> str:
        """Changes with anything that a signer must have seen."""
        return f"{self.fingerprint}-{self.signature_id}"
