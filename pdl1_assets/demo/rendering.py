"""Render a synthetic slide's cell layout as RGB pixels."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numba import njit
from numpy.random import Generator

from pdl1_assets.demo.cell_layout import MAP_UM, SyntheticCells
from pdl1_assets.domain.arrays import Color, FloatArray, IntArray, RgbArray

_NOISE_SIDE = 512
_STRIP_PX = 128
_BLUR_UM = 0.25

# By kind: haematoxylin in the nucleus, chromatin clearing, and haematoxylin in the cytoplasm.
_CHROMATIN = np.array([0.62, 0.5, 0.85, 0.6])
_CHROMATIN_CLEARING = np.array([0.42, 0.3, 0.05, 0.1])
_CYTOPLASM = np.array([0.13, 0.07, 0.1, 0.09])


@dataclass(frozen=True)
class Palette:
    """A site's colours. Stains are optical densities in red, green and blue per unit."""

    glass: Color = (243, 241, 238)
    haematoxylin: Color = (0.7, 0.64, 0.3)
    dab: Color = (0.3, 0.57, 0.77)
    counterstain: float = 1.0
    dab_strength: float = 1.0
    background_dab: float = 0.0
    """Optical density of diffuse DAB over all the tissue."""


@njit(cache=True, fastmath=True, inline="always")
def _sample_noise(lattice: FloatArray, x: float, y: float) -> float:
    x, y = x + 8 * _NOISE_SIDE, y + 8 * _NOISE_SIDE
    column, row, wrap = int(x), int(y), _NOISE_SIDE - 1
    right, down = x - column, y - row
    top = lattice[row & wrap, column & wrap] * (1 - right) + lattice[row & wrap, (column + 1) & wrap] * right
    row = (row + 1) & wrap
    bottom = lattice[row, column & wrap] * (1 - right) + lattice[row, (column + 1) & wrap] * right
    return float(top + (bottom - top) * down)


@njit(cache=True, fastmath=True, inline="always")
def _compute_edge_weight(inside_um: float, width_um: float) -> float:
    return min(1.0, max(0.0, 0.5 + inside_um / width_um))


@njit(cache=True, fastmath=True, nogil=True)
def _assign_pixels_to_cells(
    shapes: FloatArray, top: int, mpp: float, owner: IntArray, outside: FloatArray
) -> None:
    """Fill `owner` with each pixel's nearest cell, and `outside` with the two least distances in um."""
    height, width = owner.shape
    for cell in range(len(shapes)):
        x, y, radius, stretch, angle, cytoplasm = shapes[cell]
        cos, sin, extent = math.cos(angle), math.sin(angle), radius * stretch + cytoplasm + 1
        for row in range(
            max(0, int((y - extent) / mpp) - top), min(height, int((y + extent) / mpp) + 1 - top)
        ):
            for column in range(max(0, int((x - extent) / mpp)), min(width, int((x + extent) / mpp) + 1)):
                dx, dy = (column + 0.5) * mpp - x, (top + row + 0.5) * mpp - y
                u, v = (dx * cos + dy * sin) / stretch, (dy * cos - dx * sin) * stretch
                distance_um = math.sqrt(dx * dx + dy * dy) * (1 - radius / (math.sqrt(u * u + v * v) + 1e-9))
                distance_um -= cytoplasm
                nearest = outside[0, row, column]
                outside[1, row, column] = min(outside[1, row, column], max(distance_um, nearest))
                if distance_um < nearest:
                    owner[row, column], outside[0, row, column] = cell, distance_um


