"""CIEDE2000 distances from one colour (Sharma, Wu and Dalal, 2005), for sRGB under D65."""

import math
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from pdl1_assets.domain.arrays import Color, RgbArray

_BATCH_PX = 256


class DistanceTable:
    """A lazily filled table of the distance from `reference` to each 8-bit colour.

    An integer `dtype` rounds down. Threads may share a table: a race writes the same value twice.
    """

    def __init__(self, reference: Color, dtype: type[np.uint8 | np.float64]) -> None:
        self._reference = _convert_to_lab(*map(float, reference))
        self._distance_plus_one: NDArray[Any] = np.zeros(1 << 24, dtype)

    def get_distances(self, rgb: RgbArray) -> NDArray[Any]:
        distances = np.empty(rgb.shape[:-1], self._distance_plus_one.dtype)
        pixels = np.ascontiguousarray(rgb).reshape(-1)
        _fill_distances(pixels, self._reference, self._distance_plus_one, distances.reshape(-1))
        return distances


@numba.njit(cache=True, nogil=True)
def _fill_distances(rgb: RgbArray, reference: Color, table: NDArray[Any], distances: NDArray[Any]) -> None:
    # Without a branch between the look-ups, their cache misses overlap.
    keys = np.empty(_BATCH_PX, np.uint32)
    for start in range(0, len(distances), _BATCH_PX):
        pixels, batch = rgb[3 * start :], distances[start : start + _BATCH_PX]
        for i in range(len(batch)):
            keys[i] = np.uint32(pixels[3 * i]) << 16 | np.uint32(pixels[3 * i + 1]) << 8 | pixels[3 * i + 2]
        for i in range(len(batch)):
            batch[i] = table[keys[i]]
        is_complete = True
        for i in range(len(batch)):
            is_complete &= batch[i] != 0
        for i in range(0 if is_complete else len(batch)):
            if batch[i] == 0:
                if table[keys[i]] == 0:
                    lab = _convert_to_lab(
                        1.0 * pixels[3 * i], 1.0 * pixels[3 * i + 1], 1.0 * pixels[3 * i + 2]
                    )
                    table[keys[i]] = 1 + _compute_ciede2000(reference, lab)
                batch[i] = table[keys[i]]
        for i in range(len(batch)):
            batch[i] -= 1


@numba.njit(cache=True, nogil=True)
def _linearize_srgb(level: float) -> float:
    value = level / 255
    return math.pow((value + 0.055) / 1.055, 2.4) if value > 0.04045 else value / 12.92


@numba.njit(cache=True, nogil=True)
def _compute_lab_f(white_ratio: float) -> float:
    return math.pow(white_ratio, 1 / 3) if white_ratio > 0.008856 else 7.787 * white_ratio + 16 / 116


@numba.njit(cache=True, nogil=True)
def _convert_to_lab(red: float, green: float, blue: float) -> Color:
    red, green, blue = _linearize_srgb(red), _linearize_srgb(green), _linearize_srgb(blue)
    x = _compute_lab_f((0.412453 * red + 0.357580 * green + 0.180423 * blue) / 0.95047)
    y = _compute_lab_f(0.212671 * red + 0.715160 * green + 0.072169 * blue)
    z = _compute_lab_f((0.019334 * red + 0.119193 * green + 0.950227 * blue) / 1.08883)
    return 116 * y - 16, 500 * (x - y), 200 * (y - z)


@numba.njit(cache=True, nogil=True)
def _compute_chroma_weight(chroma: float) -> float:
    return math.sqrt(chroma**7 / (chroma**7 + 25.0**7))


@numba.njit(cache=True, nogil=True)
def _compute_ciede2000(first: Color, second: Color) -> float:
    (l1, a1, b1), (l2, a2, b2) = first, second
    a_scale = 1.5 - 0.5 * _compute_chroma_weight((math.hypot(a1, b1) + math.hypot(a2, b2)) / 2)
    c1, h1 = math.hypot(a1 * a_scale, b1), math.atan2(b1, a1 * a_scale) % math.tau
    c2, h2 = math.hypot(a2 * a_scale, b2), math.atan2(b2, a2 * a_scale) % math.tau

    hue_step, hue = h2 - h1, (h1 + h2) / 2
    if abs(hue_step) > math.pi:
        hue_step -= math.copysign(math.tau, hue_step)
        hue = (hue + math.pi) % math.tau
    chroma = (c1 + c2) / 2
    lightness_offset = ((l1 + l2) / 2 - 50) ** 2
    hue_weight = (
        1
        - 0.17 * math.cos(hue - math.radians(30))
        + 0.24 * math.cos(2 * hue)
        + 0.32 * math.cos(3 * hue + math.radians(6))
        - 0.20 * math.cos(4 * hue - math.radians(63))
    )

    lightness_term = (l2 - l1) / (1 + 0.015 * lightness_offset / math.sqrt(20 + lightness_offset))
    chroma_term = (c2 - c1) / (1 + 0.045 * chroma)
    hue_term = 2 * math.sqrt(c1 * c2) * math.sin(hue_step / 2) / (1 + 0.015 * chroma * hue_weight)
    rotation_angle = math.radians(60) * math.exp(-(((math.degrees(hue) - 275) / 25) ** 2))
    rotation = -2 * _compute_chroma_weight(chroma) * math.sin(rotation_angle)
    return math.sqrt(
        max(lightness_term**2 + chroma_term**2 + hue_term**2 + rotation * chroma_term * hue_term, 0.0)
    )
