"""Count the cells around each cell, on a grid."""

import cv2
import numpy as np

from pdl1_assets.domain.arrays import BoolArray, FloatArray


def compute_neighbour_fractions(
    x_um: FloatArray, y_um: FloatArray, marks: BoolArray | FloatArray, window_um: float
) -> FloatArray:
    """Return the (n,) mean of `marks` over the other cells in a square of about `window_um`, or 0."""
    rows, columns = ((np.maximum(um, 0) * (3 / window_um)).astype(np.intp) for um in (y_um, x_um))
    height, width = rows.max(initial=0) + 1, columns.max(initial=0) + 1
    flat_indices = rows * width + columns

    def count_nearby(weights: BoolArray | FloatArray | None) -> FloatArray:
        counts = np.bincount(flat_indices, weights, height * width).astype(np.float32).reshape(height, width)
        sums = cv2.boxFilter(counts, -1, (3, 3), normalize=False, borderType=cv2.BORDER_CONSTANT)
        return np.asarray(sums.ravel()[flat_indices], np.float32)

    return (count_nearby(marks) - marks) / np.maximum(count_nearby(None) - 1, 1)
