"""Convert stored samples to 8-bit RGB: channel order, bit depth, YCbCr and orientation."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate
from threading import Lock
from typing import Any, TypeVar

import cv2
import numpy as np

from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.errors import InputError
from pdl1_assets.slides.errors import NotBrightfieldError
from pdl1_assets.slides.image import Level, ReadRegion, ResampledLevel
from pdl1_assets.slides.probing import has_same_colors, sample_pixels

Value = TypeVar("Value")
Color = tuple[int, int, int]

PRIMARY_NAME = re.compile(r"(?<![a-z])(?:(r|red)|(g|green)|(b|blue))(?![a-z])", re.IGNORECASE)
PRIMARY_BY_COLOR = {(255, 0, 0): 0, (0, 255, 0): 1, (0, 0, 255): 2}
BIT_DEPTHS = (8, 10, 12, 14, 16)
# By EXIF orientation: whether to transpose the stored image, then to reverse its rows, then its columns.
ORIENTATIONS = {
    2: (False, False, True),
    3: (False, True, True),
    4: (False, True, False),
    5: (True, False, False),
    6: (True, False, True),
    7: (True, True, True),
    8: (True, True, False),
}


def compute_once(function: Callable[[], Value]) -> Callable[[], Value]:
    """Like `functools.cache`, but concurrent callers wait for the first."""
    cached, lock = cache(function), Lock()

    def get_value() -> Value:
        with lock:
            return cached()

    return get_value


def validate_axes(axes: str, shape: Sequence[int], dtype: np.dtype[Any] | None) -> None:
    """Accept one grey, RGB or RGBA image, or a stack of them on the Z axis."""
    sizes = {axis: size for axis, size in zip(axes, shape, strict=True) if axis not in "YXZ" and size > 1}
    if sizes not in ({}, {"S": 3}, {"S": 4}, {"C": 3}):
        if set(sizes) <= {"C", "S"}:
            raise NotBrightfieldError(f"{np.prod(list(sizes.values()))} channels")
        raise InputError(
            f"This is a sequence of images (axes {axes}, sizes {tuple(shape)}), and not one slide. "
            "Export each image as a file of its own."
        )
    if dtype is None or dtype.kind != "u" or dtype.itemsize > 2:
        raise InputError(
            f"The samples are {dtype}, not unsigned 8 to 16 bits. Export the image as 8-bit RGB."
        )


def get_channel_order(names: Sequence[str | None], colors: Sequence[Color | None]) -> list[int] | None:
    """Return the indices of red, green and blue among three channels, or None if nothing states them."""
    matches = [PRIMARY_NAME.search(name or "") for name in names]
    by_name = [match.lastindex - 1 if match and match.lastindex else None for match in matches]
    by_color = [PRIMARY_BY_COLOR.get(color) if color else None for color in colors]
    stated = [primaries for primaries in (by_name, by_color) if len(primaries) == 3]
    stated = [primaries for primaries in stated if set(primaries) == {0, 1, 2}]
    if len(stated) == 2 and by_name != by_color:
        raise InputError(
            f"The channel names {list(names)} contradict the channel colours {list(colors)}, so red and blue "
            "could be swapped. Export the image as 8-bit RGB."
        )
    return [stated[0].index(primary) for primary in range(3)] if stated else None


def create_array_reader(
    open_array: Callable[[], Any], axes: str, z_index: int = 0, channel_order: list[int] | None = None
) -> ReadRegion:
    """Read (height, width[, channels]) regions from an array whose other `axes` are Z or have size 1."""
    get_array = compute_once(open_array)

    def read(top: int, left: int, height: int, width: int) -> np.ndarray:
        window = {
            "Y": slice(top, top + height),
            "X": slice(left, left + width),
            "Z": slice(z_index, z_index + 1),
        }
        block = np.asarray(get_array()[tuple(window.get(axis, slice(None)) for axis in axes)])
        pixels = np.moveaxis(block, (axes.index("Y"), axes.index("X")), (0, 1)).reshape(height, width, -1)
        return pixels[..., channel_order] if channel_order else pixels

    return read


def infer_bit_depth(levels: Sequence[Level], stated_bits: int | None) -> int:
    """Return the significant bits of the samples in `levels`. Glass is near the top of the range.

    Converters often state 16 bits for a 12-bit camera, or 12 for samples that they scaled to 16.
    """
    brightest = max(np.percentile(sample_pixels(level)[:, :3], 99.9) for level in levels)
    candidates = [stated_bits] if stated_bits and 8 < stated_bits < 16 else []
    return next(bits for bits in (*candidates, *BIT_DEPTHS) if brightest < 2**bits)


def convert_to_rgb(pixels: np.ndarray, bit_depth: int = 16) -> RgbArray:
    """8-bit RGB from grey or RGB samples, with or without alpha. A transparent pixel becomes black."""
    if pixels.itemsize == 2:
        pixels = np.minimum(pixels >> (bit_depth - 8), 255).astype(np.uint8)
    if pixels.ndim == 2 or pixels.shape[2] == 1:
        return np.asarray(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB), np.uint8)
    if pixels.shape[2] == 3:
        return np.ascontiguousarray(pixels)
    if pixels.shape[2] == 2:
        pixels = np.ascontiguousarray(pixels[..., [0, 0, 0, 1]])
    rgb = np.asarray(cv2.cvtColor(pixels, cv2.COLOR_RGBA2RGB), np.uint8)
    rgb[pixels[..., 3] < 128] = 0
    return rgb


def convert_level_to_rgb(level: Level, bit_depth: int) -> Level:
    return replace(level, read=lambda *region: convert_to_rgb(level.read(*region), bit_depth))


def correct_ycbcr(level: Level) -> Level:
    """Convert an 8-bit level to RGB if its samples turn out to be YCbCr.

    Converters copy JPEG and JPEG 2000 tiles under the wrong photometric tag, level by level, and JPEG 2000
    has no marker that says so. The samples do: see `is_ycbcr`.
    """
    needs_conversion = compute_once(lambda: is_ycbcr(sample_pixels(level)))

    def read(top: int, left: int, height: int, width: int) -> RgbArray:
        pixels: RgbArray = level.read(top, left, height, width)
        if not needs_conversion():
            return pixels
        ycrcb = np.ascontiguousarray(pixels[..., [0, 2, 1]])
        rgb = np.asarray(cv2.cvtColor(ycrcb, cv2.COLOR_YCrCb2RGB), np.uint8)
        rgb[pixels.max(axis=2) < 8] = 0
        return rgb

    return replace(level, read=read)


def verify_reduced_levels(levels: Sequence[Level]) -> list[Level]:
    """Compute each 8-bit level whose colours differ from the next finer one's from that level instead.

    libvips, for one, converts each level of a JPEG 2000 pyramid to YCbCr once more than the last.
    """

    def verify_level(finer: Level, level: Level) -> Level:
        computed = ResampledLevel(finer, (level.height, level.width, 3))
        get_reader = compute_once(lambda: level.read if has_same_colors(finer, level) else computed.read)
        return replace(level, read=lambda *region: get_reader()(*region))

    return list(accumulate(levels, verify_level))


def is_ycbcr(pixels: np.ndarray) -> bool:
    """Whether (n, 3) brightfield `pixels` have a bright first channel and two that stay near 128.

    In RGB, all three channels are high in the brightest pixels, and they vary together.
    """
    pixels = pixels[pixels.max(axis=1) >= 8].astype(np.float32)
    if len(pixels) == 0:
        return False
    brightest = np.median(pixels[pixels[:, 0] >= np.percentile(pixels[:, 0], 95)], axis=0)
    is_neutral = np.abs(brightest[1:] - 128).max() < 20 and brightest[0] > brightest[1:].max() + 30
    spread = pixels.std(axis=0)
    return bool(is_neutral and spread[1:].max() < max(0.7 * spread[0], 4))


def orient_level(level: Level, orientation: int | None) -> Level:
    """Rotate or mirror a level as its EXIF or TIFF `orientation` says that it is displayed."""
    if orientation not in ORIENTATIONS:
        return level
    is_transposed, reverses_rows, reverses_columns = ORIENTATIONS[orientation]
    level_height, level_width = (level.width, level.height) if is_transposed else (level.height, level.width)

    def read(top: int, left: int, height: int, width: int) -> np.ndarray:
        top = level_height - top - height if reverses_rows else top
        left = level_width - left - width if reverses_columns else left
        if is_transposed:
            pixels = level.read(left, top, width, height).swapaxes(0, 1)
        else:
            pixels = level.read(top, left, height, width)
        return np.ascontiguousarray(pixels[:: -1 if reverses_rows else 1, :: -1 if reverses_columns else 1])

    return replace(level, height=level_height, width=level_width, read=read)
