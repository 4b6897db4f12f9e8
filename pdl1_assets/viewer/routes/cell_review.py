"""The review gallery and teaching. Both use the same services and audit trail as `pdl1 cells`."""

from threading import Lock
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import APIRouter, HTTPException, Query, Request, Response
from pydantic import BaseModel, Field

from pdl1_assets.domain.cell_review import DEFAULT_SAMPLE_SIZE
from pdl1_assets.domain.cells import Cells
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.formats.cell_export import compute_outlines_um
from pdl1_assets.services.cells import edits
from pdl1_assets.services.cells.review import draw_sample, teach_cells
from pdl1_assets.services.review.annotation_rescoring import preload_dependencies
from pdl1_assets.store.cells import reuse_cell_table
from pdl1_assets.viewer.layers.cells import get_cell_layer
from pdl1_assets.viewer.layers.crops import CONTEXT_UM, DETAIL_UM, render_crop
from pdl1_assets.viewer.layers.image import get_image_layer
from pdl1_assets.viewer.rendering import render_response, render_template
from pdl1_assets.viewer.review import load_review
from pdl1_assets.viewer.routes.annotations import Pixel
from pdl1_assets.viewer.routes.decisions import VersionedRequest, require_version, review_lock
from pdl1_assets.viewer.routes.images import CACHE_HEADERS, LoadedSlide, describe_image
from pdl1_assets.viewer.user_session import CurrentSession

router = APIRouter(prefix="/slides/{slide_id}")

_sample_lock = Lock()

EXTENSION_SIZE = 30
"""How many further cells a reader gets who goes on."""
CellClassName = Literal["tumor", "immune", "stromal", "not_a_cell"]


class SampleRequest(BaseModel):
    extend: bool = False


class AnswerRequest(BaseModel):
    cell_id: int
    cell_class: CellClassName | None
    """None retracts the answer."""
    positive: bool | None = None


class TeachRequest(VersionedRequest):
    cell_class: CellClassName
    selections: list[Annotated[list[tuple[Pixel, Pixel]], Field(min_length=1)]] = Field(min_length=1)
    """Each is a clicked point, or the vertices of an outline."""


@router.get("/gallery")
def get_gallery_page(loaded_slide: LoadedSlide, request: Request, session: CurrentSession) -> Response:
    review = load_review(loaded_slide[0].slide_id)
    if reason := review.gallery_refusal:
        raise HTTPException(409, reason)
    values = {"image": describe_image(*loaded_slide), "detail_um": DETAIL_UM, "context_um": CONTEXT_UM}
    return render_response("gallery.html", request, session, review=review, **values)


@router.post("/gallery/sample")
def get_sample(slide_id: str, sample: SampleRequest, session: CurrentSession) -> list[dict[str, Any]]:
    """Return the drawn cells with their answers, and nothing of the model's classes or stain calls."""
    author = session.create_author("Reviewed cells in the viewer")
    with review_lock:
        preload_dependencies()
    # A breast slide's first sample detects its cells, which must not delay decisions on other slides.
    with _sample_lock, reuse_cell_table():
        has_sample = load_review(slide_id).label_counts.drawn_count > 0
        count = EXTENSION_SIZE if sample.extend else 0
        drawn = draw_sample(slide_id, author, count if has_sample else DEFAULT_SAMPLE_SIZE)
        cells: Cells = load_review(slide_id).stored.load("cell_table", Cells)
    indices = np.array([cell.index for cell in drawn], np.intp)
    centres_um = np.column_stack([cells.x_um[indices], cells.y_um[indices]]).astype(float)
    outlines_um = compute_outlines_um(cells, indices) - centres_um[:, None]
    return [
        {
            "cell_id": cell.cell_id,
            "cell_class": cell.cell_class,
            "positive": cell.positive,
            "centre_um": centre.round(2).tolist(),
            "outline_um": outline.round(2).tolist(),
        }
        for cell, centre, outline in zip(drawn, centres_um, outlines_um, strict=True)
    ]


@router.get("/gallery/crop.jpg")
def get_crop(
    x_um: Annotated[float, Query(ge=0, le=1e6)],
    y_um: Annotated[float, Query(ge=0, le=1e6)],
    side_um: Annotated[float, Query(ge=DETAIL_UM, le=CONTEXT_UM)],
    loaded_slide: LoadedSlide,
) -> Response:
    crop = render_crop(get_image_layer(*loaded_slide), x_um, y_um, side_um)
    return Response(crop, media_type="image/jpeg", headers=CACHE_HEADERS)


@router.post("/gallery/answer", status_code=204)
def store_answer(answer: AnswerRequest, loaded_slide: LoadedSlide, session: CurrentSession) -> None:
    author = session.create_author(f"{'Answered' if answer.cell_class else 'Retracted'} in the gallery")
    edits.record_answer(loaded_slide[0].slide_id, answer.cell_id, answer.cell_class, answer.positive, author)


@router.post("/gallery/result")
def compute_result(loaded_slide: LoadedSlide, request: Request, session: CurrentSession) -> dict[str, str]:
    with review_lock:
        edits.rescore_reviewed_slide(loaded_slide[0].slide_id)
    values = {"review": load_review(loaded_slide[0].slide_id), "extension_size": EXTENSION_SIZE}
    return {"html": render_template("gallery_result.html", request, session, **values)}


@router.post("/teach")
def teach_selected_cells(slide_id: str, request: TeachRequest, session: CurrentSession) -> dict[str, int]:
    with require_version(slide_id, request) as review, reuse_cell_table():
        cell_ids = get_cell_layer(review.stored).select_cell_ids(request.selections)
        if not cell_ids:
            raise UsageError("No detected nucleus is there. Click a nucleus, or draw around several.")
        teach_cells(slide_id, cell_ids, request.cell_class, session.create_author("Taught in the viewer"))
        edits.rescore_reviewed_slide(slide_id)
    return {"cell_count": len(cell_ids)}


@router.post("/undo-teaching", status_code=204)
def undo_teaching(slide_id: str, request: VersionedRequest, session: CurrentSession) -> None:
    with require_version(slide_id, request):
        edits.undo_last_edit(slide_id, session.create_author("Undid the last teaching"), ("teach",))
        edits.rescore_reviewed_slide(slide_id)
