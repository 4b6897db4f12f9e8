"""Binary morphology with square footprints. Values outside the array have no effect."""

from collections.abc import Callable

import cv2
import numpy as np
from numpy.typing import NDArray

from pdl1_assets.domain.arrays import BoolArray


def dilate_mask(mask: BoolArray, radius: int) -> BoolArray:
    footprint = np.ones((2 * radius + 1, 2 * radius + 1), np.uint8)
    return cv2.dilate(mask.astype(np.uint8), footprint).astype(bool)


def erode_mask(mask: BoolArray, radius: int) -> BoolArray:
    return ~dilate_mask(~mask, radius)


def open_mask(mask: BoolArray, radius: int) -> BoolArray:
    return dilate_mask(erode_mask(mask, radius), radius)


def close_mask(mask: BoolArray, radius: int) -> BoolArray:
    return erode_mask(dilate_mask(mask, radius), radius)


def apply_with_zero_padding(
    operation: Callable[[BoolArray, int], BoolArray], mask: BoolArray, radius: int
) -> BoolArray:
    """Apply `operation` to `mask` as if all values outside the array were False."""
    return operation(np.pad(mask, radius), radius)[radius:-radius, radius:-radius]


def dilate_within_mask(seeds: BoolArray, allowed: BoolArray, steps: int) -> BoolArray:
    """Dilate `seeds` by one pixel `steps` times, within `allowed`."""
    for _ in range(steps):
        seeds = seeds | (dilate_mask(seeds, 1) & allowed)
    return seeds


def create_disc(radius_px: float) -> NDArray[np.uint8]:
    """A structuring element of the pixels within radius_px of its centre."""
    offsets = np.arange(-int(radius_px), int(radius_px) + 1)
    return np.asarray(np.hypot(offsets[:, None], offsets) <= radius_px, np.uint8)
