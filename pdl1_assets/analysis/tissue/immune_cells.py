"""Estimate the SP142 immune-cell score: the fraction of the ROI that stained cells occupy."""

import math
from collections.abc import Iterator

import cv2
import numba
import numpy as np

from pdl1_assets.analysis.blocks import map_blocks
from pdl1_assets.analysis.tissue.downsampling import OVERVIEW_DOWNSAMPLE, average_color_squares
from pdl1_assets.analysis.tissue.glass import is_covered
from pdl1_assets.analysis.tissue.grid import (
    BLOCK_TILES,
    TILE_PX,
    UM2_PER_MM2,
    Block,
    compute_tile_areas_um2,
    list_mask_blocks,
    sum_grid_squares,
)
from pdl1_assets.analysis.tissue.hotspot import compute_hotspot_fraction
from pdl1_assets.analysis.tissue.morphology import create_disc, erode_mask
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
from pdl1_assets.analysis.tissue.stains import (
    MAX_BLACK_RUN_PX,
    PixelClasses,
    classify_hues,
    classify_pixels,
    compute_stain_mask,
    remove_faint_brown,
)
from pdl1_assets.domain.arrays import BoolArray, Color, IntArray, LazyImage, RgbArray
from pdl1_assets.domain.tissue import (
    OVERVIEW_MPP,
    TILE_STORE_MPP,
    DabConfig,
    IcConfig,
    IcEstimate,
    StainModel,
    TissueConfig,
)

COLOUR_CELL_PX = OVERVIEW_DOWNSAMPLE
_COVER_DENSITY = TissueConfig().min_density


def estimate_ic(
    tiles: LazyImage, roi: RoiGeometry, model: StainModel, dab: DabConfig, config: IcConfig
) -> IcEstimate:
    """Return the dilated DAB area, without small components, over the tissue area. Any stained cell counts.

    `tiles` is [y, x, 3] at TILE_STORE_MPP.
    """
    tissue_um2 = compute_tile_areas_um2(tiles.shape) * roi.tiles
    at_edge = roi.tiles & ~erode_mask(roi.tiles, 1)

    def read_block(block: Block) -> tuple[Block, PixelClasses]:
        window = block.get_pixel_window(tiles.shape)
        rgb, inside = tiles[window], roi.rasterize_window(window)
        if roi.outline is not None:
            tissue_um2[block.tiles] = sum_grid_squares(inside) * TILE_STORE_MPP**2
        for row, column in np.argwhere(at_edge[block.tiles] & (tissue_um2[block.tiles] > 0)):
            tile = np.s_[row * TILE_PX : (row + 1) * TILE_PX, column * TILE_PX : (column + 1) * TILE_PX]
            tissue_um2[block.tiles][row, column] *= _compute_tissue_fraction(
                rgb[tile], inside[tile], model.glass
            )
        return block, classify_stable_pixels(rgb, model, dab) * inside

    margin = get_context_px(config)
    stained_um2 = np.zeros(roi.tiles.shape)
    for block, classes in _add_block_margins(map_blocks(read_block, list_mask_blocks(roi.tiles)), margin):
        rows, columns = block.get_pixel_window(tiles.shape)
        dilated_stain = compute_counted_stain(classes, config)[margin:, margin:]
        inner = dilated_stain[: rows.stop - rows.start, : columns.stop - columns.start]
        if roi.outline is not None:
            inner = inner * roi.rasterize_window((rows, columns))
        stained_um2[block.tiles] = sum_grid_squares(inner) * TILE_STORE_MPP**2

    stained_um2 = np.minimum(stained_um2, tissue_um2)
    fraction = np.divide(stained_um2, tissue_um2, out=np.zeros(roi.tiles.shape), where=tissue_um2 > 0)
    if not tissue_um2.any():
        return IcEstimate(math.nan, math.nan, fraction, tissue_um2)
    return IcEstimate(
        percent=float(100 * stained_um2.sum() / tissue_um2.sum()),
        hotspot_percent=100
        * compute_hotspot_fraction(stained_um2, tissue_um2, config.hotspot_mm2 * UM2_PER_MM2),
        stained_fraction=fraction,
        tissue_um2=tissue_um2,
    )


def classify_stable_pixels(rgb: RgbArray, model: StainModel, dab: DabConfig) -> PixelClasses:
    """Return [y, x] pixel classes, with 0 in each square of COLOUR_CELL_PX whose mean lacks DAB's hue.

    JPEG pyramid levels lose the colour of fine dots. Without this filter, the same tissue read at full
    resolution would score up to twice as high.
    """
    means = average_color_squares(rgb)
    has_hue = classify_pixels(means, model, dab.model_copy(update={"min_density": 0})) > 0
    # Each word masks the four pixels of a square's row.
    by_pixel = (has_hue * np.uint32(0xFFFFFFFF)).view(np.uint8).repeat(COLOUR_CELL_PX, axis=0)
    classes = classify_hues(rgb, model, dab)
    classes &= by_pixel[: rgb.shape[0], : rgb.shape[1]]
    return remove_faint_brown(classes, rgb, model, dab.min_density)


def compute_counted_stain(classes: PixelClasses, config: IcConfig) -> PixelClasses:
    """Return [y, x] values of 1 for DAB, without small components and dilated by `config.grow_um`."""
    stain = compute_stain_mask(classes).view(np.uint8)
    _remove_small_components(stain, _get_min_component_px(config))
    return np.asarray(cv2.dilate(stain, create_disc(config.grow_um / TILE_STORE_MPP)), np.uint8)


