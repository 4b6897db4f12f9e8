"""The step inputs that a cell review provides."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.cell_edits import (
    CellEdit,
    get_cell_labels,
    get_sample_design,
    has_cell_review,
    list_cell_edits,
)
from pdl1_assets.db.connection import Connection
from pdl1_assets.db.results import get_result_facts
from pdl1_assets.db.slides import get_slide
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.cell_classes import TaughtCells
from pdl1_assets.domain.cell_labels import TEACHING_ACTIONS, CellLabels
from pdl1_assets.domain.cell_review import MAX_REVIEW_MPP, ReviewAnswers
from pdl1_assets.domain.slides import ImageGeometry
from pdl1_assets.pipeline.step_input import StepInput

LABEL_INPUTS = {"answer": {"review_answers"}} | {
    action: {"review_answers", "taught_cells"} for action in TEACHING_ACTIONS
}
"""By action, the step inputs that an edit changes."""


def load_slide_assay(db: Connection, slide_id: str) -> Assay:
    """Return the slide's assay, with its `review_measures` once a review of this slide has begun."""
    assay = load_assay(get_slide(db, slide_id).assay)
    if not assay.review_measures or not has_cell_review(db, slide_id):
        return assay
    # The pixel size may have been corrected since the review began.
    mpp = float(get_result_facts(db, slide_id, "slide_metadata").get("mpp") or 0)
    return assay if mpp > MAX_REVIEW_MPP else assay.add_review_measures()


@dataclass(frozen=True)
class CellRecords:
    """A slide's current edits. They are immutable, so their ids identify the labels that they hold."""

    db: Connection
    edits: list[CellEdit]
    geometry: ImageGeometry
    mpp: float

    @classmethod
    def from_slide(cls, db: Connection, slide_id: str) -> Self:
        metadata = get_result_facts(db, slide_id, "slide_metadata")
        geometry = ImageGeometry.from_mapping(metadata)
        return cls(db, list_cell_edits(db, slide_id, geometry), geometry, float(metadata.get("mpp") or 0))

    def load_sample(self) -> CellLabels:
        """Return the drawn cells in the order of their draw, each with its latest answer."""
        sample, answers = (get_cell_labels(self.db, self.edits, action) for action in ("sample", "answer"))
        indices = {cell_id: index for index, cell_id in enumerate(sample.cell_ids.tolist())}
        for cell_id, class_index, positive in zip(
            answers.cell_ids.tolist(), answers.classes, answers.positives, strict=True
        ):
            if cell_id in indices:
                sample.classes[indices[cell_id]], sample.positives[indices[cell_id]] = class_index, positive
        return sample

    def load_taught_cells(self) -> TaughtCells:
        taught = get_cell_labels(self.db, self.edits, *TEACHING_ACTIONS)
        return TaughtCells(taught.x_px * self.mpp, taught.y_px * self.mpp, taught.classes)

    def load_review_answers(self) -> ReviewAnswers:
        """Return the imported cells, then the drawn ones, so that an answer overrides an import.

        A lasso only corrects imported cells here: however many it covers, it is no census.
        """
        taught = get_cell_labels(self.db, self.edits, "import")
        if len(taught) and any(edit.action == "teach" for edit in self.edits):
            corrected = get_cell_labels(self.db, self.edits, *TEACHING_ACTIONS)
            taught = corrected.select(np.isin(corrected.cell_ids, taught.cell_ids))
        labels = CellLabels.concatenate([taught, self.load_sample()])
        return ReviewAnswers(
            labels.x_px * self.mpp,
            labels.y_px * self.mpp,
            labels.classes,
            labels.positives,
            np.arange(len(labels)) >= len(taught),
            get_sample_design(self.db, self.edits),
            self.mpp,
        )


def resolve_taught_cells_input(db: Connection, slide_id: str) -> StepInput:
    records = CellRecords.from_slide(db, slide_id)
    edit_ids = [edit.edit_id for edit in records.edits if edit.action in TEACHING_ACTIONS]
    return StepInput(edit_ids or None, lambda _: records.load_taught_cells())


def resolve_review_answers_input(db: Connection, slide_id: str) -> StepInput:
    """Samples after the last label are left out, so that drawing one does not change the score."""
    records = CellRecords.from_slide(db, slide_id)
    last_id = max((edit.edit_id for edit in records.edits if edit.action != "sample"), default=0)
    records = replace(records, edits=[edit for edit in records.edits if edit.edit_id <= last_id])
    return StepInput(
        [edit.edit_id for edit in records.edits] or None, lambda _: records.load_review_answers()
    )
