"""The tile grid: its geometry, and the blocks of tiles in which a slide is read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pdl1_assets.analysis.blocks import Window, list_windows
from pdl1_assets.domain.arrays import BoolArray, FloatArray
from pdl1_assets.domain.tissue import TILE_STORE_MPP, TILE_UM

TILE_PX = round(TILE_UM / TILE_STORE_MPP)
BLOCK_TILES = 16
UM2_PER_MM2 = 1e6


@dataclass(frozen=True)
class Block:
    """A rectangle of tiles."""

    tiles: Window

    def get_pixel_window(self, image_shape: Sequence[int]) -> Window:
        rows, columns = self.tiles
        return (
            slice(rows.start * TILE_PX, min(rows.stop * TILE_PX, image_shape[0])),
            slice(columns.start * TILE_PX, min(columns.stop * TILE_PX, image_shape[1])),
        )

    def upsample_mask(self, mask: BoolArray, block_shape: Sequence[int]) -> BoolArray:
        """Return the block's part of the per-tile `mask` as a [y, x] pixel mask."""
        height, width = block_shape[:2]
        return mask[self.tiles].repeat(TILE_PX, axis=1)[:, :width].repeat(TILE_PX, axis=0)[:height]


def list_mask_blocks(mask: BoolArray, side: int = BLOCK_TILES) -> list[Block]:
    """Return, in row order, the bounding box of `mask` in each aligned block of `side` x `side` tiles."""
    blocks = []
    for rows, columns in list_windows(mask.shape, side):
        if mask[rows, columns].any():
            ys, xs = np.nonzero(mask[rows, columns])
            top, bottom = rows.start + int(ys[0]), rows.start + int(ys[-1]) + 1
            blocks.append(
                Block(np.s_[top:bottom, columns.start + int(xs.min()) : columns.start + int(xs.max()) + 1])
            )
    return blocks


def get_grid_shape(image_shape: Sequence[int], side: int = TILE_PX) -> tuple[int, int]:
    return -(-image_shape[0] // side), -(-image_shape[1] // side)


def compute_tile_areas_um2(image_shape: Sequence[int]) -> FloatArray:
    heights, widths = (np.minimum(side - np.arange(0, side, TILE_PX), TILE_PX) for side in image_shape[:2])
    areas: FloatArray = np.outer(heights, widths) * TILE_STORE_MPP**2
    return areas


def sum_grid_squares(values: NDArray[Any], side: int = TILE_PX) -> FloatArray:
    """Sum a [y, x] array over each square of a grid; the last row and column may be partial."""
    integral = cv2.integral(values.view(np.uint8) if values.dtype == bool else values)
    ys, xs = (np.append(np.arange(0, length, side), length) for length in values.shape)
    return np.diff(np.diff(integral[np.ix_(ys, xs)].astype(np.float64), axis=0), axis=1)


def average_grid_squares(values: NDArray[Any], side: int = TILE_PX) -> FloatArray:
    heights, widths = (np.minimum(length - np.arange(0, length, side), side) for length in values.shape)
    means: FloatArray = sum_grid_squares(values, side) / np.outer(heights, widths)
    return means
