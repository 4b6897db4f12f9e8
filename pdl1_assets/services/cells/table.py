"""The cell table that every export and the Python API share."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from pdl1_assets.analysis.cell_review.cell_ids import compute_cell_ids
from pdl1_assets.analysis.cell_review.labelled_cells import apply_labels
from pdl1_assets.analysis.cells.counting import grade_intensity
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.domain.cell_classes import CLASS_NAMES, CellClasses
from pdl1_assets.domain.cells import Cells
from pdl1_assets.domain.tissue import DabConfig
from pdl1_assets.pipeline.cell_inputs import CellRecords
from pdl1_assets.pipeline.stored_slide import StoredSlide

_OPTIONAL_TYPES = {"intensity": pa.int8(), "cell_class": pa.string(), "labelled": pa.bool_()}


def load_cell_table(stored: StoredSlide) -> tuple[pa.Table, Cells]:
    """Return one row per cell. A column is null if the slide was last scored by a version without it."""
    cells, calls, tps = stored.load_classified_cells()
    if not stored.has_result("tps_score"):
        calls = replace(calls, selected=np.zeros(len(cells), bool))
    with begin_transaction() as db:
        records = CellRecords.from_slide(db, stored.slide_id)
        answers = records.load_review_answers()
    columns: dict[str, object] = {
        "x_px": cells.x_um / records.mpp,
        "y_px": cells.y_um / records.mpp,
        "area_um2": cells.area_um2,
        "brown_fraction": cells.brown_fraction,
        "positive": calls.positive,
        "selected": calls.selected,
        "in_roi": calls.in_roi,
        "cell_id": compute_cell_ids(cells.x_um, cells.y_um),
        "membrane_dab_od": cells.membrane_dab_od,
        "intensity": grade_intensity(cells, calls),
        "cytoplasm_dab_od": cells.cytoplasm_dab_od,
        "nucleus_dab_od": cells.nucleus_dab_od,
    } | dict.fromkeys(("cell_class", "tumor_probability", "labelled"))
    columns["stained"] = calls.positive
    if stored.has_result("cell_classes"):
        classes: CellClasses = stored.load("cell_classes", CellClasses)
        labelled = apply_labels(cells, classes, answers)
        columns["cell_class"] = pa.array(CLASS_NAMES).take(labelled.classes)
        columns["tumor_probability"] = classes.tumor_probability.astype(np.float32)
        columns["labelled"] = labelled.is_labelled
        dab = DabConfig(**stored.results["cell_table"].provenance["cell_table"]["dab"])
        columns["stained"] = labelled.find_stained(cells, tps, dab)
    for name, values in columns.items():
        if values is None:
            columns[name] = pa.nulls(len(cells), _OPTIONAL_TYPES.get(name, pa.float32()))
    return pa.table(columns), cells
