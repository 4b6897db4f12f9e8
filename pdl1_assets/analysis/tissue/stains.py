"""Haematoxylin and DAB in a pixel, relative to the glass of its slide."""

from functools import lru_cache

import numba
import numpy as np
from numpy.typing import NDArray

from pdl1_assets.domain.arrays import BoolArray, Color, FloatArray, RgbArray
from pdl1_assets.domain.tissue import DAB as DAB
from pdl1_assets.domain.tissue import HAEMATOXYLIN as HAEMATOXYLIN
from pdl1_assets.domain.tissue import DabConfig, StainModel

_HAEMATOXYLIN_WEIGHTS, _DAB_WEIGHTS = np.linalg.pinv(np.array([HAEMATOXYLIN, DAB])).T.astype(np.float32)

PixelClasses = NDArray[np.uint8]
BROWN, NEAR_BLACK = 1, 2
MAX_BLACK_RUN_PX = 64


def compute_channel_densities(rgb: RgbArray, glass: Color) -> FloatArray:
    """Base-10 optical density, 0 on glass, indexed [channel, ...]."""
    return np.stack(
        [table.take(rgb[..., channel]) for channel, table in enumerate(build_density_tables(glass))]
    )


@lru_cache(maxsize=64)
def compute_unmixing_matrix(model: StainModel) -> FloatArray:
    """The [2, 3] matrix that maps channel densities to the densities of haematoxylin and DAB."""
    matrix: FloatArray = np.linalg.pinv(np.array([model.haematoxylin, model.dab])).T.astype(np.float32)
    matrix.flags.writeable = False
    return matrix


def separate_stains(rgb: RgbArray, model: StainModel) -> tuple[FloatArray, FloatArray]:
    """The optical densities of haematoxylin and DAB in [..., 3] pixels, each of shape [...].

    Values may be slightly negative. Neutral grey, such as carbon, reads as a mixture of both stains.
    """
    haematoxylin, dab = (
        _unmix_stain(rgb, model.glass, weights) for weights in compute_unmixing_matrix(model)
    )
    return haematoxylin, dab


def scale_counterstain(rgb: RgbArray, model: StainModel, factor: float) -> RgbArray:
    """Multiply the haematoxylin in [..., 3] pixels by factor, up to the density model.counterstain.

    The limit keeps most of the haematoxylin component of carbon, which would otherwise turn brown.
    """
    haematoxylin = _unmix_stain(rgb, model.glass, compute_unmixing_matrix(model)[0]).clip(
        0, model.counterstain
    )
    exponents = ((1 - factor) * np.log(10) * np.array(model.haematoxylin)).astype(np.float32)
    gains = np.stack([np.exp(haematoxylin * exponent) for exponent in exponents], axis=-1)
    scaled: RgbArray = np.rint(rgb * gains).clip(0, 255).astype(np.uint8)
    return scaled


def compute_dab_density(rgb: RgbArray, glass: Color) -> FloatArray:
    """Return DAB's optical density by stain separation. Unlike `compute_dab_mask`, it includes carbon."""
    return _unmix_stain(rgb, glass, _DAB_WEIGHTS)


def compute_haematoxylin_density(rgb: RgbArray, glass: Color) -> FloatArray:
    return _unmix_stain(rgb, glass, _HAEMATOXYLIN_WEIGHTS)


def compute_dab_mask(rgb: RgbArray, glass: Color, config: DabConfig) -> BoolArray:
    """Mark brown pixels, and the near-black pixels that they enclose, in a [y, x, 3] image."""
    return compute_stain_mask(classify_pixels(rgb, StainModel(glass), config))


def classify_pixels(rgb: RgbArray, model: StainModel, config: DabConfig) -> PixelClasses:
    """Return BROWN, NEAR_BLACK or 0 for each pixel of a [y, x, 3] image, from its colour alone."""
    return remove_faint_brown(classify_hues(rgb, model, config), rgb, model, config.min_density)


def classify_hues(rgb: RgbArray, model: StainModel, config: DabConfig) -> PixelClasses:
    """Like `classify_pixels`, but a pixel of any density may be BROWN."""
    classes = np.empty(rgb.shape[:2], np.uint8)
    _fill_hue_classes(
        np.ascontiguousarray(rgb).reshape(-1),
        (1 / np.maximum(model.glass, 1)).astype(np.float32),
        np.array([config.min_chroma, config.near_black], np.float32),
        classes.reshape(-1),
    )
    return classes


