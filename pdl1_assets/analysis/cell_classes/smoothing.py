"""Gaussian sums over a slide's cells, in a time that does not depend on how many lie within the radius."""

import cv2
import numpy as np

from pdl1_assets.domain.arrays import FloatArray

_SIGMA_PX = 3


def sum_nearby_values(centres_um: FloatArray, values: FloatArray, sigma_um: float) -> FloatArray:
    """For each of (n, 2) centres, sum the (n, c) `values`, weighted by exp(-distance^2 / (2 * sigma_um^2)).

    Positions are rounded to a third of `sigma_um`.
    """
    columns, rows = (centres_um.clip(0) * (_SIGMA_PX / sigma_um)).astype(np.int64).T
    height, width = int(rows.max(initial=0)) + 1, int(columns.max(initial=0)) + 1
    pixels = rows * width + columns
    kernel = np.exp(-np.square(np.arange(-3 * _SIGMA_PX, 3 * _SIGMA_PX + 1) / _SIGMA_PX) / 2)
    sums = np.empty(values.shape, np.float32)
    for index, column in enumerate(values.T):
        grid = np.bincount(pixels, column, height * width).astype(np.float32).reshape(height, width)
        smooth = cv2.sepFilter2D(grid, -1, kernel, kernel, borderType=cv2.BORDER_CONSTANT)
        sums[:, index] = smooth.ravel()[pixels]
    return sums
