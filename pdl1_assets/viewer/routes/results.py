"""The algorithm's results for a slide: overlay tiles, single cells and QuPath exports."""

import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query, Response
from fastapi.responses import FileResponse
from pydantic import FiniteFloat
from starlette.background import BackgroundTask

from pdl1_assets.services.review.export import export_cells, export_roi
from pdl1_assets.viewer.layers.cells import CellKind, get_cell_layer
from pdl1_assets.viewer.layers.stain import get_stain_layer
from pdl1_assets.viewer.layers.tiling import encode_rgba_png
from pdl1_assets.viewer.routes.images import CACHE_HEADERS, LoadedSlide, PyramidLevel

router = APIRouter(prefix="/slides/{slide_id}")


@router.get("/cells/{pyramid_level}/{column}/{row}.png")
def get_cells_tile(
    pyramid_level: PyramidLevel,
    column: int,
    row: int,
    kind: Annotated[list[CellKind], Query()],
    loaded_slide: LoadedSlide,
    version: str | None = None,
) -> Response:
    tile = get_cell_layer(loaded_slide[1], version).render_tile(pyramid_level, column, row, kind)
    return Response(encode_rgba_png(tile), media_type="image/png", headers=CACHE_HEADERS)


@router.get("/cells/counts")
def count_cells(loaded_slide: LoadedSlide) -> dict[CellKind, int]:
    return get_cell_layer(loaded_slide[1]).count_kinds()


@router.get("/stain/{pyramid_level}/{column}/{row}.png")
def get_stain_tile(pyramid_level: PyramidLevel, column: int, row: int, loaded_slide: LoadedSlide) -> Response:
    tile = get_stain_layer(loaded_slide[1]).render_tile(pyramid_level, column, row)
    return Response(encode_rgba_png(tile), media_type="image/png", headers=CACHE_HEADERS)


@router.get("/cell")
def get_cell(x: FiniteFloat, y: FiniteFloat, loaded_slide: LoadedSlide) -> dict[str, Any] | None:
    return get_cell_layer(loaded_slide[1]).get_cell_at(x, y)


@router.get("/export/{content}.{suffix}")
def download_export(
    content: Literal["cells", "roi"], suffix: Literal["geojson", "csv"], loaded_slide: LoadedSlide
) -> Response:
    temporary_directory = tempfile.TemporaryDirectory(prefix="pdl1-export-")
    path = Path(temporary_directory.name, f"{loaded_slide[0].slide_id}-{content}.{suffix}")
    (export_cells if content == "cells" else export_roi)(loaded_slide[0].slide_id, path)
    return FileResponse(path, filename=path.name, background=BackgroundTask(temporary_directory.cleanup))
