"""The histogram of colour distances from brown (Cignoni et al., arXiv 2404.10175, section 4.2)."""

from functools import cache

import cv2
import numpy as np

from pdl1_assets.analysis.blocks import map_blocks
from pdl1_assets.analysis.tissue.color_distance import DistanceTable
from pdl1_assets.analysis.tissue.grid import Block, list_mask_blocks
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray, LazyImage

BASE_BROWN = (117.3, 88.9, 67.3)
BINS = 100
NEAR_BROWN_BINS = 17
TISSUE_BINS = 40
"""Higher bins hold glass, which depends on the scanner and not on the stain."""
_LOG_OFFSET = 8
_MIN_PERCENT = 1e-4


def compute_color_histogram(tiles: LazyImage, roi: BoolArray) -> FloatArray:
    """The percentage of ROI pixels at each whole CIEDE2000 distance from brown; NaN for an empty ROI."""
    table = _get_brown_distance_table()

    def count_distances(block: Block) -> IntArray:
        distances = table.get_distances(tiles[block.get_pixel_window(tiles.shape)])
        inside = None if roi[block.tiles].all() else block.upsample_mask(roi, distances.shape).view(np.uint8)
        return cv2.calcHist([distances], [0], inside, [BINS], [0, BINS]).ravel().astype(np.int64)

    counts = sum(map_blocks(count_distances, list_mask_blocks(roi)), np.zeros(BINS))
    return 100 * counts / counts.sum() if counts.any() else np.full(BINS, np.nan)


def log_normalize(percent: FloatArray) -> FloatArray:
    """log10(percent) + 8, and 0 for an empty bin."""
    empty = percent == 0
    return np.where(empty, 0, np.log10(np.where(empty, 1, percent)) + _LOG_OFFSET)


def compute_log_cumulative(percent: FloatArray) -> FloatArray:
    """For each distance from brown, log10 of the percentage of pixels that lie within it."""
    return np.asarray(np.log10(np.cumsum(percent[..., :TISSUE_BINS], axis=-1) + _MIN_PERCENT))


@cache
def _get_brown_distance_table() -> DistanceTable:
    return DistanceTable(BASE_BROWN, np.uint8)
