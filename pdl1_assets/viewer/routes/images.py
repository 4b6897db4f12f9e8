"""A slide's pixels without any overlay. The review pages and the blind pages both include this router."""

from dataclasses import astuple
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Response
from fastapi.responses import FileResponse

from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.results import get_results
from pdl1_assets.db.slides import get_slide
from pdl1_assets.domain.slides import Slide
from pdl1_assets.pipeline.stored_slide import StoredSlide
from pdl1_assets.viewer.layers.image import get_image_layer, get_thumbnail_path
from pdl1_assets.viewer.layers.tiling import TILE_PX, get_overlay_shape
from pdl1_assets.viewer.review import require_slide

router = APIRouter(prefix="/slides/{slide_id}")

# A slide's id identifies its content. A tile's URL includes the image geometry, or the overlay's version.
CACHE_HEADERS = {"Cache-Control": "private, max-age=3600"}
PyramidLevel = Annotated[int, Path(ge=0, le=20)]


def _load_slide(slide_id: str) -> tuple[Slide, StoredSlide]:
    """Load the slide without taking its lock, which a run may hold for minutes."""
    with begin_transaction() as db:
        require_slide(db, slide_id)
        return get_slide(db, slide_id), StoredSlide(slide_id, get_results(db, slide_id))


LoadedSlide = Annotated[tuple[Slide, StoredSlide], Depends(_load_slide)]


def describe_image(slide: Slide, stored: StoredSlide) -> dict[str, Any] | None:
    """Return the `image` argument of Stage in stage.js, or None if the slide has no pixels."""
    if not (stored.has_result("slide_metadata") and (stored.has_result("tile_store") or slide.path.exists())):
        return None
    image = get_image_layer(slide, stored)
    return {
        "width": image.metadata.width_px,
        "height": image.metadata.height_px,
        "mpp": image.metadata.mpp,
        "geometry": "-".join(map(str, astuple(image.metadata.geometry))),
        "tileSize": TILE_PX,
        "overlaySize": get_overlay_shape(image.metadata)[1::-1],
        "hasOriginal": image.has_original,
    }


@router.get("/picture/{pyramid_level}/{column}/{row}.jpg")
def get_image_tile(pyramid_level: PyramidLevel, column: int, row: int, loaded_slide: LoadedSlide) -> Response:
    return Response(
        get_image_layer(*loaded_slide).render_tile(pyramid_level, column, row),
        media_type="image/jpeg",
        headers=CACHE_HEADERS,
    )


@router.get("/thumbnail.jpg")
def get_thumbnail(loaded_slide: LoadedSlide) -> Response:
    return FileResponse(get_thumbnail_path(*loaded_slide), headers=CACHE_HEADERS)
