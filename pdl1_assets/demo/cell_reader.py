"""A simulated reader of the cell review, who answers from a synthetic slide's known cells."""

import numpy as np

from pdl1_assets.demo.cell_layout import CellKind, SyntheticCells
from pdl1_assets.domain.cell_review import DEFAULT_SAMPLE_SIZE
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.slides import SlideStatus
from pdl1_assets.services.cells.edits import count_labels, record_answer, rescore_reviewed_slide
from pdl1_assets.services.cells.review import draw_sample

AUTHOR = Author("synthetic reader", "Simulated from the painted cells.")
CLASS_BY_KIND = {
    CellKind.TUMOUR: "tumor",
    CellKind.MACROPHAGE: "immune",
    CellKind.LYMPHOCYTE: "immune",
    CellKind.FIBROBLAST: "stromal",
}


def review_slide(status: SlideStatus, cells: SyntheticCells) -> SlideStatus:
    """Answer the slide's sample and rescore it. A repeated call draws no further cells."""
    if not (slide_id := status.slide_id) or not (mpp := status.mpp):
        return status
    drawn = draw_sample(slide_id, AUTHOR, 0 if count_labels(slide_id).drawn_count else DEFAULT_SAMPLE_SIZE)
    for cell in drawn:
        if cell.cell_class is None:
            record_answer(
                slide_id, cell.cell_id, *get_true_answer(cells, cell.x_px * mpp, cell.y_px * mpp), AUTHOR
            )
    return rescore_reviewed_slide(slide_id)


def get_true_answer(cells: SyntheticCells, x_um: float, y_um: float) -> tuple[str, bool | None]:
    """Return the class and the stain of the nucleus at this position."""
    distances_um = np.hypot(cells.x_um - x_um, cells.y_um - y_um)
    index = distances_um.argmin()
    if distances_um[index] > cells.radius_um[index] * cells.stretch[index]:
        return "not_a_cell", None
    cell_class = CLASS_BY_KIND[CellKind(cells.kind[index])]
    return cell_class, None if cell_class == "stromal" else bool(cells.stained[index])
