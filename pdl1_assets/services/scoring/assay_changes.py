"""Changing a scored slide's assay withdraws its score and signature, so it requires consent."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pdl1_assets.db.connection import Connection
from pdl1_assets.db.results import get_names_if_scored_or_signed
from pdl1_assets.db.slides import list_slides_by_id
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.slides import Slide

MAX_LISTED_CHANGES = 10


@dataclass(frozen=True)
class AssayChange:
    slide: str
    old_assay: str
    new_assay: str


class AssayChangeError(UsageError):
    """The call would change the assay of scored slides, and the user has not consented."""

    def __init__(self, changes: Sequence[AssayChange]) -> None:
        self.changes = changes
        listed = [f"{c.slide} ({c.old_assay} to {c.new_assay})" for c in changes[:MAX_LISTED_CHANGES]]
        if len(changes) > MAX_LISTED_CHANGES:
            listed.append(f"and {len(changes) - MAX_LISTED_CHANGES} more")
        super().__init__(
            f"This would change the assay of {', '.join(listed)}, "
            "which withdraws the score and any signature."
        )


def reject_assay_changes(db: Connection, previous_slides: Iterable[Slide]) -> None:
    """Raise, and so roll back, if the transaction has changed the assay of a scored or signed slide."""
    old_assays = {slide.slide_id: slide.assay for slide in previous_slides}
    changed = [s for s in list_slides_by_id(db, list(old_assays)) if s.assay != old_assays[s.slide_id]]
    names = get_names_if_scored_or_signed(db, [slide.slide_id for slide in changed])
    changes = [
        AssayChange(names[s.slide_id], old_assays[s.slide_id], s.assay)
        for s in changed
        if s.slide_id in names
    ]
    if changes:
        raise AssayChangeError(changes)
