"""Cover a slide's tissue with the blocks in which cells are detected, so that little glass is processed."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from pdl1_assets.analysis.blocks import Window
from pdl1_assets.domain.arrays import BoolArray
from pdl1_assets.domain.cells import CELL_MPP
from pdl1_assets.domain.tissue import TILE_UM

HALO_PX = 32
"""Covers the network's receptive field and is a multiple of its stride, so that adjacent blocks give the
same result for a cell on their border."""
TILE_PX = round(TILE_UM / CELL_MPP)
# The fixed cost of a block, as the number of pixels that take as long.
_OVERHEAD_PX = 8_000


def list_blocks(shape: tuple[int, ...], mask: BoolArray, max_side_px: int) -> list[Window]:
    """Return disjoint windows of an image of `shape` at CELL_MPP that cover the tiles in `mask`."""
    blocks: list[Window] = []
    all_xs = list(_iterate_edges(shape[1], mask.shape[1], max_side_px))
    for ys in _iterate_edges(shape[0], mask.shape[0], max_side_px):
        for xs in all_xs:
            tiles = mask[ys[0] // TILE_PX :, xs[0] // TILE_PX :][: len(ys) - 1, : len(xs) - 1]
            if tiles.all():
                blocks.append((slice(ys[0], ys[-1]), slice(xs[0], xs[-1])))
            elif tiles.any():
                by_columns = [(rows, columns) for columns, rows in _cover_with_bands(tiles.T, xs, ys)]
                blocks += min(_cover_with_bands(tiles, ys, xs), by_columns, key=_estimate_cost)
    return blocks


def add_halo(block: Window, shape: tuple[int, ...]) -> Window:
    rows, columns = (
        slice(max(0, span.start - HALO_PX), min(length, span.stop + HALO_PX))
        for span, length in zip(block, shape, strict=False)
    )
    return rows, columns


def _iterate_edges(length_px: int, tile_count: int, max_side_px: int) -> Iterator[list[int]]:
    """Split an axis into spans, and yield the start, the inner tile borders and the end of each.

    Each span's halo starts at a multiple of `max_side_px`, which is aligned with scanner tiles.
    """
    # The mask comes from a coarser image, whose rounded size can leave it a tile short.
    length_px = min(length_px, tile_count * TILE_PX)
    for start, stop in pairwise([0, *range(max_side_px + HALO_PX, length_px, max_side_px), length_px]):
        yield [start, *range(start - start % TILE_PX + TILE_PX, stop, TILE_PX), stop]


def _cover_with_bands(tiles: BoolArray, ys: list[int], xs: list[int]) -> list[Window]:
    """Split the rows of `tiles` into the bands of least total cost, by dynamic programming."""
    best: list[list[Window]] = [[]]
    for bottom in range(1, len(ys)):
        candidates = (best[top] + _cover_band(tiles[top:bottom], ys[top:], xs) for top in range(bottom))
        best.append(min(candidates, key=_estimate_cost))
    return best[-1]


def _cover_band(tiles: BoolArray, ys: list[int], xs: list[int]) -> list[Window]:
    """Return the bounding box of each run of columns that hold tissue."""
    has_tissue = [False, *np.asarray(tiles.any(axis=0)).tolist(), False]
    changes = [index for index, (before, after) in enumerate(pairwise(has_tissue)) if before != after]
    windows = []
    for left, right in zip(changes[::2], changes[1::2], strict=True):
        (rows,) = np.nonzero(tiles[:, left:right].any(axis=1))
        windows.append((slice(ys[rows[0]], ys[rows[-1] + 1]), slice(xs[left], xs[right])))
    return windows


def _estimate_cost(blocks: list[Window]) -> int:
    return sum(
        (rows.stop - rows.start + 2 * HALO_PX) * (columns.stop - columns.start + 2 * HALO_PX) + _OVERHEAD_PX
        for rows, columns in blocks
    )
