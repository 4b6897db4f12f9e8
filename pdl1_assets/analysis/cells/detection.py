"""Detect the cells in a slide's tissue, block by block."""

from collections.abc import Callable, Iterable
from dataclasses import fields
from functools import partial

import cv2
import numpy as np

from pdl1_assets.analysis.blocks import Window, map_blocks
from pdl1_assets.analysis.cells.block_layout import TILE_PX, add_halo, list_blocks
from pdl1_assets.analysis.cells.outlines import Nuclei
from pdl1_assets.domain.arrays import Color, FloatArray, LazyImage, RgbArray
from pdl1_assets.domain.cells import CELL_MPP, OUTLINE_RAYS, Cells
from pdl1_assets.domain.tissue import Tissue

MeasureWindow = Callable[[Window], tuple[Nuclei, dict[str, FloatArray]]]
"""Returns a window's nuclei, relative to its top left corner, and their stain columns of `Cells` by name."""

BLOCK_PX = 1280
"""A larger block has relatively less halo, but its arrays are too large for the allocator to reuse."""
_UNSCANNED = np.ones((41, 41), np.uint8)


def collect_cells(shape: tuple[int, ...], tissue: Tissue, measure: MeasureWindow, block_px: int) -> Cells:
    """Call `measure` on overlapping windows of an image of `shape` at CELL_MPP, and keep each cell once."""
    blocks = list_blocks(shape, tissue.mask, block_px)
    return _concatenate_cells(map_blocks(partial(_detect_block_cells, shape, tissue, measure), blocks))


def read_window(image: LazyImage, window: Window, glass: Color) -> RgbArray:
    return _fill_unscanned_with_glass(np.ascontiguousarray(image[window]), glass)


def _fill_unscanned_with_glass(rgb: RgbArray, glass: Color) -> RgbArray:
    """Replace areas of pure black, unless they are as small as a cell: the strongest DAB is black too."""
    # Every such area, even at the window's edge, holds 2 x 2 pixels of this grid, which is quick to search.
    step = len(_UNSCANNED) // 4
    sparse = cv2.inRange(np.ascontiguousarray(rgb[::step, ::step]), np.zeros(3), np.zeros(3))
    if not cv2.erode(sparse, np.ones((2, 2), np.uint8)).any():
        return rgb
    black = cv2.inRange(rgb, np.zeros(3), np.zeros(3))
    rgb = rgb.copy()
    rgb[cv2.morphologyEx(black, cv2.MORPH_OPEN, _UNSCANNED) > 0] = np.round(glass)
    return rgb


def _detect_block_cells(
    shape: tuple[int, ...], tissue: Tissue, measure: MeasureWindow, block: Window
) -> Cells:
    rows, columns = block
    window = add_halo(block, shape)
    nuclei, stain_columns = measure(window)

    centres_um = nuclei.centres_um + np.array([window[1].start, window[0].start], np.float32) * CELL_MPP
    x_px, y_px = np.floor(centres_um / CELL_MPP).astype(int).T
    (kept,) = np.nonzero(
        (rows.start <= y_px) & (y_px < rows.stop) & (columns.start <= x_px) & (x_px < columns.stop)
    )
    kept = kept[tissue.mask[y_px[kept] // TILE_PX, x_px[kept] // TILE_PX]]
    return Cells(
        x_um=centres_um[kept, 0],
        y_um=centres_um[kept, 1],
        area_um2=nuclei.area_um2[kept],
        radii_um=nuclei.radii_um[kept],
        **{name: column[kept] for name, column in stain_columns.items()},
    )


def _concatenate_cells(parts: Iterable[Cells]) -> Cells:
    """Append in place, so that millions of cells are never held twice."""
    columns = {field.name: bytearray() for field in fields(Cells)}
    for part in parts:
        for name, column in columns.items():
            column += getattr(part, name).astype(np.float32).tobytes()
    arrays = {name: np.frombuffer(column, np.float32) for name, column in columns.items()}
    return Cells(**{**arrays, "radii_um": arrays["radii_um"].reshape(-1, OUTLINE_RAYS)})
