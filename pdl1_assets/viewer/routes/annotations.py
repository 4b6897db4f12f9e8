"""Draw, undo and clear regions. Each goes through the same API, assets and audit trail as the CLI."""

from typing import Annotated, Literal

import shapely
from fastapi import APIRouter
from pydantic import Field

from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.regions import AnnotatedRegion
from pdl1_assets.formats.annotations import create_shape
from pdl1_assets.services.review import annotation_rescoring
from pdl1_assets.viewer.routes.decisions import VersionedRequest, require_version
from pdl1_assets.viewer.user_session import CurrentSession

router = APIRouter(prefix="/slides/{slide_id}")

# By role: the region's class, and the reason in the audit trail.
CLASS_AND_REASON_BY_ROLE = {
    "exclude": ("Ignore*", "Drew a region to exclude"),
    "include": ("Specific stain", "Marked stain as specific"),
    "tumor": ("Tumor", "Marked tumour"),
    "control": ("Control", "Marked control tissue"),
}
Pixel = Annotated[float, Field(ge=-1e7, le=1e7)]


class AnnotationRequest(VersionedRequest):
    role: Literal["exclude", "include", "tumor", "control"]
    points: list[tuple[Pixel, Pixel]] = Field(min_length=3, max_length=20_000)


@router.post("/draw", status_code=204)
def add_annotation(slide_id: str, request: AnnotationRequest, session: CurrentSession) -> None:
    class_name, reason = CLASS_AND_REASON_BY_ROLE[request.role]
    outline = create_shape(class_name, shapely.Polygon(request.points)).outline
    if outline is None:
        raise UsageError("That outline encloses nothing. Hold the button down and draw around the region.")
    with require_version(slide_id, request):
        annotation_rescoring.add_regions(
            slide_id, [AnnotatedRegion(class_name, request.role, outline)], session.create_author(reason)
        )


@router.post("/undo", status_code=204)
def undo_annotation(slide_id: str, request: VersionedRequest, session: CurrentSession) -> None:
    with require_version(slide_id, request):
        annotation_rescoring.undo_regions(slide_id, session.create_author("Undid the last change"))


@router.post("/clear", status_code=204)
def clear_annotations(slide_id: str, request: VersionedRequest, session: CurrentSession) -> None:
    with require_version(slide_id, request):
        annotation_rescoring.clear_regions(slide_id, session.create_author("Removed all regions"))
