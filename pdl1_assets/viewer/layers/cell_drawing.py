"""Draw cells on an overlay tile: outlines at high magnification, and dots at low magnification."""

from dataclasses import dataclass

import cv2
import numpy as np

from pdl1_assets.domain.arrays import FloatArray
from pdl1_assets.domain.palette import Rgb
from pdl1_assets.viewer.layers.tiling import Rgba

MAX_OUTLINE_MPP = 0.5
DOT_RADIUS_UM = 3
SUBPIXEL_BITS = 4
BORDER_RGB = (20, 22, 26)


@dataclass(frozen=True)
class CellStyle:
    color: Rgb
    is_filled: bool = False
    """Stained cells are filled, so that they differ from unstained cells in more than colour."""
    is_faint: bool = False
    has_small_dot: bool = False


def draw_outlines(tile: Rgba, vertices: FloatArray, style: CellStyle, mpp: float) -> None:
    """`vertices` has the shape (cells, rays, 2), in pixels of `tile`."""
    shapes = list(np.rint(vertices * 2**SUBPIXEL_BITS).astype(np.int32))
    width = 1 if mpp == MAX_OUTLINE_MPP else 2
    if style.is_faint:
        cv2.polylines(tile, shapes, True, (*style.color, 150), 1, cv2.LINE_AA, SUBPIXEL_BITS)
        return
    if style.is_filled:
        for shape in shapes:
            cv2.fillPoly(tile, [shape], (*style.color, 110), cv2.LINE_8, SUBPIXEL_BITS)
    cv2.polylines(tile, shapes, True, (*BORDER_RGB, 120), width + 1, cv2.LINE_AA, SUBPIXEL_BITS)
    cv2.polylines(tile, shapes, True, (*style.color, 255), width, cv2.LINE_AA, SUBPIXEL_BITS)


def draw_dots(tile: Rgba, centres: FloatArray, style: CellStyle, mpp: float) -> None:
    """Draw all dots in one dilation, since a tile may contain every cell of the slide."""
    radius = round(max(DOT_RADIUS_UM / mpp, 1))
    if style.is_faint:
        discs = [(1, (*style.color, 150))]
    elif style.has_small_dot:
        discs = [(max(radius - 1, 1), (*style.color, 170))]
    else:
        discs = [(radius + 1, (*BORDER_RGB, 210)), (radius, (*style.color, 255))]
    padding = radius + 1
    centre_mask = np.zeros(np.add(tile.shape[:2], 2 * padding), np.uint8)
    positions = np.rint(centres[:, ::-1]).astype(np.intp) + padding
    centre_mask[*positions[((positions >= 0) & (positions < centre_mask.shape)).all(axis=1)].T] = 1
    for size, color in discs:
        disc = np.hypot(*np.mgrid[-size : size + 1, -size : size + 1]) < size + 0.5
        covered = cv2.dilate(centre_mask, disc.view(np.uint8))[padding:-padding, padding:-padding]
        packed_color = np.array(color, np.uint8).view(np.uint32)
        np.copyto(tile.view(np.uint32)[..., 0], packed_color, where=covered.astype(bool))
