"""Combine local evidence into the masks of non-specific and of doubtful stain."""

import cv2
import numpy as np

from pdl1_assets.analysis.artefacts.evidence import CONTEXT_PX, SQUARE_PX, Evidence, Flags, compute_evidence
from pdl1_assets.analysis.blocks import Window, list_windows, map_blocks, scale_window
from pdl1_assets.analysis.tissue.grid import TILE_PX, Block, list_mask_blocks, sum_grid_squares
from pdl1_assets.analysis.tissue.morphology import close_mask, dilate_mask, dilate_within_mask
from pdl1_assets.analysis.tissue.stains import BROWN, classify_pixels
from pdl1_assets.domain.arrays import BoolArray, LazyImage
from pdl1_assets.domain.artefacts import ArtefactConfig, ArtefactMask
from pdl1_assets.domain.tissue import OVERVIEW_MPP, TILE_UM, DabConfig, SlidePixels, StainModel

SQUARES_PER_TILE = TILE_PX // SQUARE_PX

_VOTE_WINDOW_SQUARES = 17
_MIN_REGION_SQUARES = 40
_MIN_EXCLUDED_VOTE, _MIN_DOUBTFUL_VOTE = 0.8, 0.65
_FRINGE_SQUARES = 8
_MAX_EXCLUDED_FRACTION = 0.5
_BLOCK_SQUARES, _CONTEXT_SQUARES = 1024, 48


def detect_artefacts(
    pixels: SlidePixels, tissue: BoolArray, model: StainModel, config: ArtefactConfig
) -> ArtefactMask:
    """`tissue` has one value per tile. Only its stained tiles are read at full resolution."""
    flags = np.zeros(np.multiply(tissue.shape, SQUARES_PER_TILE), np.uint8)
    excluded, doubtful, obscured = np.zeros((3, *flags.shape), bool)
    if not config.detect:
        return ArtefactMask(excluded, doubtful, obscured)

    def measure_block(block: Block) -> None:
        window = scale_window(block.tiles, SQUARES_PER_TILE)
        is_stained = _expand_tiles(stained_tiles[block.tiles])
        flags[window] = _read_evidence(pixels.tiles, block, model) * is_stained

    def classify_block(window: Window) -> None:
        outer, inner = _pad_window(window, _CONTEXT_SQUARES)
        if flags[outer].any():
            masks = _classify_regions(flags[outer])
            excluded[window], doubtful[window], obscured[window] = (mask[inner] for mask in masks)

    stained_tiles = _find_stained_tiles(pixels.overview, tissue, model)
    list(map_blocks(measure_block, list_mask_blocks(stained_tiles)))
    list(map_blocks(classify_block, list_windows(flags.shape, _BLOCK_SQUARES)))
    in_tissue = _expand_tiles(tissue)
    excluded &= in_tissue
    doubtful &= in_tissue
    if np.count_nonzero(excluded) > _MAX_EXCLUDED_FRACTION * np.count_nonzero(in_tissue):
        # The rest of the section would not represent it, and poor focus makes specific stain uniform too.
        return ArtefactMask(np.zeros_like(excluded), excluded | doubtful, np.zeros_like(excluded))
    return ArtefactMask(excluded, doubtful, obscured & excluded)


def _find_stained_tiles(overview: LazyImage, tissue: BoolArray, model: StainModel) -> BoolArray:
    """Return the tiles of `tissue` in which the overview has a brown pixel."""
    side = round(TILE_UM / OVERVIEW_MPP)
    stained = np.zeros_like(tissue)

    def search_block(block: Block) -> None:
        rgb = overview[scale_window(block.tiles, side)]
        if rgb.size:
            counts = sum_grid_squares(classify_pixels(rgb, model, DabConfig()) == BROWN, side)
            stained[block.tiles][: counts.shape[0], : counts.shape[1]] = counts > 0

    list(map_blocks(search_block, list_mask_blocks(tissue, 64)))
    return stained & tissue


def _read_evidence(image: LazyImage, block: Block, model: StainModel) -> Flags:
    window = scale_window(block.tiles, TILE_PX)
    outer, inner = _pad_window(window, CONTEXT_PX)
    rgb = image[outer]
    # Beyond the image's edge is glass, which completes the last tiles.
    bottom, right = (span.stop - span.start - size for span, size in zip(outer, rgb.shape, strict=False))
    padded = cv2.copyMakeBorder(rgb, 0, bottom, 0, right, cv2.BORDER_CONSTANT, value=model.glass)
    return compute_evidence(np.asarray(padded, np.uint8), model)[scale_window(inner, 1 / SQUARE_PX)]


def _classify_regions(flags: Flags) -> tuple[BoolArray, BoolArray, BoolArray]:
    """Return the excluded, the doubtful and the obscured squares.

    A sheet of stained cells has uniform patches too, so the dense squares around a square vote on it.
    """
    has = {bit: (flags & bit.value) > 0 for bit in Evidence}
    dense_count = _count_neighbors(has[Evidence.DENSE])

    def select_regions(candidates: BoolArray, min_vote: float) -> BoolArray:
        is_accepted = _count_neighbors(candidates) >= np.maximum(min_vote * dense_count, _MIN_REGION_SQUARES)
        fringe = (has[Evidence.FRINGE] & ~has[Evidence.PEAK]) | candidates
        return close_mask(
            dilate_mask(dilate_within_mask(candidates & is_accepted, fringe, _FRINGE_SQUARES), 1), 2
        )

    uniform = select_regions(has[Evidence.UNIFORM], _MIN_EXCLUDED_VOTE)
    suspect = select_regions(has[Evidence.UNIFORM] | has[Evidence.SUSPECT], _MIN_DOUBTFUL_VOTE)
    # The windows of suspect squares reach a little beyond a uniform region.
    suspect &= ~dilate_mask(uniform, 2)
    marks = dilate_mask(has[Evidence.MARK], 1)
    excluded = uniform | marks
    return (
        excluded,
        (suspect | dilate_mask(has[Evidence.PIGMENT], 1)) & ~excluded,
        has[Evidence.PEAK] & uniform & ~marks,
    )


def _count_neighbors(mask: BoolArray) -> np.ndarray:
    size = (_VOTE_WINDOW_SQUARES, _VOTE_WINDOW_SQUARES)
    return cv2.boxFilter(mask.view(np.uint8), cv2.CV_16U, size, normalize=False)


def _expand_tiles(tiles: BoolArray) -> BoolArray:
    return tiles.repeat(SQUARES_PER_TILE, axis=0).repeat(SQUARES_PER_TILE, axis=1)


def _pad_window(window: Window, margin: int) -> tuple[Window, Window]:
    """Return `window` with a margin that stops at index 0, and the position of `window` within that."""
    rows, columns = (slice(max(span.start - margin, 0), span.stop + margin) for span in window)
    inner_rows, inner_columns = (
        slice(span.start - outer.start, span.stop - outer.start)
        for span, outer in zip(window, (rows, columns), strict=True)
    )
    return (rows, columns), (inner_rows, inner_columns)
