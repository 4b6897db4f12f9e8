"""Record answers and taught cells. The scores that they change are withdrawn in the same transaction.

Nothing here rescores, so that a key press returns at once. Call `rescore_reviewed_slide` after the last one.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace

import numpy as np

from pdl1_assets.db.cell_edits import CellEdit, add_cell_edit, get_cell_labels
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.results import list_computed_assets, withdraw_result
from pdl1_assets.db.scoring_queue import defer_slide, get_deferred_time, record_run
from pdl1_assets.db.slides import lock_slide
from pdl1_assets.domain.cell_classes import CLASS_NAMES
from pdl1_assets.domain.cell_labels import TEACHING_ACTIONS, UNSET, CellLabels, LabelAction
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.slides import SlideStatus
from pdl1_assets.pipeline.cell_inputs import LABEL_INPUTS, CellRecords
from pdl1_assets.pipeline.graph import STEPS
from pdl1_assets.services.scoring.partial_runs import rescore_in_process

RESCORE_DELAY_SECONDS = 300
"""`pdl1 up` rescores a review that was abandoned for this long."""


@dataclass(frozen=True)
class LabelCounts:
    drawn_count: int
    answered_count: int
    taught_count: int


def record_answer(
    slide_id: str, cell_id: int, cell_class: str | None, positive: bool | None, author: Author
) -> None:
    """Answer a drawn cell. No `cell_class` retracts the answer; no `positive` keeps the measured stain."""
    with open_cell_records(slide_id) as records:
        sample = get_cell_labels(records.db, records.edits, "sample")
        cell = sample.select(sample.cell_ids == cell_id)
        if not len(cell):
            raise UsageError(f"The cell {cell_id} was not drawn for the review of {slide_id}.")
        class_index = UNSET if cell_class is None else get_class_index(cell_class)
        stain = UNSET if positive is None or cell_class is None else int(positive)
        answer = replace(cell, classes=np.full(len(cell), class_index), positives=np.full(len(cell), stain))
        save_labels(records, slide_id, "answer", answer, author)


def undo_last_edit(
    slide_id: str, author: Author, actions: Sequence[LabelAction] = ("answer", *TEACHING_ACTIONS)
) -> CellEdit:
    """Revert and return the latest edit of `actions`. A sample is never undone, or it could be redrawn."""
    with open_cell_records(slide_id) as records:
        for edit in reversed(records.edits):
            if edit.action != "sample" and edit.action in actions:
                save_labels(records, slide_id, edit.action, CellLabels.from_rows([]), author, edit.edit_id)
                return edit
    raise UsageError(f"{slide_id} has no cell labels left to undo.")


def count_labels(slide_id: str) -> LabelCounts:
    with begin_transaction() as db:
        records = CellRecords.from_slide(db, slide_id)
        sample, taught = records.load_sample(), get_cell_labels(db, records.edits, *TEACHING_ACTIONS)
    return LabelCounts(len(sample), int(np.sum(sample.classes != UNSET)), len(np.unique(taught.cell_ids)))


def rescore_reviewed_slide(slide_id: str) -> SlideStatus:
    with begin_transaction() as db:
        due_at = get_deferred_time(db, slide_id)
    status = rescore_in_process(slide_id, "apply_cell_labels")
    with begin_transaction() as db:
        record_run(db, slide_id, due_at, None)
    return status


@contextmanager
def open_cell_records(slide_id: str) -> Iterator[CellRecords]:
    """Hold the slide's lock, so that no step commits a result that lacks the new labels."""
    with begin_transaction() as db:
        lock_slide(db, slide_id)
        yield CellRecords.from_slide(db, slide_id)


def save_labels(
    records: CellRecords,
    slide_id: str,
    action: LabelAction,
    labels: CellLabels,
    author: Author,
    undoes: int | None = None,
) -> None:
    add_cell_edit(records.db, slide_id, action, labels, records.geometry, author, undoes=undoes)
    for asset in list_computed_assets(records.db, slide_id):
        if asset in STEPS and LABEL_INPUTS[action].intersection(STEPS[asset].parameters):
            withdraw_result(records.db, slide_id, asset)
    defer_slide(records.db, slide_id, RESCORE_DELAY_SECONDS)


def get_class_index(cell_class: str) -> int:
    if cell_class not in CLASS_NAMES:
        raise UsageError(f"{cell_class!r} is not a cell class. Choose from: {', '.join(CLASS_NAMES)}.")
    return CLASS_NAMES.index(cell_class)