def get_context_px(config: IcConfig) -> int:
    """Return the radius in pixels of the context that `compute_counted_stain` depends on."""
    return MAX_BLACK_RUN_PX + _get_min_component_px(config) + int(config.grow_um / TILE_STORE_MPP)


def _get_min_component_px(config: IcConfig) -> int:
    return math.ceil(config.min_speck_um2 / TILE_STORE_MPP**2)


def _compute_tissue_fraction(tile: RgbArray, inside: BoolArray, glass: Color) -> float:
    """The fraction of `inside` within the convex hull of the tile's tissue, so that pale stroma counts."""
    size = [math.ceil(side * TILE_STORE_MPP / OVERVIEW_MPP) for side in tile.shape[1::-1]]
    coarse = np.asarray(cv2.resize(tile, size, interpolation=cv2.INTER_AREA), np.uint8)
    covered = is_covered(coarse, glass, _COVER_DENSITY).view(np.uint8)
    if covered.any():
        cv2.fillConvexPoly(covered, cv2.convexHull(cv2.findNonZero(covered)), (1,))
    if inside.all():
        return np.count_nonzero(covered) / covered.size
    weights = cv2.resize(inside.astype(np.float64), size, interpolation=cv2.INTER_AREA)
    return float(np.average(covered, weights=weights))


def _add_block_margins(
    stream: Iterator[tuple[Block, PixelClasses]], margin: int
) -> Iterator[tuple[Block, PixelClasses]]:
    """Pad each block with its neighbours' classes, buffering three rows of blocks and reading each once."""
    buffered: dict[tuple[int, int], tuple[Block, PixelClasses]] = {}
    pending: list[tuple[int, int]] = []

    def pad_block(row: int, column: int) -> tuple[Block, PixelClasses]:
        block, block_classes = buffered[row, column]
        canvas = np.zeros(np.add(block_classes.shape, 2 * margin), np.uint8)
        for position in [(row + down, column + right) for down in (-1, 0, 1) for right in (-1, 0, 1)]:
            if position in buffered:
                neighbour, classes = buffered[position]
                corner = (_get_first_tile(neighbour) - _get_first_tile(block)) * TILE_PX + margin
                _paste_classes(canvas, classes, *corner)
        return block, canvas

    for block, classes in stream:
        row, column = (_get_first_tile(block) // BLOCK_TILES).tolist()
        while pending and pending[0][0] < row - 1:
            yield pad_block(*pending.pop(0))
        buffered = {position: entry for position, entry in buffered.items() if position[0] >= row - 2}
        buffered[row, column] = block, classes
        pending.append((row, column))
    for position in pending:
        yield pad_block(*position)


def _get_first_tile(block: Block) -> IntArray:
    return np.array([span.start for span in block.tiles])


def _paste_classes(canvas: PixelClasses, classes: PixelClasses, top: int, left: int) -> None:
    target = canvas[max(top, 0) :, max(left, 0) :]
    source = classes[max(-top, 0) :, max(-left, 0) :][: target.shape[0], : target.shape[1]]
    target[: source.shape[0], : source.shape[1]] = source


@numba.njit(cache=True, nogil=True)
def _remove_small_components(stain: PixelClasses, min_px: int) -> None:
    """Clear each 8-connected component of fewer than `min_px` pixels, by union-find over the runs of rows."""
    stride = stain.shape[1] // 8 * 8 + 8
    edges = _find_run_edges(stain, stride)
    starts, ends = edges[::2], edges[1::2]
    parents = np.arange(len(starts))
    areas = ends - starts
    first_above = 0
    for run in range(len(starts)):
        while ends[first_above] + stride < starts[run]:
            first_above += 1
        for above in range(first_above, run):
            if starts[above] + stride > ends[run]:
                break
            root = _find_root(parents, above)
            if root != run:
                parents[root] = run
                areas[run] += areas[root]
    for run in range(len(starts)):
        if areas[_find_root(parents, run)] < min_px:
            stain[starts[run] // stride, starts[run] % stride : ends[run] % stride] = 0


@numba.njit(cache=True, nogil=True)
def _find_run_edges(stain: PixelClasses, stride: int) -> IntArray:
    """Return the start and the end of each run of ones, as y * stride + x. `stride` is a multiple of 8."""
    padded = np.zeros((len(stain), stride), np.uint8)
    for y in range(len(stain)):
        for x in range(stain.shape[1]):
            padded[y, x] = stain[y, x]
    words, edges = padded.reshape(-1).view(np.uint64), np.empty(padded.size + 1, np.int32)
    edge_count, previous = np.int64(0), np.uint64(0)
    for index in range(len(words)):
        changes = words[index] ^ (words[index] << np.uint64(8) | previous)
        previous = words[index] >> np.uint64(56)
        if changes:
            for offset in range(8):
                edges[edge_count] = 8 * index + offset
                edge_count += np.int64(changes >> np.uint64(8 * offset) & np.uint64(1))
    return edges[:edge_count]


@numba.njit(cache=True, nogil=True)
def _find_root(parents: IntArray, index: int) -> int:
    while parents[index] != index:
        parents[index] = parents[parents[index]]
        index = parents[index]
    return index
