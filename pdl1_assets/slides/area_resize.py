"""OpenCV's INTER_AREA, with the same arithmetic, but twice as fast for small fractional factors."""

import cv2
import numba
import numpy as np

from pdl1_assets.domain.arrays import FloatArray, IntArray, RgbArray

MAX_FACTOR = 3
TAP_COUNT = MAX_FACTOR + 1
"""The most source pixels that one pixel overlaps along an axis."""
_MIN_OVERLAP_PX = 1e-3


def shrink_image(rgb: RgbArray, width: int, height: int) -> RgbArray:
    """Average a [y, x, 3] image down to `width` and `height`."""
    factors = rgb.shape[0] / height, rgb.shape[1] / width
    is_supported = 1 <= min(factors) <= max(factors) <= MAX_FACTOR and min(rgb.shape[:2]) >= TAP_COUNT
    if not is_supported or all(factor.is_integer() for factor in factors):
        return np.asarray(cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA), np.uint8)
    shrunk = np.empty((height, width, 3), np.uint8)
    _fill_averages(
        np.ascontiguousarray(rgb).reshape(len(rgb), -1),
        *_compute_taps(rgb.shape[1], width),
        *_compute_taps(rgb.shape[0], height),
        shrunk.reshape(height, -1),
    )
    return shrunk


def _compute_taps(source_length: int, length: int) -> tuple[IntArray, FloatArray]:
    """Return the (length,) first source pixels, and the (length, TAP_COUNT) weights from there on."""
    factor = 1 / (length / source_length)
    starts = np.arange(length)[:, None] * factor
    first = np.minimum(np.floor(starts), source_length - TAP_COUNT)
    edges = first + np.arange(TAP_COUNT)
    overlaps = np.minimum(starts + factor, edges + 1) - np.maximum(starts, edges)
    weights = np.where(overlaps > _MIN_OVERLAP_PX, overlaps / np.minimum(factor, source_length - starts), 0)
    return first.ravel().astype(np.uint32), weights.astype(np.float32)


@numba.njit(cache=True, nogil=True)
def _fill_averages(
    rows: RgbArray,
    lefts: IntArray,
    x_weights: FloatArray,
    tops: IntArray,
    y_weights: FloatArray,
    target: RgbArray,
) -> None:
    # The last TAP_COUNT source rows, each averaged along x.
    recent, source = np.empty((TAP_COUNT, target.shape[1]), np.float32), np.empty(rows.shape[1], np.float32)
    next_row = 0
    for y in range(len(target)):
        top = int(np.int64(tops[y]))
        while next_row < top + TAP_COUNT:
            row, averaged = rows[next_row], recent[next_row % TAP_COUNT]
            for i in range(len(row)):
                source[i] = row[i]
            for x in range(len(lefts)):
                left, weights = (
                    3 * int(np.int64(lefts[x])),
                    (x_weights[x, 0], x_weights[x, 1], x_weights[x, 2], x_weights[x, 3]),
                )
                for channel in range(3):
                    i = left + channel
                    averaged[3 * x + channel] = _sum_taps(
                        (source[i], source[i + 3], source[i + 6], source[i + 9]), weights
                    )
            next_row += 1
        first, second = recent[top % TAP_COUNT], recent[(top + 1) % TAP_COUNT]
        third, fourth = recent[(top + 2) % TAP_COUNT], recent[(top + 3) % TAP_COUNT]
        weights, target_row = (y_weights[y, 0], y_weights[y, 1], y_weights[y, 2], y_weights[y, 3]), target[y]
        for i in range(len(target_row)):
            target_row[i] = np.int32(np.rint(_sum_taps((first[i], second[i], third[i], fourth[i]), weights)))


@numba.njit(cache=True, nogil=True, inline="always")
def _sum_taps(values: tuple[float, ...], weights: tuple[float, ...]) -> float:
    return values[0] * weights[0] + values[1] * weights[1] + values[2] * weights[2] + values[3] * weights[3]
