"""Estimate the colour of a slide's glass, and find the pixels that differ from it."""

import cv2
import numpy as np

from pdl1_assets.analysis.tissue.morphology import dilate_mask
from pdl1_assets.analysis.tissue.patch_statistics import PatchStatistics
from pdl1_assets.domain.arrays import BoolArray, Color, IntArray, RgbArray

UNSCANNED_LEVEL = 16
_PADDING_LEVEL = 250
_FLAT_SLOPE = 0.004


def find_glass(statistics: PatchStatistics) -> Color:
    """Return the median RGB of the flat, bright patches, or of the brightest pixels if those are too few."""
    flat = statistics.slope < _FLAT_SLOPE
    scanned = ~is_unscanned(statistics.brightest) & ~_find_white_padding(statistics, flat)
    if not scanned.any():
        return 255.0, 255.0, 255.0
    brightest = statistics.brightest[scanned]
    peak = np.percentile(_compute_brightness(brightest), 90)
    clear = statistics.mean[scanned & flat & (_compute_brightness(statistics.mean) >= 0.95 * peak)]
    if len(clear) >= np.clip(0.005 * len(brightest), 2, 50):
        # Smooth stroma and air bubbles are flat too, but darker than the glass beside them.
        samples = clear[_compute_brightness(clear) >= 0.98 * np.percentile(_compute_brightness(clear), 90)]
    else:
        samples = brightest[_compute_brightness(brightest) >= peak]
    red, green, blue = np.median(samples, axis=0).tolist()
    return red, green, blue


def is_unscanned(rgb: RgbArray) -> BoolArray:
    return _is_in_range(rgb, (0, 0, 0), (UNSCANNED_LEVEL,) * 3)


def is_covered(rgb: RgbArray, glass: Color, min_density: float) -> BoolArray:
    """Return a [y, x] mask of the scanned pixels whose optical density exceeds `min_density` in a channel."""
    red, green, blue = np.ceil(np.multiply(glass, 10**-min_density)).tolist()
    return ~_is_in_range(rgb, (red, green, blue), (255, 255, 255)) & ~is_unscanned(rgb)


def _is_in_range(rgb: RgbArray, low: Color, high: Color) -> BoolArray:
    return cv2.inRange(rgb, np.array(low, float), np.array(high, float)).astype(bool)


def _compute_brightness(rgb: RgbArray) -> IntArray:
    return rgb[..., 0].astype(np.uint16) + rgb[..., 1] + rgb[..., 2]


def _find_white_padding(statistics: PatchStatistics, flat: BoolArray) -> BoolArray:
    """Return the patches of white scanner padding, which borders on flat glass and not on tissue."""
    white = flat & _is_in_range(statistics.mean, (_PADDING_LEVEL,) * 3, (255, 255, 255))
    padding = dilate_mask(white, 1)
    border = dilate_mask(padding, 1) & ~padding & ~is_unscanned(statistics.brightest)
    is_glass = flat & (_compute_brightness(statistics.mean) > 3 * 200)
    return padding if border.any() and is_glass[border].mean() > 0.4 else np.zeros_like(white)
