"""Local evidence of non-specific stain, for each square of ARTEFACT_MPP. Densities are optical densities.

Specific stain forms membranes and dots: it varies strongly within a cell's width, and spares nuclei and the
gaps between cells. Non-specific stain is uniform at that scale, has no nuclei, or has another colour.
"""

from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import cv2
import numba
import numpy as np
from numpy.typing import NDArray

from pdl1_assets.analysis.tissue import stains
from pdl1_assets.domain.arrays import BoolArray, FloatArray, RgbArray
from pdl1_assets.domain.artefacts import ARTEFACT_MPP
from pdl1_assets.domain.tissue import TILE_STORE_MPP, DabConfig, StainModel

SQUARE_PX = round(ARTEFACT_MPP / TILE_STORE_MPP)
WINDOW_SQUARES = 5
CONTEXT_PX = 4 * SQUARE_PX
"""A square's evidence depends on no pixel that is further away."""

Flags = NDArray[np.uint8]

_MIN_COVERAGE, _MIN_SPARSE_COVERAGE = 0.25, 0.12
_RIDGE_WIDTH_PX, _FILM_WIDTH_PX = 5, 13
_PALE_DENSITY, _DARK_DENSITY, _SATURATED_DENSITY = 0.33, 0.45, 0.8
_MIN_PEAK_HEIGHT = 0.22
_MAX_PIGMENT_GREEN_TO_BLUE = (0.76, 0.7)
"""With a hue under _MAX_PIGMENT_HUE, and with any hue."""
_MAX_PIGMENT_HUE = 0.48
"""(green - red) / (blue - red), which is 0.59 for the reference DAB vector."""


class Evidence(IntEnum):
    """The bits of a Flags array."""

    DENSE = 1
    """DAB covers a quarter of the surrounding window."""
    UNIFORM = 2
    """Dense stain with neither membranes nor dots."""
    SUSPECT = 4
    """Stain that lacks nuclei or gaps, forms a line, or is uniform but as dark as stained cytoplasm."""
    FRINGE = 8
    """Enough stain to be the fading margin of a uniform region."""
    PEAK = 16
    """A spot that is much darker than the stain around it, such as a stained cell under a film."""
    PIGMENT = 32
    MARK = 64


def compute_evidence(rgb: RgbArray, model: StainModel) -> Flags:
    """Return the [y, x] flags of a [y, x, 3] image at TILE_STORE_MPP, with sides divisible by SQUARE_PX."""
    rgb, config = np.ascontiguousarray(rgb), DabConfig()
    is_brown = stains.classify_hues(rgb, model, config) == stains.BROWN
    dab, counterstain = np.empty((2, *rgb.shape[:2]), np.float32)
    limits = np.array([config.min_density, 0.5 * model.glass[2]], np.float32)
    coverage, *color_sums = _separate_pixels(
        rgb.reshape(len(rgb), -1),
        stains.build_density_tables(model.glass),
        stains.compute_unmixing_matrix(model),
        limits,
        is_brown.view(np.uint8),
        dab,
        counterstain,
    )
    coverage /= SQUARE_PX**2
    evidence = _classify_color(color_sums, coverage)
    if _average_windows(coverage).max() > _MIN_SPARSE_COVERAGE:
        evidence |= _classify_texture(dab, counterstain, is_brown, coverage, model)
    flags = np.zeros(coverage.shape, np.uint8)
    for bit, mask in evidence.items():
        flags |= mask * np.uint8(bit)
    return flags


def _classify_color(
    color_sums: Sequence[FloatArray], square_coverage: FloatArray
) -> dict[Evidence, BoolArray]:
    """Haemosiderin is yellower than DAB, and a red mark is redder."""
    dark_count, red_count, *density_sums = color_sums
    red_sum, green_sum, blue_sum = map(_average_windows, density_sums)
    # Chroma subsampling makes a small granule greyer, but keeps its hue.
    hue = (green_sum - red_sum) / np.maximum(blue_sum - red_sum, 1e-3)
    max_ratio = np.where(hue < _MAX_PIGMENT_HUE, *_MAX_PIGMENT_GREEN_TO_BLUE)
    is_yellow = (green_sum < max_ratio * blue_sum) & (blue_sum > 1e-2)
    return {
        Evidence.PIGMENT: is_yellow & (square_coverage > 0),
        Evidence.MARK: red_count >= np.maximum(3, dark_count / 2),
    }


