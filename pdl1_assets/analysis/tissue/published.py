"""The ROI rule as published (Cignoni et al., arXiv 2404.10175, section 4.1)."""

import math

import numpy as np

from pdl1_assets.analysis.blocks import map_blocks
from pdl1_assets.analysis.tissue import grid
from pdl1_assets.analysis.tissue.color_distance import DistanceTable
from pdl1_assets.analysis.tissue.glass import UNSCANNED_LEVEL
from pdl1_assets.analysis.tissue.morphology import close_mask, open_mask
from pdl1_assets.domain.arrays import BoolArray, FloatArray, LazyImage

WHITE = (238.0, 238.0, 238.0)
WHITE_DISTANCE = 5
OUTLIER_DEVIATIONS = 3
ARTEFACT_FRACTION = 0.8


def compute_published_roi(tiles: LazyImage, f_roi: float) -> tuple[BoolArray, BoolArray]:
    """Return the per-tile ROI and artefact masks. Unscanned tiles are treated as WHITE."""
    table = DistanceTable(WHITE, np.float64)
    shape = grid.get_grid_shape(tiles.shape)
    blocks = grid.list_mask_blocks(np.ones(shape, bool))
    scanned = np.zeros(shape, bool)

    def compute_distances(block: grid.Block) -> FloatArray:
        rgb = tiles[block.get_pixel_window(tiles.shape)]
        is_scanned = (
            (rgb[..., 0] > UNSCANNED_LEVEL)
            | (rgb[..., 1] > UNSCANNED_LEVEL)
            | (rgb[..., 2] > UNSCANNED_LEVEL)
        )
        scanned[block.tiles] = grid.sum_grid_squares(is_scanned) > 0
        distances: FloatArray = table.get_distances(rgb) * block.upsample_mask(scanned, rgb.shape)
        return distances

    def compute_moments(block: grid.Block) -> FloatArray:
        distances = compute_distances(block)
        return np.array([distances.sum(), np.square(distances).sum()])

    mean, mean_square = np.sum(list(map_blocks(compute_moments, blocks)), axis=0) / math.prod(tiles.shape[:2])
    # The floor keeps rounding from making every pixel of a uniform image an outlier.
    max_deviation = OUTLIER_DEVIATIONS * np.sqrt(max(mean_square - mean**2, 1e-12))

    def compute_fractions(block: grid.Block) -> tuple[FloatArray, FloatArray]:
        distances = compute_distances(block)
        return grid.average_grid_squares(distances < WHITE_DISTANCE), grid.average_grid_squares(
            np.abs(distances - mean) > max_deviation
        )

    coloured, artefact = np.zeros(shape, bool), np.zeros(shape, bool)
    for block, (white, outliers) in zip(blocks, map_blocks(compute_fractions, blocks), strict=True):
        coloured[block.tiles] = white < f_roi
        artefact[block.tiles] = outliers > ARTEFACT_FRACTION
    roi = open_mask(close_mask(coloured & ~artefact, 1), 1)
    return roi, artefact & scanned & ~roi
