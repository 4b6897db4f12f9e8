"""The range of the IC estimate under plausible changes of gamma, stain threshold and counterstain."""

import math
from dataclasses import replace

import cv2
import numpy as np

from pdl1_assets.analysis.blocks import map_blocks, scale_window
from pdl1_assets.analysis.tissue.grid import TILE_PX, Block, sum_grid_squares
from pdl1_assets.analysis.tissue.immune_cells import (
    COLOUR_CELL_PX,
    classify_stable_pixels,
    compute_counted_stain,
)
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
from pdl1_assets.analysis.tissue.stains import scale_counterstain
from pdl1_assets.domain.arrays import BoolArray, FloatArray, LazyImage, RgbArray
from pdl1_assets.domain.tissue import TILE_STORE_MPP, DabConfig, IcConfig, IcEstimate, StainModel

GAMMAS = (0.7, 1 / 0.7)
"""A gamma multiplies every optical density, which is equivalent to dividing every stain threshold."""
COUNTERSTAIN_FACTOR = 1 / 3
"""Counterstain hides DAB and never adds any, so only a weaker one is tried."""
_SITE_COUNT, _SITE_TILES = 96, 2


def compute_ic_interval(
    image: LazyImage,
    roi: RoiGeometry,
    estimate: IcEstimate,
    model: StainModel,
    dab: DabConfig,
    config: IcConfig,
) -> tuple[float, float]:
    """Return the interval in percent. `image` is the [y, x, 3] source of `estimate`, at TILE_STORE_MPP.

    Only the change from the estimate is measured, on a weighted sample of about _SITE_COUNT sites.
    """
    if not estimate.tissue_um2.any():
        return estimate.percent, estimate.percent
    weights = _sample_site_weights(estimate)
    rgb, in_roi, site_weights = _stack_sites(image, roi, weights, math.ceil(config.grow_um / TILE_STORE_MPP))

    def measure_variant(variant: tuple[RgbArray, StainModel]) -> float:
        stain = compute_counted_stain(classify_stable_pixels(*variant, dab) * in_roi, config) & in_roi
        pixel_counts = list(map(np.count_nonzero, stain.reshape(len(site_weights), -1)))
        return float(site_weights @ pixel_counts) * TILE_STORE_MPP**2

    areas = np.array(list(map_blocks(measure_variant, _create_variants(rgb, model))))
    # A ratio keeps the lower bound above 0, and a difference lets the upper bound rise from 0.
    low = estimate.percent * (areas.min() / areas[0] if areas[0] else 1)
    high = estimate.percent + 100 * (areas.max() - areas[0]) / estimate.tissue_um2.sum()
    return float(low), min(float(high), 100.0)


def _stack_sites(
    image: LazyImage, roi: RoiGeometry, weights: FloatArray, min_gap_px: int
) -> tuple[RgbArray, BoolArray, FloatArray]:
    """Return the sampled sites as one column of pixels, its ROI mask, and the (n,) weights of the sites."""
    side, positions = _SITE_TILES * TILE_PX, np.argwhere(weights)
    height = side + (min_gap_px // COLOUR_CELL_PX + 1) * COLOUR_CELL_PX
    rgb, in_roi = (
        np.empty((len(positions), height, side, 3), np.uint8),
        np.zeros((len(positions), height, side), bool),
    )

    def read_site(index: int) -> None:
        row, column = positions[index].tolist()
        tiles = scale_window(np.s_[row : row + 1, column : column + 1], _SITE_TILES)
        window = Block(tiles).get_pixel_window(image.shape)
        rows, columns = (site := image[window]).shape[:2]
        rgb[index] = cv2.copyMakeBorder(site, 0, height - rows, 0, side - columns, cv2.BORDER_REPLICATE)
        in_roi[index, :rows, :columns] = roi.rasterize_window(window)

    list(map_blocks(read_site, range(len(positions))))
    return rgb.reshape(-1, side, 3), in_roi.reshape(-1, side), weights[weights != 0]


def _create_variants(rgb: RgbArray, model: StainModel) -> list[tuple[RgbArray, StainModel]]:
    """The unaltered [y, x, 3] image first, then each altered image, with the model that applies to it."""
    variants = [(rgb, model), (scale_counterstain(rgb, model, COUNTERSTAIN_FACTOR), model)]
    for gamma in GAMMAS:
        table = np.rint(255 * np.linspace(0, 1, 256) ** gamma).astype(np.uint8)
        red, green, blue = (255 * (level / 255) ** gamma for level in model.glass)
        variants.append((np.asarray(cv2.LUT(rgb, table), np.uint8), replace(model, glass=(red, green, blue))))
    return variants


def _sample_site_weights(estimate: IcEstimate) -> FloatArray:
    """Per site, the inverse of its inclusion probability if it is in a systematic sample, else 0.

    Half of the sample follows the stain and half the tissue, where stain may lie under the threshold.
    """
    tissue = sum_grid_squares(estimate.tissue_um2, _SITE_TILES)
    stained = sum_grid_squares(estimate.tissue_um2 * estimate.stained_fraction, _SITE_TILES).clip(0)
    has_tissue = sum_grid_squares(estimate.tissue_um2 > 0, _SITE_TILES) > 0
    if has_tissue.sum() <= _SITE_COUNT:
        return has_tissue.astype(np.float64)
    size = has_tissue * (tissue / tissue.sum() + stained / max(stained.sum(), 1))
    probability = np.minimum(_SITE_COUNT * size / size.sum(), 1)
    is_sampled = np.diff(np.floor(np.cumsum(probability) + 0.5), prepend=0).reshape(size.shape) > 0
    weights: FloatArray = np.divide(1, probability, out=np.zeros(size.shape), where=is_sampled)
    return weights
