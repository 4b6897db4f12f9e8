"""Nuclei as star-shaped outlines: a centre and radii at equal angles from +x towards +y."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numba import njit

from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.cells import OUTLINE_RAYS

_ANGLE_COUNT = 64
_MAX_RADIUS_PX = 128


@dataclass(frozen=True)
class Nuclei:
    """Centres are (n, 2) as x and y from the image's top left corner; radii are (n, OUTLINE_RAYS)."""

    centres_um: FloatArray
    radii_um: FloatArray
    confidence: FloatArray

    def __len__(self) -> int:
        return len(self.confidence)

    def __getitem__(self, chosen: BoolArray | IntArray) -> "Nuclei":
        return Nuclei(self.centres_um[chosen], self.radii_um[chosen], self.confidence[chosen])

    @property
    def area_um2(self) -> FloatArray:
        area: FloatArray = math.pi * np.square(self.radii_um).mean(axis=1)
        return area


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def get_radius_towards(radii: FloatArray, dx: float, dy: float) -> float:
    """Return one outline's radius in the direction (dx, dy)."""
    return interpolate_radius(radii, math.atan2(dy, dx) / (2 * math.pi) % 1)


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def interpolate_radius(radii: FloatArray, turns: float) -> float:
    """Return one outline's radius at the angle `turns`, where 1 is a full circle."""
    position = turns * OUTLINE_RAYS
    ray = int(position)
    before, after = radii[ray % OUTLINE_RAYS], radii[(ray + 1) % OUTLINE_RAYS]
    return float(before + (after - before) * (position - ray))


@njit(nogil=True, cache=True, fastmath=True)
def _assign_pixels(
    centres: FloatArray,
    radii: FloatArray,
    max_gap: float,
    bearings: IntArray,
    owner: IntArray,
    gap: FloatArray,
) -> None:
    height, width = owner.shape
    middle = len(bearings) // 2
    fine_outline = np.empty(_ANGLE_COUNT, np.float32)
    for index in range(len(centres)):
        x, y, outline = np.float32(centres[index, 0]), np.float32(centres[index, 1]), radii[index]
        for bearing in range(_ANGLE_COUNT):
            fine_outline[bearing] = interpolate_radius(outline, bearing / _ANGLE_COUNT)
        extent = min(outline.max() + max_gap, middle - 2)
        for row in range(max(0, int(y - extent)), min(height, math.ceil(y + extent))):
            dy = np.float32(row + 0.5) - y
            half_chord = math.sqrt(max(0.0, extent * extent - dy * dy))
            left = max(0, int(x - half_chord))
            bearings_here = bearings[middle + row - math.floor(y), middle + left - math.floor(x) :]
            owners, gaps, first_dx = owner[row, left:], gap[row, left:], np.float32(left + 0.5) - x
            for step in range(min(width, math.ceil(x + half_chord)) - left):
                dx = first_dx + np.float32(step)
                beyond = math.sqrt(dx * dx + dy * dy) - fine_outline[bearings_here[step]]
                owners[step] = index + 1 if beyond < gaps[step] else owners[step]
                gaps[step] = min(beyond, gaps[step])


@cache
def _get_angle_table() -> IntArray:
    """Return each pixel's angle index from the central pixel, which avoids an arctangent per pixel."""
    dy, dx = np.mgrid[-_MAX_RADIUS_PX : _MAX_RADIUS_PX + 1, -_MAX_RADIUS_PX : _MAX_RADIUS_PX + 1]
    return np.asarray(np.round(np.arctan2(dy, dx) / (2 * np.pi) * _ANGLE_COUNT) % _ANGLE_COUNT, np.uint8)


def draw_labels(nuclei: Nuclei, shape: tuple[int, ...], mpp: float, grown_um: float = 0) -> IntArray:
    """Give nucleus i's pixels the label i + 1. Where outlines meet, a pixel goes to the nearer one."""
    owner = np.zeros(shape[:2], np.int32)
    gap = np.full(shape[:2], grown_um / mpp, np.float32)
    _assign_pixels(
        nuclei.centres_um / mpp, nuclei.radii_um / mpp, grown_um / mpp, _get_angle_table(), owner, gap
    )
    return owner


@njit(nogil=True, cache=True)
def _cast_rays(labels: IntArray, present: IntArray, centres: FloatArray, longest: FloatArray) -> FloatArray:
    height, width = labels.shape
    radii = np.full((len(present), OUTLINE_RAYS), 0.5, np.float32)
    for ray in range(OUTLINE_RAYS):
        dx, dy = math.cos(2 * math.pi * ray / OUTLINE_RAYS), math.sin(2 * math.pi * ray / OUTLINE_RAYS)
        for index in range(len(present)):
            for step in range(2, int(4 * longest[index])):
                x, y = centres[index, 0] + dx * step / 4, centres[index, 1] + dy * step / 4
                if 0 <= x < width and 0 <= y < height and labels[int(y), int(x)] == present[index]:
                    radii[index, ray] = (step + 0.5) / 4
    return radii


def trace_labels(labels: IntArray, mpp: float) -> Nuclei:
    """Return the outline of each nonzero value in `labels`, in ascending order."""
    rows, columns = np.nonzero(labels)
    present, members, pixels = np.unique(labels[rows, columns], return_inverse=True, return_counts=True)
    centres = np.stack([np.bincount(members, axis + 0.5) / pixels for axis in (columns, rows)], axis=1)
    radii = _cast_rays(labels, present, centres, 2 * np.sqrt(pixels))
    return Nuclei((centres * mpp).astype(np.float32), radii * mpp, np.ones(len(present), np.float32))
