"""The stored record of one asset of one slide."""

from dataclasses import dataclass, field
from typing import Any, Literal

from pdl1_assets.domain.errors import ErrorCode

Outcome = Literal["computed", "nothing_to_do", "waiting", "rejected"]
Metadata = dict[str, str | int | float | None]


@dataclass(frozen=True)
class Result:
    asset: str
    fingerprint: str
    outcome: Outcome
    provenance: dict[str, Any]
    """By asset, this one and all before it: the method's version, and the inputs that are not assets."""
    reason: str | None = None
    facts: Metadata = field(default_factory=dict)
    awaits_check: bool = False
    check_fingerprint: str | None = None
    error_code: ErrorCode | None = None
