"""Each cell's class and stain, with a reader's label wherever there is one."""

from dataclasses import dataclass

import numpy as np

from pdl1_assets.analysis.cell_review.cell_ids import UNMATCHED, match_positions
from pdl1_assets.analysis.cell_review.population import find_stained_cells
from pdl1_assets.domain.arrays import BoolArray, IntArray
from pdl1_assets.domain.cell_classes import UNTAUGHT, CellClasses
from pdl1_assets.domain.cell_review import UNANSWERED, ReviewAnswers
from pdl1_assets.domain.cells import Cells, TpsConfig
from pdl1_assets.domain.tissue import DabConfig


@dataclass(frozen=True)
class LabelledCells:
    """One entry per row of the cell table."""

    classes: IntArray
    is_labelled: BoolArray
    positives: IntArray
    """The reader's stain call, or UNANSWERED."""

    def find_stained(self, cells: Cells, tps: TpsConfig, dab: DabConfig) -> BoolArray:
        """Return the reader's call, else the measured one for the cell's class."""
        is_measured = find_stained_cells(cells, tps, dab)[self.classes, np.arange(len(cells))]
        return np.where(self.positives == UNANSWERED, is_measured, self.positives == 1)


def apply_labels(cells: Cells, classes: CellClasses, answers: ReviewAnswers) -> LabelledCells:
    """Of several labels for one cell, the last applies."""
    entries = np.flatnonzero(answers.classes != UNANSWERED)
    rows = match_positions(answers.x_um[entries], answers.y_um[entries], cells.x_um, cells.y_um)
    entries, rows = entries[rows != UNMATCHED], rows[rows != UNMATCHED]
    labelled = LabelledCells(
        classes.classes, classes.taught_classes != UNTAUGHT, np.full(len(cells), UNANSWERED, np.int8)
    )
    labelled.classes[rows], labelled.positives[rows] = answers.classes[entries], answers.positives[entries]
    labelled.is_labelled[rows] = True
    return labelled
