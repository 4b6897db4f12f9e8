"""The tissue and cell geometry of a synthetic slide, in micrometres and independent of pixel size."""

import math
from dataclasses import dataclass
from enum import IntEnum

import cv2
import numpy as np
from numba import njit
from numpy.random import Generator

from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray

MAP_UM = 4
_BUCKET_UM = 24
_BUCKET_CELLS = 40


class CellKind(IntEnum):
    TUMOUR = 0
    MACROPHAGE = 1
    LYMPHOCYTE = 2
    FIBROBLAST = 3


# By kind: the nucleus's mean radius, its maximum elongation, and the width of the cytoplasm.
_RADIUS_UM = np.array([4.5, 3.1, 2.6, 2.3])
_STRETCH = np.array([1.22, 1.3, 1.08, 1.9])
_CYTOPLASM_UM = np.array([2.8, 4.0, 1.2, 0.8])


@dataclass(frozen=True)
class SyntheticCells:
    """Elliptical nuclei, each within a rim of cytoplasm that is clipped where cells touch."""

    kind: IntArray
    x_um: FloatArray
    y_um: FloatArray
    radius_um: FloatArray
    stretch: FloatArray
    angle: FloatArray
    cytoplasm_um: FloatArray
    stained: BoolArray

    def __len__(self) -> int:
        return len(self.kind)

    @property
    def area_um2(self) -> FloatArray:
        area: FloatArray = math.pi * self.radius_um**2
        return area


def generate_smooth_noise(rng: Generator, side_um: int, grain_um: float) -> FloatArray:
    """Return smooth noise with a value every MAP_UM and a standard deviation near 1."""
    knots, side = math.ceil(side_um / grain_um) + 1, math.ceil(side_um / MAP_UM)
    noise = rng.standard_normal((knots, knots), np.float32)
    return np.asarray(cv2.resize(noise, (side, side), interpolation=cv2.INTER_CUBIC), np.float32)


def generate_tissue_depth(rng: Generator, side_um: int) -> FloatArray:
    """Return the approximate signed distance in um to a random tissue boundary; negative on glass."""
    edge_noise = 4 * generate_smooth_noise(rng, side_um, 25) + 0.006 * side_um * generate_smooth_noise(
        rng, side_um, side_um / 12
    )
    y, x = (np.indices(edge_noise.shape) + 0.5) * MAP_UM - side_um / 2
    polar_angle = np.arctan2(y, x)
    lobes = sum(0.012 * np.cos(count * polar_angle + rng.uniform(0, 2 * math.pi)) for count in (2, 3, 5))
    depth: FloatArray = (
        (0.44 + lobes) * side_um - (np.abs(x) ** 2.6 + np.abs(y) ** 2.6) ** (1 / 2.6) + edge_noise
    )
    return depth.astype(np.float32)


def scatter_cells(rng: Generator, candidates_per_mm2: dict[CellKind, FloatArray]) -> SyntheticCells:
    """Sample unstained cells of each kind at `candidates_per_mm2`, and reject those that overlap."""
    counts = np.array(
        [rng.poisson(density * (MAP_UM / 1000) ** 2) for density in candidates_per_mm2.values()]
    )
    kind_index, row, column = (np.repeat(axis, counts[counts > 0]) for axis in np.nonzero(counts))
    order = np.lexsort((rng.random(len(kind_index)), kind_index))
    kind = np.array(list(candidates_per_mm2))[kind_index[order]]
    x, y = (np.array([column[order], row[order]]) + rng.random((2, len(kind)))) * MAP_UM
    radius = _RADIUS_UM[kind] * np.exp(0.11 * rng.standard_normal(len(kind)).clip(-2.5, 2.5))
    stretch = 1 + (_STRETCH[kind] - 1) * rng.uniform(0.2, 1, len(kind))
    cytoplasm = _CYTOPLASM_UM[kind] * rng.uniform(0.8, 1.2, len(kind))
    exclusion_radius = radius * (1 + stretch) / 2 + 0.3 * cytoplasm
    fits = _select_non_overlapping(x, y, exclusion_radius, counts.shape[1] * MAP_UM // _BUCKET_UM + 3)
    angle = rng.uniform(0, math.pi, len(kind))
    x, y, radius, stretch, angle, cytoplasm = np.array([x, y, radius, stretch, angle, cytoplasm])[:, fits]
    return SyntheticCells(kind[fits], x, y, radius, stretch, angle, cytoplasm, np.zeros(len(x), np.bool_))


@njit(cache=True, nogil=True)
def _select_non_overlapping(
    x: FloatArray, y: FloatArray, exclusion_radius: FloatArray, bucket_count: int
) -> BoolArray:
    fits = np.ones(len(x), np.bool_)
    members = np.zeros((bucket_count, bucket_count, _BUCKET_CELLS), np.int32)
    member_counts = np.zeros((bucket_count, bucket_count), np.int32)
    for cell in range(len(x)):
        row, column = int(y[cell] / _BUCKET_UM) + 1, int(x[cell] / _BUCKET_UM) + 1
        for near_row in range(row - 1, row + 2):
            for near_column in range(column - 1, column + 2):
                for slot in range(member_counts[near_row, near_column]):
                    other = members[near_row, near_column, slot]
                    if (x[cell] - x[other]) ** 2 + (y[cell] - y[other]) ** 2 < (
                        exclusion_radius[cell] + exclusion_radius[other]
                    ) ** 2:
                        fits[cell] = False
        if fits[cell]:
            members[row, column, member_counts[row, column]] = cell
            member_counts[row, column] += 1
    return fits
