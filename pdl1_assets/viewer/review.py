"""A consistent snapshot of all the data on a slide's review page."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fastapi import HTTPException

from pdl1_assets.db.annotation_sets import AnnotationSet, get_annotation_set
from pdl1_assets.db.connection import Connection, begin_transaction, execute_sql
from pdl1_assets.db.decisions import get_evaluated_status, get_signature, list_open_holds
from pdl1_assets.db.results import get_results
from pdl1_assets.db.review import SlideRecord, get_slide_heading, get_slide_record
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.cell_review import MAX_REVIEW_MPP
from pdl1_assets.domain.decisions import Hold, Signature
from pdl1_assets.domain.measures import Measure
from pdl1_assets.pipeline.cell_inputs import load_slide_assay
from pdl1_assets.pipeline.stored_slide import StoredSlide
from pdl1_assets.services.cells.edits import LabelCounts, count_labels
from pdl1_assets.services.cells.review import find_review_measure
from pdl1_assets.services.review.decisions import select_liftable_holds


@dataclass(frozen=True)
class Review:
    heading: Any
    assay: Assay
    slide_status: Any
    holds: list[Hold]
    annotations: AnnotationSet
    record: SlideRecord
    stored: StoredSlide
    signatures: dict[str, Signature | None]
    """By measure, for each measure of the assay."""

    @property
    def score(self) -> Any | None:
        return next((score for score in self.record.scores if score.is_present and score.is_primary), None)

    @property
    def scores(self) -> dict[str, Any]:
        """By measure. Until a rescore, they may differ from the measures of an edited assay."""
        return {score.measure: score for score in self.record.scores if score.is_present}

    @property
    def is_usable(self) -> bool:
        return self.slide_status.status == "scored" and not self.heading.control_role

    @property
    def liftable_holds(self) -> list[Hold]:
        return select_liftable_holds(self.holds, self.slide_status.kind, has_score=self.score is not None)

    @cached_property
    def label_counts(self) -> LabelCounts:
        return count_labels(self.heading.slide_id)

    @property
    def review_measure(self) -> Measure | None:
        return find_review_measure(self.assay)

    @property
    def gallery_refusal(self) -> str | None:
        """Why the slide's cells cannot be reviewed now, or None if they can."""
        if self.review_measure is None:
            return f"The assay {self.assay.name} offers no cell review."
        if self.heading.control_role:
            return "A control has no score to review."
        if not self.stored.has_result("roi_mask") or self.slide_status.status == "rejected":
            return f"This slide has no scored region to draw cells from. {self.slide_status.reason or ''}"
        if (
            not self.stored.has_result("cell_table")
            and self.get_metadata("slide_metadata", "mpp") > MAX_REVIEW_MPP
        ):
            return f"The cell review needs a scan at {MAX_REVIEW_MPP} µm a pixel or finer."
        return None

    def get_latest_decision(self, action: str) -> Any | None:
        return next((decision for decision in self.record.decisions if decision.action == action), None)

    def get_metadata(self, asset: str, name: str) -> Any:
        return self.stored.results[asset].facts.get(name) if self.stored.has_result(asset) else None

    @property
    def history(self) -> list[tuple[Any, str, Any]]:
        events = [(score.computed_at, "score", score) for score in self.record.scores]
        events += [(decision.decided_at, "decision", decision) for decision in self.record.decisions]
        events += [(edit.edited_at, "cells", edit) for edit in self.record.cell_edits]
        return sorted(events, key=lambda event: event[0], reverse=True)

    @property
    def version(self) -> str:
        """A hash of the displayed state. A decision that carries an outdated version is rejected."""
        score_ids = [score.score_id for score in self.scores.values()]
        state = (
            self.heading,
            self.slide_status.kind,
            score_ids,
            self.holds,
            self.annotations.drawing_id,
            self.signatures,
            [edit.edit_id for edit in self.record.cell_edits],
        )
        return hashlib.sha256(repr(state).encode()).hexdigest()[:16]


def require_slide(db: Connection, slide_id: str) -> Any:
    heading = get_slide_heading(db, slide_id) if slide_id.isprintable() else None
    if heading is None:
        raise HTTPException(404, "There is no such slide. It may have been erased.")
    return heading


def load_review(slide_id: str) -> Review:
    with begin_transaction() as db:
        execute_sql(db, "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
        heading = require_slide(db, slide_id)
        assay = load_slide_assay(db, slide_id)
        return Review(
            heading,
            assay,
            get_evaluated_status(db, slide_id),
            list_open_holds(db, slide_id),
            get_annotation_set(db, slide_id),
            get_slide_record(db, slide_id),
            StoredSlide(slide_id, get_results(db, slide_id)),
            {measure: get_signature(db, slide_id, measure) for measure in assay.scales},
        )
