"""Measure the stain strength of a control."""

import math

import numpy as np

from pdl1_assets.analysis.blocks import map_blocks
from pdl1_assets.analysis.tissue.grid import Block, list_mask_blocks
from pdl1_assets.analysis.tissue.stains import compute_dab_density, compute_dab_mask
from pdl1_assets.domain.arrays import BoolArray, Color, IntArray, LazyImage
from pdl1_assets.domain.controls import ControlReading
from pdl1_assets.domain.tissue import DabConfig

STRONGEST_FRACTION = 0.01
BINS, MAX_DENSITY = 1000, 4.0


def measure_control_stain(tiles: LazyImage, roi: BoolArray, glass: Color, dab: DabConfig) -> ControlReading:
    """Return the mean DAB optical density of the darkest STRONGEST_FRACTION of `roi`, and the stained area.

    A mean over stained pixels would hardly fall with weaker stain, since the faintest pixels leave it.
    """

    def count_densities(block: Block) -> IntArray:
        rgb = tiles[block.get_pixel_window(tiles.shape)]
        inside = block.upsample_mask(roi, rgb.shape)
        stained = compute_dab_density(rgb[inside & compute_dab_mask(rgb, glass, dab)][None], glass).ravel()
        bins = np.clip(stained * BINS / MAX_DENSITY, 1, BINS - 1).astype(np.intp)
        counts = np.bincount(bins, minlength=BINS)
        counts[0] = inside.sum() - len(stained)
        return counts

    counts = sum(map_blocks(count_densities, list_mask_blocks(roi)), np.zeros(BINS, np.int64))
    if not counts.any():
        return ControlReading(math.nan, math.nan)
    strongest = np.diff(np.minimum(np.cumsum(counts[::-1]), STRONGEST_FRACTION * counts.sum()), prepend=0)[
        ::-1
    ]
    return ControlReading(
        strength=float(np.average(np.arange(BINS) * MAX_DENSITY / BINS, weights=strongest)),
        stained_percent=float(100 * counts[1:].sum() / counts.sum()),
    )
