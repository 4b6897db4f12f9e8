"""Apply an ICC transform through a table of all colours."""

import numba
import numpy as np
from PIL import Image, ImageCms

from pdl1_assets.domain.arrays import RgbArray

IS_KNOWN = 1 << 24
BLOCK_PIXELS = 1 << 17


def transform_colors(transform: ImageCms.ImageCmsTransform, colors: np.ndarray) -> np.ndarray:
    return np.asarray(transform.apply(Image.fromarray(colors[None]))).reshape(-1, 3)


class TabulatedTransform:
    """Little CMS's exact values, from a table of all 2^24 colours that is filled as they occur.

    Threads may fill the same entry, with the same value. Black means unscanned: it stays black, and no other
    colour becomes black.
    """

    def __init__(self, transform: ImageCms.ImageCmsTransform) -> None:
        self._transform = transform
        self._table = np.zeros(1 << 24, np.uint32)
        self._table[0] = IS_KNOWN

    def __call__(self, rgb: RgbArray) -> RgbArray:
        source = np.ascontiguousarray(rgb).reshape(-1, 3)
        target = np.empty_like(source)
        # In blocks, so that a new colour is converted once, and not for each of its pixels in a large region.
        for start in range(0, len(source), BLOCK_PIXELS):
            self._convert_block(source[start : start + BLOCK_PIXELS], target[start : start + BLOCK_PIXELS])
        return target.reshape(rgb.shape)

    def _convert_block(self, source: RgbArray, target: RgbArray) -> None:
        unknown = np.empty(len(source), np.int64)
        unknown = unknown[: _look_up_colors(self._table, source.ravel(), target.ravel(), unknown)]
        if len(unknown):
            colors = source[unknown]
            converted = np.maximum(transform_colors(self._transform, colors), 1)
            target[unknown] = converted
            self._table[_pack_colors(colors)] = _pack_colors(converted) | IS_KNOWN


def _pack_colors(colors: np.ndarray) -> np.ndarray:
    red, green, blue = colors.T.astype(np.uint32)
    return np.asarray(red << 16 | green << 8 | blue)


@numba.njit(cache=True, nogil=True)
def _look_up_colors(table: np.ndarray, source: np.ndarray, target: np.ndarray, unknown: np.ndarray) -> int:
    """Fill flat RGB `target`. List in `unknown` the pixels that `table` lacks, and return their count."""
    unknown_count = 0
    for index in range(len(source) // 3):
        # With unsigned indices, numba omits the wraparound check for negative indices.
        red, green, blue = np.uint64(3 * index), np.uint64(3 * index + 1), np.uint64(3 * index + 2)
        entry = table[np.uint32(source[red]) << 16 | np.uint32(source[green]) << 8 | np.uint32(source[blue])]
        if entry == 0:
            unknown[unknown_count] = index
            unknown_count += 1
        target[red], target[green], target[blue] = entry >> 16 & 255, entry >> 8 & 255, entry & 255
    return unknown_count
