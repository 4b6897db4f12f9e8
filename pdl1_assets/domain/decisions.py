"""Manual decisions about a slide."""

import getpass
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from pdl1_assets.domain.errors import Pdl1Error, UsageError

Action = Literal["hold", "override", "sign", "supersede", "baseline", "draw"]
MAX_CHARACTERS = 2000


class ConflictError(Pdl1Error):
    """A decision was refused because its author has not seen the slide's current state."""


@dataclass(frozen=True)
class Author:
    """Who takes a decision, and why."""

    person: str
    reason: str
    authenticated: bool = False
    """Whether `person` came from the login proxy. Each table that stores a name has a column for it."""

    def __post_init__(self) -> None:
        for description, text in (("a name", self.person), ("a reason", self.reason)):
            if not text.strip() or len(text) > MAX_CHARACTERS or "\0" in text:
                raise UsageError(
                    f"The audit trail needs {description}, of up to {MAX_CHARACTERS:,} characters."
                )


def get_login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):
        return "unknown"


@dataclass(frozen=True)
class Hold:
    kind: str
    cause: str
    message: str
    tier: int
    """The slide's reason gives the holds of its lowest tier."""


@dataclass(frozen=True)
class Signature:
    """A row of the view current_signatures."""

    signature_id: int
    measure: str | None
    final_text: str
    final_category: str | None
    signed_by: str
    signed_at: datetime
    score_id: int | None

    @property
    def description(self) -> str:
        """The signed score with its own category, such as `<1% (negative)`."""
        if self.final_category in (None, self.final_text):
            return self.final_text
        return f"{self.final_text} ({self.final_category})"