def _classify_texture(
    dab: FloatArray,
    counterstain: FloatArray,
    is_brown: BoolArray,
    square_coverage: FloatArray,
    model: StainModel,
) -> dict[Evidence, BoolArray]:
    smoothed = np.asarray(cv2.blur(dab, (3, 3)), np.float32)
    *stained_means, square_nuclei, square_film, peak = _measure_squares(
        is_brown.view(np.uint8),
        dab,
        _open_image(dab, _RIDGE_WIDTH_PX),
        _open_image(smoothed, _FILM_WIDTH_PX),
        smoothed,
        np.asarray(cv2.blur(counterstain, (3, 3)), np.float32),
        np.float32(0.35 * model.counterstain),
    )
    coverage = _average_windows(square_coverage)
    density, mean_square, without_ridges, film = (
        _average_windows(means) / np.maximum(coverage, 1e-3) for means in stained_means
    )
    density = np.maximum(density, 1e-3)
    variation = np.sqrt(np.maximum(mean_square / density**2 - 1, 0))
    ridge_fraction, film_fraction = 1 - without_ridges / density, film / density
    nucleus_fraction = _average_windows(square_nuclei)
    peak_threshold = density * (1 + 2.4 * variation.clip(0, 0.3)) + _MIN_PEAK_HEIGHT

    is_dense = coverage > _MIN_COVERAGE
    is_film = film_fraction > 0.8
    is_mottled = (film_fraction > 0.6) & (variation < 0.38) & (ridge_fraction < 0.25)
    is_blood = (density < _PALE_DENSITY) & (variation < 0.3) & (ridge_fraction < 0.3)
    is_uniform = (
        (is_film & (density < _SATURATED_DENSITY)) | (is_mottled & (density < _DARK_DENSITY)) | is_blood
    )
    is_acellular = (density < _PALE_DENSITY) & (nucleus_fraction < 0.015) & (film_fraction > 0.25)
    is_gapless = (coverage > 0.9) & (density < _DARK_DENSITY) & (film_fraction > 0.35)
    is_flat = (variation < 0.35) & (ridge_fraction < 0.35)
    is_line = (_measure_coherence(smoothed) > 0.75) & (coverage > _MIN_SPARSE_COVERAGE)
    is_suspect = is_dense & (is_film | is_mottled | is_acellular | is_gapless)
    return {
        Evidence.DENSE: is_dense,
        Evidence.UNIFORM: is_dense & is_uniform,
        Evidence.SUSPECT: is_suspect | is_line | (is_flat & (coverage > _MIN_SPARSE_COVERAGE)),
        Evidence.FRINGE: (square_film > 0.05) | (square_coverage > _MIN_COVERAGE),
        Evidence.PEAK: peak > peak_threshold,
    }


