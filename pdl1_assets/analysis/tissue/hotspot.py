"""Find the most densely stained part of a region."""

import cv2
import numpy as np

from pdl1_assets.domain.arrays import FloatArray, IntArray


def compute_hotspot_fraction(stained: FloatArray, tissue: FloatArray, area: float) -> float:
    """Return the highest stained fraction of any square that contains `area` of tissue.

    `stained` and `tissue` are per-tile areas in the unit of `area`. Each square grows until it contains
    `area`, so a thin core is evaluated on as much tissue as a resection.
    """
    overall = float(stained.sum() / tissue.sum())
    if tissue.sum() <= area:
        return overall
    ys, xs = np.nonzero(tissue)
    stained_integral, tissue_integral = (np.asarray(cv2.integral(a), np.float64) for a in (stained, tissue))

    def sum_square(integral: FloatArray, radius: IntArray) -> FloatArray:
        top, bottom = np.clip([ys - radius, ys + radius + 1], 0, tissue.shape[0])
        left, right = np.clip([xs - radius, xs + radius + 1], 0, tissue.shape[1])
        sums = integral[bottom, right] - integral[top, right] - integral[bottom, left] + integral[top, left]
        return np.where(radius < 0, 0, sums)

    low, high = np.full(len(ys), -1), np.full(len(ys), max(tissue.shape))
    while (high - low > 1).any():
        middle = (low + high) // 2
        has_area = sum_square(tissue_integral, middle) >= area
        low, high = np.where(has_area, low, middle), np.where(has_area, middle, high)

    inner_tissue, inner_stain = sum_square(tissue_integral, low), sum_square(stained_integral, low)
    ring_fraction = (area - inner_tissue) / (sum_square(tissue_integral, high) - inner_tissue)
    stain = inner_stain + ring_fraction * (sum_square(stained_integral, high) - inner_stain)
    return max(float(stain.max() / area), overall)
