"""The graph of neighbouring nuclei, and the geometry of each nucleus and its surroundings."""

import math
from dataclasses import dataclass

import numpy as np
from numba import njit

from pdl1_assets.analysis.cell_classes.smoothing import sum_nearby_values
from pdl1_assets.domain.arrays import FloatArray, IntArray
from pdl1_assets.domain.cells import OUTLINE_RAYS

NEIGHBOUR_RADIUS_UM = 32.0
KERNEL_COUNT = 3
"""An edge has three weights: for touching nuclei, for all nearby ones, and for those of similar shape."""
_GAP_SIGMA_UM, _NEAR_SIGMA_UM, _WIDE_SIGMA_UM = 4.0, 8.0, 15.0
_LOG_RADIUS_SIGMA, _ELONGATION_SIGMA = 0.15, 0.12
_MAX_GAP_UM = 16.0
_NEAREST_COUNT = 3
_MIN_RADIUS_UM = 0.25
_CONTEXT_SIGMA_UM, _CONTEXT_EXPONENT, _CONTEXT_RADII_UM = 150.0, 8, (1.5, 7.0)


@dataclass(frozen=True)
class CellGraph:
    """A symmetric graph in compressed sparse rows. Every cell is its own neighbour."""

    inputs: FloatArray
    """(n, features), invariant to rotation and reflection."""
    row_starts: IntArray
    neighbours: IntArray
    edge_weights: FloatArray
    """(edges, KERNEL_COUNT)."""

    def sum_neighbours(self, values: FloatArray) -> FloatArray:
        """Return the weighted sums of (n, KERNEL_COUNT, channels) `values`, each kernel over its own."""
        return _sum_neighbours(
            self.row_starts, self.neighbours, self.edge_weights, np.ascontiguousarray(values, np.float32)
        )

    def sum_weights(self) -> FloatArray:
        return self.sum_neighbours(np.ones((len(self.inputs), KERNEL_COUNT, 1), np.float32))


def compute_size_context(centres_um: FloatArray, radii_um: FloatArray) -> FloatArray:
    """Return (n, 3) log radii of the small, the typical and the large nuclei around each centre.

    The small ones are mostly lymphocytes, so they give the network a scale that holds across labs.
    """
    log_radius = np.log(radii_um.mean(axis=1).clip(*_CONTEXT_RADII_UM))
    power = np.exp(_CONTEXT_EXPONENT * log_radius)
    values = np.column_stack([np.ones_like(power), 1 / power, log_radius, power])
    count, small, typical, large = sum_nearby_values(centres_um, values, _CONTEXT_SIGMA_UM).T
    return np.column_stack(
        [
            -np.log(small / count) / _CONTEXT_EXPONENT,
            typical / count,
            np.log(large / count) / _CONTEXT_EXPONENT,
        ]
    )