def _measure_coherence(density: FloatArray) -> FloatArray:
    """Return, per window, 1 where all gradients of `density` are parallel and 0 where they are isotropic."""
    coarse = cv2.pyrDown(density)
    slope_x, slope_y = (cv2.Sobel(coarse, -1, dx, 1 - dx) for dx in (1, 0))
    xx, yy, xy = (
        _average_windows(_average_products(*pair, SQUARE_PX // 2))
        for pair in ((slope_x, slope_x), (slope_y, slope_y), (slope_x, slope_y))
    )
    return np.asarray(np.hypot(xx - yy, 2 * xy) / np.maximum(xx + yy, 1e-6))


def _open_image(values: FloatArray, width_px: int) -> FloatArray:
    """Remove the ridges and peaks that are narrower than `width_px`."""
    return np.asarray(cv2.morphologyEx(values, cv2.MORPH_OPEN, np.ones((width_px, width_px), np.uint8)))


def _average_products(first: NDArray[Any], second: NDArray[Any], side_px: int) -> FloatArray:
    """Return the mean of `first * second` in each square of `side_px`."""
    strips = (values.reshape(-1, side_px, values.shape[1]) for values in (first, second))
    sums = np.einsum("ijk,ijk->ik", *strips)
    return np.asarray(sum(sums[:, offset::side_px] for offset in range(side_px)) / side_px**2)


def _average_windows(squares: FloatArray) -> FloatArray:
    return np.asarray(cv2.blur(squares, (WINDOW_SQUARES, WINDOW_SQUARES)))


# The kernels sum each strip of squares by column first, in loops that the compiler vectorises.


@numba.njit(cache=True, nogil=True)
def _separate_pixels(
    rows: RgbArray,
    tables: FloatArray,
    unmixing: FloatArray,
    limits: FloatArray,
    is_brown: Flags,
    dab: FloatArray,
    counterstain: FloatArray,
) -> FloatArray:
    """Fill `dab` and `counterstain`, clear the faint pixels of `is_brown`, and return [6, y, x] square sums.

    They count the brown pixels, the dark ones of those, and the red ones of those, and sum the red, green and
    blue densities of the dark ones that are not clipped. Only a dark pixel has a reliable hue.
    """
    height, width = dab.shape
    sums = np.empty((6, height // SQUARE_PX, width // SQUARE_PX), np.float32)
    columns, densities = np.zeros((6, width), np.float32), np.empty((3, width), np.float32)
    reds, greens, blues, is_dark = densities[0], densities[1], densities[2], np.empty(width, np.float32)
    h_red, h_green, h_blue = unmixing[0, 0], unmixing[0, 1], unmixing[0, 2]
    d_red, d_green, d_blue = unmixing[1, 0], unmixing[1, 1], unmixing[1, 2]
    min_density, max_dark_level, zero, one = limits[0], limits[1], np.float32(0), np.float32(1)
    for y in range(height):
        row, brown_row, dab_row, counterstain_row = rows[y], is_brown[y], dab[y], counterstain[y]
        for x in range(width):
            reds[x], greens[x], blues[x] = (
                tables[0, row[3 * x]],
                tables[1, row[3 * x + 1]],
                tables[2, row[3 * x + 2]],
            )
        for x in range(width):
            density = max(reds[x] * d_red + greens[x] * d_green + blues[x] * d_blue, zero)
            haematoxylin = reds[x] * h_red + greens[x] * h_green + blues[x] * h_blue
            dab_row[x], counterstain_row[x] = density, haematoxylin - density * np.float32(0.5)
        for x in range(width):
            brown_row[x] &= dab_row[x] >= min_density
        for x in range(width):
            is_dark[x] = one if (brown_row[x] != 0) & (np.float32(row[3 * x + 2]) < max_dark_level) else zero
            columns[0, x] += np.float32(brown_row[x])
        for x in range(width):
            red, green, blue = reds[x], greens[x], blues[x]
            is_red = (
                (red < np.float32(0.35) * green)
                & (green > np.float32(0.88) * blue)
                & (green < np.float32(1.3) * blue)
            )
            columns[1, x] += is_dark[x]
            columns[2, x] += is_dark[x] * np.float32(is_red)
        for channel in range(3):
            for x in range(width):
                columns[3 + channel, x] += (
                    densities[channel, x] * is_dark[x] * np.float32(blues[x] < np.float32(1.3))
                )
        if y % SQUARE_PX == SQUARE_PX - 1:
            _flush_columns(columns, sums, y // SQUARE_PX, one)
    return sums


@numba.njit(cache=True, nogil=True)
def _measure_squares(
    is_brown: Flags,
    dab: FloatArray,
    without_ridges: FloatArray,
    film: FloatArray,
    smoothed: FloatArray,
    counterstain: FloatArray,
    min_nucleus_density: np.float32,
) -> FloatArray:
    """Return [7, y, x] values for each square.

    They are the means of `is_brown` times `dab`, its square, `without_ridges` and `film`, the fraction of
    nuclei, the mean of `film`, and the maximum of `smoothed`.
    """
    height, width = dab.shape
    values = np.empty((7, height // SQUARE_PX, width // SQUARE_PX), np.float32)
    columns, peaks = np.zeros((6, width), np.float32), np.zeros(width, np.float32)
    for y in range(height):
        for x in range(width):
            stained = np.float32(is_brown[y, x]) * dab[y, x]
            columns[0, x] += stained
            columns[1, x] += stained * dab[y, x]
        for x in range(width):
            columns[2, x] += np.float32(is_brown[y, x]) * without_ridges[y, x]
        for x in range(width):
            columns[3, x] += np.float32(is_brown[y, x]) * film[y, x]
            columns[5, x] += film[y, x]
        for x in range(width):
            columns[4, x] += np.float32(counterstain[y, x] > min_nucleus_density)
            peaks[x] = max(peaks[x], smoothed[y, x])
        if y % SQUARE_PX == SQUARE_PX - 1:
            _flush_columns(columns, values, y // SQUARE_PX, np.float32(1 / SQUARE_PX**2))
            for square in range(width // SQUARE_PX):
                peak = peaks[square * SQUARE_PX]
                for offset in range(1, SQUARE_PX):
                    peak = max(peak, peaks[square * SQUARE_PX + offset])
                values[6, y // SQUARE_PX, square] = peak
            peaks[:] = 0
    return values


@numba.njit(cache=True, nogil=True)
def _flush_columns(columns: FloatArray, squares: FloatArray, row: int, factor: np.float32) -> None:
    """Move the [n, x] `columns`, summed over each square and times `factor`, to `squares[:n, row]`."""
    for index in range(len(columns)):
        source, target = columns[index], squares[index, row]
        for square in range(len(target)):
            total = np.float32(0)
            for offset in range(SQUARE_PX):
                total += source[square * SQUARE_PX + offset]
            target[square] = total * factor
        source[:] = 0
