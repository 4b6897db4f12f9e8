"""Average an image from TILE_STORE_MPP down to OVERVIEW_MPP."""

import cv2
import numba
import numpy as np

from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.tissue import OVERVIEW_MPP, TILE_STORE_MPP

OVERVIEW_DOWNSAMPLE = round(OVERVIEW_MPP / TILE_STORE_MPP)


def average_color_squares(rgb: RgbArray) -> RgbArray:
    """Return the mean of each 4 x 4 square of a [y, x, 3] image. Its edge pixels fill a partial square.

    The values are those of OpenCV's INTER_AREA, which takes nine times as long.
    """
    bottom, right = (-side % OVERVIEW_DOWNSAMPLE for side in rgb.shape[:2])
    if bottom or right:
        rgb = np.asarray(cv2.copyMakeBorder(rgb, 0, bottom, 0, right, cv2.BORDER_REPLICATE), np.uint8)
    means = np.empty((rgb.shape[0] // OVERVIEW_DOWNSAMPLE, rgb.shape[1] // OVERVIEW_DOWNSAMPLE, 3), np.uint8)
    _fill_means(np.ascontiguousarray(rgb).reshape(len(rgb), -1), means.reshape(len(means), -1))
    return means


@numba.njit(cache=True, nogil=True)
def _fill_means(rows: RgbArray, means: RgbArray) -> None:
    length = rows.shape[1]
    sums, sliding_means = np.empty(length, np.uint16), np.empty(length, np.uint8)
    for y in range(len(means)):
        first, second, third, fourth, target = (
            rows[4 * y],
            rows[4 * y + 1],
            rows[4 * y + 2],
            rows[4 * y + 3],
            means[y],
        )
        for i in range(length):
            sums[i] = np.uint16(first[i]) + second[i] + third[i] + fourth[i]
        # A mean at every pixel is vectorised, and so takes less time than one at every fourth.
        for i in range(length - 9):
            total = np.uint16(sums[i] + sums[i + 3] + sums[i + 6] + sums[i + 9])
            sliding_means[i] = np.uint16(total + 7 + (total >> 4 & 1)) >> 4  # half to even
        for x in range(length // 12):
            for channel in range(3):
                target[3 * x + channel] = sliding_means[12 * x + channel]
