"""Compute the per-tile tissue mask of a slide."""

from collections.abc import Sequence

import cv2
import numpy as np

from pdl1_assets.analysis.blocks import Window, list_windows, map_blocks
from pdl1_assets.analysis.tissue import grid
from pdl1_assets.analysis.tissue.artefacts import find_artefacts, has_ink_color
from pdl1_assets.analysis.tissue.glass import find_glass, is_covered
from pdl1_assets.analysis.tissue.morphology import apply_with_zero_padding, close_mask, dilate_mask, open_mask
from pdl1_assets.analysis.tissue.patch_statistics import (
    OVERVIEW_BLOCK_PX,
    PATCH_PX,
    PATCHES_PER_TILE,
    PatchStatistics,
    compute_patch_statistics,
    get_patch_window,
)
from pdl1_assets.analysis.tissue.published import compute_published_roi
from pdl1_assets.analysis.tissue.stains import compute_channel_densities
from pdl1_assets.domain.arrays import BoolArray, Color, FloatArray, LazyImage
from pdl1_assets.domain.tissue import SlidePixels, Tissue, TissueConfig

_GRAIN_RANGE = (0.004, 0.014)
_GRAIN_PER_DENSITY = 0.4
_MIN_GRAIN_TO_SLOPE = 0.3
_GREY_SPREAD = 0.25
_GREY_NOISE = 0.006
_MIN_MOTTLE = 0.05
_HARD_EDGE_SLOPE = 0.05
_SMALL_FIELD_PATCHES = 8


def find_tissue(pixels: SlidePixels, config: TissueConfig) -> Tissue:
    statistics = compute_patch_statistics(pixels.overview)
    glass = find_glass(statistics)
    if config.method == "published":
        return Tissue(*compute_published_roi(pixels.tiles, config.f_roi), glass)

    cover, ink_fraction = _measure_cover_and_ink(pixels.overview, statistics, glass, config)
    density = compute_channel_densities(statistics.mean, glass)
    has_texture = _is_textured(statistics, density)
    marked = find_artefacts(statistics, ink_fraction, has_texture, glass)
    cellular = _find_cellular_patches((cover > 0) & ~marked, has_texture, statistics.slope, density)

    shape = grid.get_grid_shape(pixels.tiles.shape)
    artefact = _average_per_tile(marked, shape) > 0
    tile_cover = _average_per_tile(cover * cellular, shape)
    covered = (tile_cover >= config.min_cover) & ~artefact
    pale_stroma = close_mask(covered, 1) & (tile_cover >= config.min_cover / 3) & ~artefact
    return Tissue(covered | pale_stroma, artefact, glass)


def compute_area_mm2(mask: BoolArray, image_shape: Sequence[int]) -> float:
    """Return the area of the tiles in `mask`. `image_shape` is the shape of SlidePixels.tiles."""
    return float(grid.compute_tile_areas_um2(image_shape)[mask].sum() / grid.UM2_PER_MM2)


def _measure_cover_and_ink(
    overview: LazyImage, statistics: PatchStatistics, glass: Color, config: TissueConfig
) -> tuple[FloatArray, FloatArray]:
    """Return, per patch, the fraction that is darker than glass and the fraction with an ink colour."""
    cover, ink_fraction = np.zeros((2, *statistics.grain.shape), np.float32)
    is_candidate = is_covered(statistics.mean, glass, config.min_density / 4)

    def measure_window(window: Window) -> None:
        rgb, patches = overview[window], get_patch_window(window)
        smoothed = np.asarray(cv2.GaussianBlur(rgb, (3, 3), 0), np.uint8)
        cover[patches] = grid.average_grid_squares(is_covered(smoothed, glass, config.min_density), PATCH_PX)
        ink_fraction[patches] = grid.average_grid_squares(has_ink_color(rgb[::2, ::2], glass), PATCH_PX // 2)

    blocks = list_windows(overview.shape, OVERVIEW_BLOCK_PX)
    list(
        map_blocks(
            measure_window, [window for window in blocks if is_candidate[get_patch_window(window)].any()]
        )
    )
    return cover, ink_fraction


def _is_textured(statistics: PatchStatistics, density: FloatArray) -> BoolArray:
    """Return the patches with isotropic texture that is strong enough for their `density`."""
    min_grain = np.clip(_GRAIN_PER_DENSITY * density.mean(axis=0), *_GRAIN_RANGE)
    has_texture: BoolArray = statistics.grain > np.maximum(min_grain, _MIN_GRAIN_TO_SLOPE * statistics.slope)
    return has_texture


def _find_cellular_patches(
    candidate: BoolArray, has_texture: BoolArray, slope: FloatArray, density: FloatArray
) -> BoolArray:
    """Reject bubbles and tinted glass, which lack texture, and dust and edges, which are grey and narrow."""
    red, green, blue = density
    densest = density.max(axis=0)
    grey_spread = np.maximum(_GREY_SPREAD * densest, _GREY_NOISE)
    coloured = densest - density.min(axis=0) > grey_spread
    counterstained = (red - blue > 1.5 * grey_spread) & (green > blue)
    grey_line = ~coloured & ~has_texture & (slope > _HARD_EDGE_SLOPE)
    candidate = candidate & ~grey_line
    textured = _apply_majority_filter(candidate & has_texture)
    # Strongly defocused tissue has no texture either, but the focus check needs it in the mask.
    smooth_tissue = candidate & (counterstained | _is_mottled(density.mean(axis=0)))
    broad = apply_with_zero_padding(open_mask, textured | _apply_majority_filter(smooth_tissue), 2)
    # Mixed brown and blue average to grey, and a small field cannot contain a broad region.
    is_small_field = max(candidate.shape) <= _SMALL_FIELD_PATCHES
    cells = candidate & has_texture if is_small_field else textured & coloured
    is_cellular: BoolArray = dilate_mask(close_mask(broad | cells, 2), 1) & ~grey_line
    return is_cellular


def _is_mottled(density: FloatArray) -> BoolArray:
    """Return the patches that differ from their local median, which preserves edges and gradients."""
    unevenness = cv2.blur(np.abs(density - cv2.medianBlur(density, 3)), (3, 3))
    mottled: BoolArray = unevenness > np.maximum(_MIN_MOTTLE * density, _GREY_NOISE / 5)
    return mottled


def _apply_majority_filter(marked: BoolArray) -> BoolArray:
    return cv2.blur(marked.astype(np.float32), (3, 3)) > 0.5


def _average_per_tile(per_patch: BoolArray | FloatArray, shape: tuple[int, int]) -> FloatArray:
    """The overview's size is rounded, so the result is cropped or padded to `shape`."""
    means = grid.average_grid_squares(per_patch, PATCHES_PER_TILE)[: shape[0], : shape[1]]
    return np.pad(means, [(0, shape[0] - means.shape[0]), (0, shape[1] - means.shape[1])], mode="edge")