def build_cell_graph(
    centres_um: FloatArray, radii_um: FloatArray, size_context: FloatArray, size_um: tuple[float, float]
) -> CellGraph:
    """`centres_um` is (n, 2) as x and y in an image of `size_um`, and `radii_um` is (n, OUTLINE_RAYS).

    Densities are corrected for the part of their kernel that lies outside the image.
    """
    radii_um = np.maximum(radii_um, _MIN_RADIUS_UM)
    harmonics = np.fft.rfft(radii_um, axis=1) / OUTLINE_RAYS
    radius = harmonics[:, 0].real
    relative = 2 * harmonics / radius[:, None]
    elongation = np.abs(relative[:, 2])
    ellipses = np.column_stack(
        [radius, relative[:, 2].real, -relative[:, 2].imag, np.log(radius), elongation]
    ).astype(np.float32)
    centres_um = np.ascontiguousarray(centres_um, np.float32)
    row_starts, neighbours = _find_neighbours(centres_um)
    edge_weights, gaps, densities, arrangement = _measure_edges(centres_um, ellipses, row_starts, neighbours)
    diameters = radii_um[:, : OUTLINE_RAYS // 2] + radii_um[:, OUTLINE_RAYS // 2 :]
    coverage = [_compute_coverage(centres_um, size_um, sigma) for sigma in (_NEAR_SIGMA_UM, _WIDE_SIGMA_UM)]
    inputs = np.column_stack(
        [
            np.log([radius, diameters.min(axis=1), diameters.max(axis=1)]).T,
            elongation,
            np.abs(relative[:, 3:5]),
            np.sqrt(gaps.clip(-2) + 2),
            np.log(0.1 + densities / np.column_stack(coverage * 2)),
            arrangement,
            size_context,
        ]
    )
    return CellGraph(inputs.astype(np.float32), row_starts, neighbours, edge_weights)


def _compute_coverage(centres_um: FloatArray, size_um: tuple[float, float], sigma_um: float) -> FloatArray:
    """Return the approximate fraction of a Gaussian at each centre that lies in the image."""
    margins = np.stack([centres_um, np.subtract(size_um, centres_um)]).clip(0)
    return np.asarray(np.tanh(0.85 * margins / sigma_um).mean(axis=0).clip(0.1).prod(axis=1))


def _find_neighbours(centres: FloatArray) -> tuple[IntArray, IntArray]:
    """Search three strips around each centre. Within a strip, the centres are sorted by x."""
    count, stride = len(centres), 1e7
    keys = np.floor(centres[:, 1].astype(np.float64) / NEIGHBOUR_RADIUS_UM) * stride + centres[:, 0]
    order = np.argsort(keys)
    sorted_keys = keys[order]
    spans = np.empty((count, 3, 2), np.int64)
    for strip in range(3):
        for end in range(2):
            offset = (strip - 1) * stride + (2 * end - 1) * NEIGHBOUR_RADIUS_UM
            spans[order, strip, end] = np.searchsorted(sorted_keys, sorted_keys + offset)
    neighbours = np.empty(np.sum(spans[:, :, 1] - spans[:, :, 0]), np.int32)
    row_starts = np.zeros(count + 1, np.int64)
    _fill_neighbours(centres, order, spans, row_starts, neighbours)
    return row_starts, neighbours[: row_starts[-1]]


@njit(nogil=True, cache=True)
def _fill_neighbours(
    centres: FloatArray, order: IntArray, spans: IntArray, row_starts: IntArray, neighbours: IntArray
) -> None:
    """The caller sorts and searches, which numba takes several seconds to compile."""
    edge = 0
    for index in range(len(centres)):
        for strip in range(3):
            for position in range(spans[index, strip, 0], spans[index, strip, 1]):
                other = neighbours[edge] = order[position]
                dx, dy = centres[other, 0] - centres[index, 0], centres[other, 1] - centres[index, 1]
                edge += dx * dx + dy * dy < NEIGHBOUR_RADIUS_UM**2
        row_starts[index + 1] = edge


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def _measure_edges(
    centres: FloatArray, ellipses: FloatArray, row_starts: IntArray, neighbours: IntArray
) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
    """Return the edge weights, and each cell's smallest gaps, densities and arrangement of neighbours.

    `ellipses` has the columns radius, c, s, log(radius) and hypot(c, s), for the outline
    radius * (1 + c * cos(2 * angle) + s * sin(2 * angle)).
    """
    count = len(centres)
    weights = np.ones((len(neighbours), KERNEL_COUNT), np.float32)
    gaps = np.full((count, _NEAREST_COUNT), _MAX_GAP_UM, np.float32)
    densities, arrangement = np.zeros((count, 4), np.float32), np.zeros((count, 5), np.float32)
    for index in range(count):
        own = ellipses[index]
        near_cos = near_sin = similar_cos = similar_sin = similar_total = alignment = 0.0
        for edge in range(row_starts[index], row_starts[index + 1]):
            neighbour = neighbours[edge]
            if neighbour == index:
                continue
            other = ellipses[neighbour]
            dx, dy = centres[neighbour, 0] - centres[index, 0], centres[neighbour, 1] - centres[index, 1]
            squared = max(dx * dx + dy * dy, 1e-6)
            cos, sin = (dx * dx - dy * dy) / squared, 2 * dx * dy / squared
            gap = math.sqrt(squared) - own[0] * (1 + own[1] * cos + own[2] * sin)
            gap -= other[0] * (1 + other[1] * cos + other[2] * sin)
            near = math.exp(-squared / (2 * _NEAR_SIGMA_UM**2))
            wide = math.exp(-squared / (2 * _WIDE_SIGMA_UM**2))
            size_difference = (own[3] - other[3]) / _LOG_RADIUS_SIGMA
            shape_difference = (own[4] - other[4]) / _ELONGATION_SIGMA
            similar = wide * math.exp(-(size_difference**2 + shape_difference**2) / 2)
            weights[edge, 0] = math.exp(-(max(gap, 0) ** 2) / (2 * _GAP_SIGMA_UM**2))
            weights[edge, 1], weights[edge, 2] = wide, similar
            for rank in range(_NEAREST_COUNT):
                ranked_gap = gaps[index, rank]
                gaps[index, rank] = min(ranked_gap, gap)
                gap = max(ranked_gap, gap)
            densities[index, 0] += near
            densities[index, 1] += wide
            densities[index, 2] += near * other[0] ** 2 / 10
            densities[index, 3] += similar
            near_cos, near_sin = near_cos + near * cos, near_sin + near * sin
            similar_cos, similar_sin = similar_cos + similar * cos, similar_sin + similar * sin
            similar_total += similar
            alignment += wide * (own[1] * other[1] + own[2] * other[2])
        near_total, similar_total = densities[index, 0] + 0.2, similar_total + 0.2
        # Whether the neighbours form a row, lie beside or behind the nucleus, and are parallel to it.
        arrangement[index, 0] = math.hypot(near_cos, near_sin) / near_total
        arrangement[index, 1] = math.hypot(similar_cos, similar_sin) / similar_total
        arrangement[index, 2] = (own[1] * near_cos + own[2] * near_sin) / near_total
        arrangement[index, 3] = (own[1] * similar_cos + own[2] * similar_sin) / similar_total
        arrangement[index, 4] = alignment / (densities[index, 1] + 0.2) / (own[4] + 0.1)
    return weights, gaps, densities, arrangement


@njit(nogil=True, cache=True, fastmath=True)
def _sum_neighbours(
    row_starts: IntArray, neighbours: IntArray, weights: FloatArray, values: FloatArray
) -> FloatArray:
    sums = np.zeros_like(values)
    channel_count = values.shape[2]
    for index in range(len(values)):
        for edge in range(row_starts[index], row_starts[index + 1]):
            neighbour = np.uint32(neighbours[edge])
            for kernel in range(KERNEL_COUNT):
                weight = weights[edge, kernel]
                for channel in range(channel_count):
                    sums[index, kernel, channel] += weight * values[neighbour, kernel, channel]
    return sums
