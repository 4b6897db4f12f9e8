"""Class every cell as tumour, immune or stromal."""

import numpy as np

from pdl1_assets.domain.cell_classes import (
    CLASS_NAMES,
    UNTAUGHT,
    CellClasses,
    CellClassifier,
    CellFeatures,
    TaughtCells,
)
from pdl1_assets.domain.cells import Cells
from pdl1_assets.domain.results import Metadata
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.domain.steps import StepOutput, define_step


@define_step(group="cells")
def cell_features(
    cell_table: Cells, slide_metadata: SlideMetadata, cell_classifier: CellClassifier
) -> StepOutput[CellFeatures]:
    """The classifier's output for each cell, from the size, shape and arrangement of the nuclei alone."""
    from pdl1_assets.analysis.cell_classes.features import compute_cell_features

    features = compute_cell_features(cell_table, slide_metadata.size_um, cell_classifier)
    return StepOutput(features, {"classifier": features.classifier, "validated": features.is_validated})


@define_step(group="cells")
def cell_classes(
    cell_table: Cells, cell_features: CellFeatures, taught_cells: TaughtCells
) -> StepOutput[CellClasses]:
    """Each cell's probabilities of being tumour, immune and stromal after teaching, and the tumour area."""
    from pdl1_assets.analysis.cell_classes.teaching import predict_cell_classes
    from pdl1_assets.reports.previews import render_classes_preview

    classes = predict_cell_classes(cell_table, cell_features, taught_cells)
    counts = np.bincount(classes.classes, minlength=len(CLASS_NAMES)).tolist()
    metadata: Metadata = {
        **dict(zip(CLASS_NAMES, counts, strict=True)),
        "taught": int(np.sum(classes.taught_classes != UNTAUGHT)),
        "classifier": classes.classifier,
    }
    return StepOutput(classes, metadata, render_classes_preview(cell_table, classes))