@njit(cache=True, fastmath=True, nogil=True)
def _render_stain_strip(
    appearances: FloatArray,
    owner: IntArray,
    outside: FloatArray,
    tissue: FloatArray,
    lattice: FloatArray,
    top: int,
    mpp: float,
    background_dab: float,
) -> FloatArray:
    """Return haematoxylin and DAB amounts, with shape (height, width, 2)."""
    height, width = owner.shape
    stains = np.zeros((height, width, 2), np.float32)
    edge_width_um = 0.5 + 0.5 * mpp
    for row in range(height):
        for column in range(width):
            coverage = _compute_edge_weight(tissue[row, column], 2)
            if coverage == 0:
                continue
            x, y = (column + 0.5) * mpp, (top + row + 0.5) * mpp
            fine, medium = (
                _sample_noise(lattice, x / 0.9, y / 0.9),
                _sample_noise(lattice, (x + y) / 3, (x - y) / 3),
            )
            wave = 7 * _sample_noise(lattice, x / 45, y / 45)
            haematoxylin = max(
                0.02, 0.085 + 0.04 * _sample_noise(lattice, (x + y) / 22, (y - x) / 2.6 + wave)
            )
            dab = background_dab * (1 + 0.15 * medium)
            cell = owner[row, column]
            if cell >= 0:
                rim_um, chromatin, clearing, cytoplasm, membrane, gaps, dots = appearances[cell]
                nearest = outside[0, row, column]
                indentation_um = 0.2 * rim_um * abs(_sample_noise(lattice, y / 4, x / 4))
                in_body = min(-nearest - indentation_um, (outside[1, row, column] - nearest) / 2)
                in_nucleus = -nearest - rim_um + 0.25 * medium
                body, nucleus = (
                    _compute_edge_weight(in_body, edge_width_um),
                    _compute_edge_weight(in_nucleus, edge_width_um),
                )
                inner = _compute_edge_weight(in_nucleus - 1, 1)
                nucleolus = inner * _compute_edge_weight(medium - 0.9, 0.5)
                texture = 1 + clearing * (2 * nucleolus - inner) + (0.08 + 0.2 * clearing) * fine
                haematoxylin += body * (cytoplasm * (1 + 0.25 * fine + 0.2 * medium) - haematoxylin)
                haematoxylin += nucleus * (chromatin * texture - haematoxylin)
                if membrane > 0:
                    line = math.exp(-(((in_body - 0.45) / (0.7 * edge_width_um)) ** 2))
                    present = _compute_edge_weight(
                        _sample_noise(lattice, x / 4 + 7 * cell, y / 4) - gaps, 0.5
                    )
                    dab += membrane * (line * present * (1 + 0.2 * fine) + 0.12 * body * (1 - nucleus))
                dab += (
                    dots
                    * body
                    * (1 - 0.6 * nucleus)
                    * (0.15 + _compute_edge_weight(medium + 0.4 * fine, 0.6))
                )
            stains[row, column, 0] = coverage * haematoxylin * (1 + 0.06 * fine)
            stains[row, column, 1] = coverage * dab
    return stains


def _sample_appearances(
    rng: Generator, cells: SyntheticCells, on_membrane: FloatArray, in_dots: FloatArray
) -> FloatArray:
    kind, count = cells.kind, len(cells)
    chromatin = _CHROMATIN[kind] * rng.lognormal(0, 0.14, count)
    clearing = _CHROMATIN_CLEARING[kind] * rng.uniform(0.5, 1.3, count)
    gaps = rng.uniform(-2, -0.1, count)
    return np.column_stack(
        [cells.cytoplasm_um, chromatin, clearing, _CYTOPLASM[kind], on_membrane, gaps, in_dots]
    )


def render_slide(
    rng: Generator,
    cells: SyntheticCells,
    tissue_depth_um: FloatArray,
    membrane_dab: FloatArray,
    punctate_dab: FloatArray,
    side_px: int,
    mpp: float,
    palette: Palette,
) -> RgbArray:
    """Render `cells`. `membrane_dab` and `punctate_dab` are optical densities per cell."""
    appearances = _sample_appearances(
        rng, cells, palette.dab_strength * membrane_dab, palette.dab_strength * punctate_dab
    )
    shapes = np.column_stack(
        [cells.x_um, cells.y_um, cells.radius_um, cells.stretch, cells.angle, cells.cytoplasm_um]
    )
    lattice = rng.standard_normal((_NOISE_SIDE, _NOISE_SIDE), np.float32)
    absorption = -math.log(10) * np.array(
        [np.multiply(palette.haematoxylin, palette.counterstain), palette.dab]
    )
    sensor_noise = rng.standard_normal((2 * _STRIP_PX, side_px, 3), np.float32)
    margin = math.ceil(4 * _BLUR_UM / mpp)
    scale = mpp / MAP_UM

    rgb = np.empty((side_px, side_px, 3), np.uint8)
    for start in range(0, side_px, _STRIP_PX):
        rows, top = min(_STRIP_PX, side_px - start), start - margin
        owner = np.full((rows + 2 * margin, side_px), -1, np.int32)
        outside = np.ones((2, *owner.shape), np.float32)
        _assign_pixels_to_cells(shapes, top, mpp, owner, outside)
        tissue = cv2.warpAffine(
            tissue_depth_um,
            np.array([[scale, 0, 0.5 * scale - 0.5], [0, scale, (top + 0.5) * scale - 0.5]]),
            owner.shape[::-1],
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        ).astype(np.float32)
        stains = _render_stain_strip(
            appearances, owner, outside, tissue, lattice, top, mpp, palette.background_dab
        )
        transmittance = cv2.GaussianBlur(cv2.exp(cv2.transform(stains, absorption.T)), (0, 0), _BLUR_UM / mpp)
        intensity = cv2.transform(transmittance[margin:-margin], np.diag(palette.glass)).astype(np.float32)
        intensity += sensor_noise[rng.integers(_STRIP_PX) :][:rows]
        rgb[start : start + rows] = cv2.convertScaleAbs(intensity)
    return rgb