def remove_faint_brown(
    classes: PixelClasses, rgb: RgbArray, model: StainModel, min_density: float
) -> PixelClasses:
    """Clear, in place, the BROWN of the contiguous `classes` where DAB's density is under `min_density`."""
    tables = build_density_tables(model.glass) * compute_unmixing_matrix(model)[1, :, None]
    _clear_faint_pixels(
        np.ascontiguousarray(rgb).reshape(-1), tables, np.float32(min_density), classes.reshape(-1)
    )
    return classes


def compute_stain_mask(classes: PixelClasses) -> BoolArray:
    """Return a [y, x] mask of BROWN, and of NEAR_BLACK row or column runs with BROWN at both ends.

    A pixel's result depends only on pixels within MAX_BLACK_RUN_PX.
    """
    stain: BoolArray = classes == BROWN
    _fill_enclosed_runs(np.ascontiguousarray(classes), np.flatnonzero(classes == NEAR_BLACK), stain)
    return stain


@lru_cache(maxsize=64)
def build_density_tables(glass: Color) -> FloatArray:
    """The [channel, level] optical densities. Callers must not modify them."""
    light = np.maximum(np.arange(256), 1) / np.maximum(glass, 1)[:, None]
    tables: FloatArray = -np.log10(light).astype(np.float32)
    return tables


def _unmix_stain(rgb: RgbArray, glass: Color, weights: FloatArray) -> FloatArray:
    density = np.empty(rgb.shape[:-1], np.float32)
    tables = build_density_tables(glass) * weights[:, None]
    _sum_channels(np.ascontiguousarray(rgb).reshape(-1), tables, density.reshape(-1))
    return density


@numba.njit(cache=True, nogil=True)
def _sum_channels(rgb: RgbArray, tables: FloatArray, sums: FloatArray) -> None:
    for i in range(len(sums)):
        sums[i] = tables[0, rgb[3 * i]] + tables[1, rgb[3 * i + 1]] + tables[2, rgb[3 * i + 2]]


@numba.njit(cache=True, nogil=True)
def _fill_hue_classes(rgb: RgbArray, gains: FloatArray, limits: FloatArray, classes: PixelClasses) -> None:
    min_chroma, near_black = limits[0], limits[1]
    red_gain, green_gain, blue_gain = gains[0], gains[1], gains[2]
    for i in range(len(classes)):
        red = np.float32(rgb[3 * i]) * red_gain
        green = np.float32(rgb[3 * i + 1]) * green_gain
        blue = np.float32(rgb[3 * i + 2]) * blue_gain
        # Red is the largest channel exactly where the hue runs from 300 through 60 degrees.
        warm = (red >= green) & (red >= blue) & ((red - green >= min_chroma) | (red - blue >= min_chroma))
        dark = (red < near_black) & (green < near_black) & (blue < near_black)
        classes[i] = BROWN if warm else (NEAR_BLACK if dark else 0)


@numba.njit(cache=True, nogil=True)
def _clear_faint_pixels(
    rgb: RgbArray, tables: FloatArray, min_density: np.float32, classes: PixelClasses
) -> None:
    # Eight classes at a time are tested for BROWN. A branch for each pixel would often be mispredicted.
    words = classes[: len(classes) // 8 * 8].view(np.uint64)
    for word in range(len(words) + 1):
        if word == len(words) or words[word] & np.uint64(BROWN * 0x0101010101010101):
            for index in range(8 * word, min(8 * word + 8, len(classes))):
                i, red, green, blue = (
                    np.uint64(index),
                    np.uint64(3 * index),
                    np.uint64(3 * index + 1),
                    np.uint64(3 * index + 2),
                )
                density = tables[0, rgb[red]] + tables[1, rgb[green]] + tables[2, rgb[blue]]
                classes[i] &= NEAR_BLACK | np.uint8(density >= min_density) * BROWN


@numba.njit(cache=True, nogil=True)
def _fill_enclosed_runs(classes: PixelClasses, near_black: NDArray[np.intp], stain: BoolArray) -> None:
    height, width = classes.shape
    for index in near_black:
        y, x = divmod(index, width)
        for down in range(2):
            right = 1 - down
            if y < down or x < right or classes[y - down, x - right] != BROWN:
                continue
            for length in range(1, MAX_BLACK_RUN_PX + 1):
                end_y, end_x = y + length * down, x + length * right
                if end_y == height or end_x == width or classes[end_y, end_x] == 0:
                    break
                if classes[end_y, end_x] == BROWN:
                    for step in range(length):
                        stain[y + step * down, x + step * right] = True
                    break
