"""Estimate a slide's stain vectors and counterstain strength from a sample of its tiles.

Hue is measured as chromaticity, which does not depend on the amount of stain. With r, g and b the fractions
of a pixel's optical density in each channel, blueness is r - b and pinkness is g - (r + b) / 2.
"""

from collections.abc import Sequence
from dataclasses import replace

import cv2
import numpy as np

from pdl1_assets.analysis.tissue.glass import is_unscanned
from pdl1_assets.analysis.tissue.sampling import sample_tiles
from pdl1_assets.analysis.tissue.stains import compute_channel_densities, compute_unmixing_matrix
from pdl1_assets.domain.arrays import Color, FloatArray, LazyImage, RgbArray
from pdl1_assets.domain.tissue import DAB, HAEMATOXYLIN, StainModel, Tissue

# The lower and the upper bound of (blueness, pinkness).
HAEMATOXYLIN_BOUNDS = ((0.15, -0.13), (0.45, 0.15))
DAB_BOUNDS = ((-0.36, -0.06), (-0.24, 0.04))

MIN_HUE_DENSITY = 0.06
"""A pixel whose channel densities sum to less has only the hue of noise."""
MAX_HUE_DENSITY = 1.2
"""A channel with a higher density is clipped by stray light."""
_MIN_DAB_DENSITY, _MAX_DAB_BLUENESS = 0.3, -0.15
_MIN_PIXEL_COUNT = 30
_PUREST_FRACTION = 0.2


def estimate_stain_model(image: LazyImage, tissue: Tissue) -> StainModel:
    """image is [y, x, 3] at TILE_STORE_MPP, and tissue.mask has one value for each of its tiles."""
    return fit_stain_model(sample_tiles(image, tissue.mask), tissue.glass)


def fit_stain_model(tiles: Sequence[RgbArray], glass: Color) -> StainModel:
    """tiles are [y, x, 3] images of tissue. A stain that they lack keeps its reference vector."""
    density = sample_densities(tiles, glass)
    colored = select_colored_pixels(density)
    blueness, total = compute_chromaticity(colored)[0], colored.sum(axis=0)
    blue = colored[:, blueness > 0]
    if blue.size:
        blue = blue[:, blue.sum(axis=0) >= np.median(blue.sum(axis=0))]
    brown = colored[:, (blueness < _MAX_DAB_BLUENESS) & (total > _MIN_DAB_DENSITY)]
    model = StainModel(
        glass,
        _fit_vector(blue, 1, HAEMATOXYLIN_BOUNDS) or HAEMATOXYLIN,
        _fit_vector(brown, -1, DAB_BOUNDS) or DAB,
    )
    haematoxylin, dab = compute_unmixing_matrix(model) @ density
    # Saturated DAB and carbon are neutral, and separate into equal amounts of both stains.
    counterstained = haematoxylin[haematoxylin > 2 * dab]
    if len(counterstained) < _MIN_PIXEL_COUNT:
        return model
    return replace(model, counterstain=max(float(np.percentile(counterstained, 98)), 0.0))


def sample_densities(tiles: Sequence[RgbArray], glass: Color) -> FloatArray:
    """The [3, pixel] channel densities of the scanned pixels, averaged over 2 x 2 to reduce chroma noise."""
    rows = [np.asarray(cv2.blur(tile, (2, 2)), np.uint8)[1::2, 1::2].reshape(-1, 3) for tile in tiles]
    rgb = np.concatenate([np.zeros((1, 3), np.uint8), *rows])
    return compute_channel_densities(rgb[~is_unscanned(rgb[None])[0]], glass)


def select_colored_pixels(density: FloatArray) -> FloatArray:
    """The columns of a [3, pixel] array whose hue is reliable."""
    return density[:, (density.sum(axis=0) > MIN_HUE_DENSITY) & (density.max(axis=0) < MAX_HUE_DENSITY)]


def compute_chromaticity(density: FloatArray) -> FloatArray:
    """Blueness and pinkness, indexed [2, ...], of [3, ...] channel densities with a positive sum."""
    red, green, blue = density / density.sum(axis=0)
    return np.stack([red - blue, green - (red + blue) / 2])


def _fit_vector(
    density: FloatArray, blueness_sign: int, bounds: tuple[tuple[float, float], tuple[float, float]]
) -> Color | None:
    """The unit vector of the purest of [3, pixel] densities, clipped to bounds; None for too few pixels."""
    if density.shape[1] < _MIN_PIXEL_COUNT:
        return None
    purity = blueness_sign * compute_chromaticity(density)[0]
    purest = density[:, purity >= np.quantile(purity, 1 - _PUREST_FRACTION)]
    blueness, pinkness = np.clip(compute_chromaticity(purest.mean(axis=1)), *bounds)
    vector = np.array([1 - pinkness + 1.5 * blueness, 1 + 2 * pinkness, 1 - pinkness - 1.5 * blueness])
    red, green, blue = (vector / np.linalg.norm(vector)).tolist()
    return red, green, blue
