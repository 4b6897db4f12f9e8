"""Store a reader's own score from the viewer as a label, and decide whether it is blind."""

from dataclasses import dataclass
from typing import Any

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.connection import Connection, begin_transaction
from pdl1_assets.db.labels import StoredLabel, add_labels, list_reader_spellings, lock_labels
from pdl1_assets.db.review import list_slide_reads
from pdl1_assets.db.score_views import Identity, has_viewed_score, record_score_views
from pdl1_assets.db.slides import get_slide
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.domain.labels import normalize_reader_name
from pdl1_assets.domain.slides import Slide
from pdl1_assets.formats.written_score import parse_score

SOURCE = "viewer"


@dataclass(frozen=True)
class ReadingState:
    current_read: Any | None
    """The reader's own label of the slide in this round."""
    is_blind: bool
    """Whether a read that is saved now would be blind."""

    @property
    def current_text(self) -> str | None:
        return self.current_read.raw_text if self.current_read else None


def get_reading_state(db: Connection, slide_id: str, identity: Identity, round_: int) -> ReadingState:
    measure = load_assay(get_slide(db, slide_id).assay).measure
    own_reads = [
        r
        for r in list_slide_reads(db, slide_id)
        if r.measure == measure and normalize_reader_name(r.reader) == normalize_reader_name(identity.name)
    ]
    was_blind = all(read.blind for read in own_reads if read.round <= round_)
    return ReadingState(
        next((read for read in own_reads if read.round == round_), None),
        was_blind and not has_viewed_score(db, slide_id, identity),
    )


def save_read(
    slide: Slide, identity: Identity, round_: int, text: str, *, replaces: str | None, seen_elsewhere: bool
) -> None:
    """`replaces` is the text of the read that the reader confirmed to correct, or None for a first read."""
    assay = load_assay(slide.assay)
    score = parse_score(text, assay)
    with begin_transaction() as db:
        lock_labels(db, slide.assay)
        if seen_elsewhere:
            record_score_views(db, [slide.slide_id], identity)
        state = get_reading_state(db, slide.slide_id, identity, round_)
        if state.current_text != replaces:
            raise Pdl1Error(
                f"The score of {identity.name} in round {round_} changed on another page. "
                "Cancel, and save again to replace it."
            )
        # Saving the same text after seeing a score must not turn a blind read into one that is not.
        if text == replaces and not seen_elsewhere:
            return
        reader = next(iter(list_reader_spellings(db, identity.name, slide.assay)), identity.name)
        bounds = score.low, score.high, score.high_excluded
        label = StoredLabel(
            slide.slide_id, reader, round_, "", text, score.form.value, *bounds, state.is_blind
        )
        add_labels(db, assay, SOURCE, sha256="", labels=[label], authenticated=identity.authenticated)
