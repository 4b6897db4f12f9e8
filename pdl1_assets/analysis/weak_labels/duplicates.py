"""Detect converted duplicates of a scan. Byte-identical files are already merged at ingestion."""

import numpy as np

from pdl1_assets.analysis.weak_labels.tiles import MaskedTiles
from pdl1_assets.domain.arrays import FloatArray

TILES_COMPARED = 5
MIN_CORRELATION = 0.95
MIN_OVERLAP = 0.9
MAX_COLOUR_SHIFT = 2
"""In CIEDE2000 units. It is only a prefilter that avoids reading tiles for most pairs."""


def is_same_content(
    first: MaskedTiles, first_histogram: FloatArray, second: MaskedTiles, second_histogram: FloatArray
) -> bool:
    """Return whether the slides have the same pixels, allowing for recompression."""
    if np.allclose(first_histogram, second_histogram, rtol=1e-6, atol=0):
        return True
    shift = np.abs(np.cumsum(first_histogram - second_histogram)).sum() / 100
    if first.image.shape != second.image.shape or shift > MAX_COLOUR_SHIFT:
        return False
    overlap = first.mask & second.mask
    if overlap.sum() < MIN_OVERLAP * (first.mask | second.mask).sum():
        return False
    for index in np.linspace(0, overlap.sum() - 1, TILES_COMPARED + 2)[1:-1].astype(int):
        grey = [
            MaskedTiles(slide.image, overlap).read_tile(index).mean(axis=2).ravel()
            for slide in (first, second)
        ]
        if not (np.ptp(grey, axis=1).all() and np.corrcoef(grey)[0, 1] >= MIN_CORRELATION):
            return False
    return True
