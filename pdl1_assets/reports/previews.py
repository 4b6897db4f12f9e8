"""Preview images of a slide and its results, for the Dagster UI."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import cv2
import numpy as np

from pdl1_assets.analysis.blocks import list_windows
from pdl1_assets.domain.arrays import BoolArray, FloatArray, LazyImage, RgbArray
from pdl1_assets.domain.cell_classes import TUMOR_AREA_MPP, CellClasses
from pdl1_assets.domain.cells import CELL_MPP, Cells
from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.palette import CLASS_COLORS
from pdl1_assets.domain.tissue import OVERVIEW_MPP, TILE_STORE_MPP, TILE_UM, SlidePixels

if TYPE_CHECKING:
    from pdl1_assets.analysis.cells.counting import CellCalls

Rgb = tuple[int, int, int]
Legend = Sequence[tuple[str, Rgb]]

PREVIEW_SIZE_PX = 720
CLOSE_UP_UM = 192
_CLASS_MAP_BINS, _MIN_CLASS_BIN_UM = 90, 6
# Distinguishable with any colour vision, also from DAB's brown and haematoxylin's blue.
GREEN, MAGENTA, YELLOW = (0, 158, 115), (230, 0, 150), (250, 210, 0)

_thumbnails: WeakKeyDictionary[LazyImage, tuple[RgbArray, float]] = WeakKeyDictionary()


def encode_preview_jpeg(rgb: RgbArray) -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, 70, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
    return cv2.imencode(".jpg", cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR), options)[1].tobytes()


def render_regions_preview(
    pixels: SlidePixels, regions: Sequence[tuple[str, Rgb, BoolArray]], mask_mpp: float = TILE_UM
) -> RgbArray:
    """Outline and tint each mask of `regions`, whose pixels are `mask_mpp` micrometres wide."""
    preview, mpp = _render_background(pixels)
    for _, color, mask in regions:
        inside = _resample_tiles(mask.astype(np.uint8), preview, mpp, mask_mpp)
        _blend_color(preview, inside * 0.1, color)
        outlines, _ = cv2.findContours(inside, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
        cv2.drawContours(preview, outlines, -1, color, 2)
    return _add_caption(preview, mpp, [(name, color) for name, color, _ in regions])


def render_stain_preview(
    pixels: SlidePixels, stained_fraction: FloatArray, cutoff_percent: float
) -> RgbArray:
    """Tint the tiles at or above `cutoff_percent`, with an opacity that increases with their stain."""
    preview, mpp = _render_background(pixels)
    opacity = np.where(stained_fraction * 100 >= cutoff_percent, 0.12 + 0.45 * np.sqrt(stained_fraction), 0)
    _blend_color(preview, _resample_tiles(opacity.astype(np.float32), preview, mpp), MAGENTA)
    return _add_caption(preview, mpp, [(f"tiles with {cutoff_percent:g}% stain or more", MAGENTA)])


def render_cells_preview(image: LazyImage, cells: Cells) -> RgbArray | None:
    """Draw the outlines in the densest square of cells, coloured by brown fraction."""
    if not len(cells):
        return None
    squares, counts = np.unique(
        (cells.y_um // CLOSE_UP_UM).astype(np.int64) << 20 | (cells.x_um // CLOSE_UP_UM).astype(np.int64),
        return_counts=True,
    )
    side = round(CLOSE_UP_UM / CELL_MPP)
    top, left = (
        max(0, min(square * side, length - side))
        for square, length in zip(divmod(int(squares[counts.argmax()]), 1 << 20), image.shape, strict=False)
    )
    zoom = PREVIEW_SIZE_PX / side
    close_up = image[top : top + side, left : left + side]
    preview = np.asarray(
        cv2.resize(close_up, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC), np.uint8
    )
    mpp = CELL_MPP / zoom
    x, y = (cells.x_um - left * CELL_MPP) / mpp, (cells.y_um - top * CELL_MPP) / mpp
    angles = np.linspace(0, 2 * np.pi, cells.radii_um.shape[1], endpoint=False)
    rays = np.stack([np.cos(angles), np.sin(angles)], axis=1) / mpp
    for cell in np.flatnonzero((x >= 0) & (x < PREVIEW_SIZE_PX) & (y >= 0) & (y < PREVIEW_SIZE_PX)):
        outline = (x[cell] - 0.5, y[cell] - 0.5) + rays * cells.radii_um[cell, :, None]
        brown = min(1.0, 3 * float(cells.brown_fraction[cell]))
        color = [(1 - brown) * clear + brown * stained for clear, stained in zip(GREEN, MAGENTA, strict=True)]
        cv2.polylines(preview, [np.rint(outline * 16).astype(np.int32)], True, color, 1, cv2.LINE_AA, shift=4)
    return _add_caption(preview, mpp, [("no membrane stain", GREEN), ("membrane stain", MAGENTA)])


def render_counted_preview(pixels: SlidePixels, cells: Cells, calls: "CellCalls") -> RgbArray:
    """Draw a dot for each cell that TPS* counts."""
    preview, mpp = _render_background(pixels)
    preview = preview // 2 + 128
    # In order of size, so that neither colour always lies on top.
    counted = calls.ranked[calls.selected[calls.ranked]]
    radius = 2 if len(counted) <= 6000 else 1 if len(counted) <= 30_000 else 0
    dot = (
        np.argwhere(np.hypot(*np.ogrid[-radius : radius + 1, -radius : radius + 1]) <= radius + 0.3) - radius
    )
    centres = (np.column_stack([cells.y_um[counted], cells.x_um[counted]]) / mpp).astype(int)
    rows, columns = (centres[:, None] + dot).clip(0, np.subtract(preview.shape[:2], 1)).transpose(2, 0, 1)
    preview[rows, columns] = np.where(calls.positive[counted, None, None], MAGENTA, GREEN)
    return _add_caption(preview, mpp, [("counted, positive", MAGENTA), ("counted, negative", GREEN)])


def render_classes_preview(cells: Cells, classes: CellClasses) -> RgbArray | None:
    """Draw the local mean of the class colours, and outline the tumour area. It reads no pixels."""
    if not len(cells):
        return None
    centres_um = np.array([cells.y_um, cells.x_um]).clip(0)
    bin_um = max(float(centres_um.max()) / (_CLASS_MAP_BINS - 1), _MIN_CLASS_BIN_UM)
    rows, columns = (centres_um / bin_um).astype(np.int64)
    shape = rows.max() + 1, columns.max() + 1, len(CLASS_COLORS)
    counts = np.bincount(np.ravel_multi_index((rows, columns, classes.classes), shape), None, np.prod(shape))
    counts = np.atleast_3d(cv2.GaussianBlur(counts.reshape(shape).astype(np.float32), (0, 0), 0.8))
    # A tenth of a white cell in every bin makes glass white.
    means = (counts @ np.array(CLASS_COLORS) + 25.5) / (counts.sum(axis=2, keepdims=True) + 0.1)
    zoom = PREVIEW_SIZE_PX // max(shape[:2])
    preview = np.asarray(cv2.resize(means.astype(np.uint8), None, fx=zoom, fy=zoom), np.uint8)
    area = _resample_tiles(classes.tumor_area.astype(np.uint8), preview, bin_um / zoom, TUMOR_AREA_MPP)
    outlines, _ = cv2.findContours(area, cv2.RETR_LIST, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(preview, outlines, -1, (0, 0, 0), 1)
    legend = zip(("tumour", "immune", "stromal"), CLASS_COLORS, strict=False)
    return _add_caption(preview, bin_um / zoom, [*legend, ("tumour area", (0, 0, 0))])


def render_thumbnail(pixels: SlidePixels) -> tuple[RgbArray, float]:
    """Return the slide scaled to PREVIEW_SIZE_PX on its long side, and its micrometres per pixel."""
    is_small = max(pixels.overview.shape) < PREVIEW_SIZE_PX
    image, mpp = (pixels.tiles, TILE_STORE_MPP) if is_small else (pixels.overview, OVERVIEW_MPP)
    zoom = PREVIEW_SIZE_PX / max(image.shape[:2])
    preview = np.full((*(max(1, round(side * zoom)) for side in image.shape[:2]), 3), 255, np.uint8)
    for window in list_windows(image.shape, 4096):
        part = preview[tuple(slice(round(span.start * zoom), round(span.stop * zoom)) for span in window)]
        if part.size:
            part[:] = cv2.resize(image[window], part.shape[1::-1], interpolation=cv2.INTER_AREA)
    return preview, mpp / zoom


def _render_background(pixels: SlidePixels) -> tuple[RgbArray, float]:
    """Return the thumbnail, or white if the pixels were pruned and the scan is gone: no score needs it."""
    is_cacheable = isinstance(pixels.overview, Hashable)
    if is_cacheable and pixels.overview in _thumbnails:
        thumbnail, mpp = _thumbnails[pixels.overview]
        return thumbnail.copy(), mpp
    try:
        thumbnail, mpp = render_thumbnail(pixels)
    except InputError:
        images = (np.broadcast_to(np.uint8(255), image.shape) for image in (pixels.tiles, pixels.overview))
        return render_thumbnail(SlidePixels(*images))
    if is_cacheable:
        _thumbnails[pixels.overview] = thumbnail.copy(), mpp
    return thumbnail, mpp


def _resample_tiles(
    per_tile: np.ndarray, preview: RgbArray, mpp: float, tile_um: float = TILE_UM
) -> np.ndarray:
    rows, columns = (
        np.minimum((np.arange(length) + 0.5) * mpp // tile_um, tiles - 1).astype(int)
        for length, tiles in zip(preview.shape, per_tile.shape, strict=False)
    )
    return np.asarray(per_tile[rows].take(columns, axis=1))


def _blend_color(preview: RgbArray, opacity: np.ndarray, color: Rgb) -> None:
    weight, color_row = opacity.astype(np.float32), np.full((1, preview.shape[1], 3), color, np.uint8)
    preview[:] = cv2.blendLinear(preview, color_row.repeat(len(preview), axis=0), 1 - weight, weight)


def _add_caption(preview: RgbArray, mpp: float, legend: Legend) -> RgbArray:
    """Add a strip with the legend and a scale bar."""
    height, width = preview.shape[:2]
    canvas = np.full((height + 32, PREVIEW_SIZE_PX, 3), 255, np.uint8)
    canvas[:height, :width] = preview
    middle, x = height + 16, 8

    def draw_label(text: str, left: int) -> int:
        cv2.putText(
            canvas, text, (left, middle + 5), cv2.FONT_HERSHEY_SIMPLEX, 0.45, (40, 40, 40), 1, cv2.LINE_AA
        )
        return left + cv2.getTextSize(text, cv2.FONT_HERSHEY_SIMPLEX, 0.45, 1)[0][0]

    for name, color in legend:
        cv2.rectangle(canvas, (x, middle - 6), (x + 12, middle + 6), color, -1)
        x = draw_label(name, x + 18) + 18
    bar_um = max((um for um in (1, 5, 20, 50, 100, 200, 500, 1000, 2000, 5000) if um / mpp <= 130), default=1)
    bar_end = PREVIEW_SIZE_PX - 75
    cv2.rectangle(
        canvas, (bar_end - round(bar_um / mpp), middle - 1), (bar_end, middle + 1), (40, 40, 40), -1
    )
    draw_label(f"{bar_um} um" if bar_um < 1000 else f"{bar_um // 1000} mm", bar_end + 8)
    return canvas
