"""The nucleus detector's input, output and interface, which both of its runtimes share. It needs no torch."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
from numba import njit

from pdl1_assets.analysis.tissue.stains import DAB, HAEMATOXYLIN
from pdl1_assets.domain.arrays import Color, FloatArray, IntArray, RgbArray
from pdl1_assets.domain.cells import CELL_MPP, OUTLINE_RAYS

COARSEST_STRIDE = 8
MAP_STRIDE = 2
MAP_MPP = CELL_MPP * MAP_STRIDE

# The output's channels: a logit of lying at a nucleus's centre, a logit of lying in a nucleus,
# the (x, y) step to that nucleus's centre, and the logarithms of its radii. Lengths are in UNIT_UM.
CENTRE, INSIDE, STEP, LOG_RADII = 0, 1, slice(2, 4), slice(4, 4 + OUTLINE_RAYS)
UNIT_UM = 3.0

STAIN_VECTORS = np.array([HAEMATOXYLIN, DAB, np.cross(HAEMATOXYLIN, DAB)])
"""[stain, channel] optical densities of the input's channels: haematoxylin, DAB and the residual."""
UNMIXING_MATRIX = np.linalg.inv(STAIN_VECTORS.T)
REFERENCE_COUNTERSTAIN = 0.6
"""The StainModel.counterstain at which the haematoxylin channel has a gain of 1."""
MIN_COUNTERSTAIN = 0.1
"""Bounds the gain, so that noise on a slide without counterstain is not amplified into nuclei."""
_LIGHT_OFFSET, _DENSITY_UNIT = 1, 0.15


@dataclass(frozen=True)
class DetectorConfig:
    """Stored with the weights. The defaults describe files that were written without it."""

    widths: tuple[int, int, int] = (32, 48, 96)
    """Channels at 1, 2 and 4 um per pixel."""
    scales_counterstain: bool = False
    min_confidence: float = 0.15


@dataclass(frozen=True)
class DetectorMaps:
    """The output at MAP_MPP. Only the centre channel is needed at every pixel."""

    centre_logits: FloatArray
    read_pixels: Callable[[IntArray], FloatArray]
    """Returns the (n, channel) output at (n,) indices into the flattened map."""


@runtime_checkable
class Detector(Protocol):
    @property
    def config(self) -> DetectorConfig: ...

    def predict_maps(self, rgb: RgbArray, stain_tables: FloatArray) -> DetectorMaps:
        """`rgb` is C-contiguous at CELL_MPP, and its sides are multiples of COARSEST_STRIDE."""


def build_stain_tables(glass: Color, counterstain: float) -> FloatArray:
    """Return the [channel, value, stain] contributions to haematoxylin, DAB and the residual.

    Haematoxylin is scaled from `counterstain` to REFERENCE_COUNTERSTAIN.
    """
    density = np.log10((np.array(glass)[:, None] + _LIGHT_OFFSET) / (np.arange(256) + _LIGHT_OFFSET))
    gains = np.array([REFERENCE_COUNTERSTAIN / max(counterstain, MIN_COUNTERSTAIN), 1, 1]) / _DENSITY_UNIT
    return np.ascontiguousarray(density[..., None] * (UNMIXING_MATRIX.T * gains)[:, None], np.float32)


@njit(nogil=True, cache=True)
def build_stain_image(rgb: RgbArray, stain_tables: FloatArray) -> FloatArray:
    """Return the network's (y, x, stain) input for a C-contiguous (y, x, 3) image."""
    stains = np.empty(rgb.shape, np.float32)
    for row in range(len(rgb)):
        unmix_row(rgb[row].reshape(-1), stain_tables, stains[row].reshape(-1))
    return stains


@njit(nogil=True, cache=True, fastmath=True, error_model="numpy")
def unmix_row(rgb: RgbArray, stain_tables: FloatArray, stains: FloatArray) -> None:
    """Fill flat `stains`. They are separated before their range is compressed, so that DAB does not change
    the haematoxylin channel."""
    # With unsigned indices, numba omits the wraparound check for negative indices.
    tables, one, two, three = stain_tables.reshape(3, -1), np.uint64(1), np.uint64(2), np.uint64(3)
    for pixel in range(len(rgb) // 3):
        start = three * np.uint64(pixel)
        red, green, blue = three * rgb[start], three * rgb[start + one], three * rgb[start + two]
        for stain in (np.uint64(0), one, two):
            stains[start + stain] = (
                tables[0, red + stain] + tables[1, green + stain] + tables[2, blue + stain]
            )
    for index in range(len(stains)):
        stains[index] /= np.sqrt(np.float32(1) + abs(stains[index]))
