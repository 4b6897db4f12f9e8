"""Count the cells of the ROI by class and stain, for the view `cell_counts`."""

from dataclasses import dataclass

import numpy as np

from pdl1_assets.domain.arrays import IntArray
from pdl1_assets.domain.cell_classes import CLASS_NAMES, CellClasses
from pdl1_assets.domain.cell_review import ReviewAnswers
from pdl1_assets.domain.cells import Cells, TpsConfig
from pdl1_assets.domain.results import Metadata
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.steps import StepOutput, define_step
from pdl1_assets.domain.tissue import DabConfig


@dataclass(frozen=True)
class CellTotals:
    counts: IntArray
    """By (class, stained, labelled by a reader)."""


@define_step(group="cells")
def cell_totals(
    cell_table: Cells,
    cell_classes: CellClasses,
    roi_mask: Roi,
    review_answers: ReviewAnswers,
    tps: TpsConfig,
    dab: DabConfig,
) -> StepOutput[CellTotals]:
    """The number of cells in the ROI by class and stain. A reader's labels replace the automatic ones."""
    from pdl1_assets.analysis.cell_review.labelled_cells import apply_labels
    from pdl1_assets.analysis.cells.counting import get_cells_in_roi

    cells = apply_labels(cell_table, cell_classes, review_answers)
    is_stained = cells.find_stained(cell_table, tps, dab)
    groups = (4 * cells.classes + 2 * is_stained + cells.is_labelled)[get_cells_in_roi(cell_table, roi_mask)]
    counts = np.bincount(groups, minlength=4 * len(CLASS_NAMES)).reshape(-1, 2, 2)
    metadata: Metadata = {}
    for name, class_counts in zip(CLASS_NAMES, counts.tolist(), strict=True):
        for stain, (automatic, labelled) in zip(("negative", "positive"), class_counts, strict=True):
            metadata |= {f"{name}_{stain}": automatic + labelled, f"{name}_{stain}_labelled": labelled}
    return StepOutput(CellTotals(counts), metadata)
