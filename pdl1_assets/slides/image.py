"""An open slide image of any format, read in sRGB at any pixel size."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from pdl1_assets.domain.arrays import LazyImage, RgbArray
from pdl1_assets.domain.errors import ErrorCode, InputError
from pdl1_assets.domain.slides import ImageGeometry, get_resampled_shape
from pdl1_assets.slides.errors import UnsupportedFormatError

# Scanners round their levels: one at 4.0003x, or 1.01 um, still serves a request for 1 um.
LEVEL_TOLERANCE = 1.12
MAX_READ_SIDE = 4096

ReadRegion = Callable[[int, int, int, int], np.ndarray]
ColorTransform = Callable[[RgbArray], RgbArray]


@dataclass(frozen=True)
class Level:
    """One level of a pyramid. `read(top, left, height, width)` takes a region inside the level."""

    height: int
    width: int
    downsample: float
    read: ReadRegion
    color_transform: ColorTransform | None = None
    """Converts the colours that `read` returns to sRGB. `ResampledLevel` applies it after resizing."""

    def read_checked(self, top: int, left: int, height: int, width: int) -> np.ndarray:
        """Like `read`, but a decoding error is raised as an InputError that gives its position."""
        try:
            return self.read(top, left, height, width)
        except (InputError, MemoryError):
            raise
        except NotImplementedError as error:
            raise UnsupportedFormatError(f"a variant of its codec ({error})") from error
        except Exception as error:  # every codec has an error type of its own
            x, y = (round(edge * self.downsample) for edge in (left, top))
            raise InputError(
                f"The image data near x={x}, y={y} px is damaged ({error}). "
                "Copy the file from the scanner again, or rescan the slide.",
                ErrorCode.DAMAGED,
            ) from error


@dataclass(frozen=True)
class SlideImage:
    """The scanned area in 8-bit RGB, without any label or overview. Unscanned pixels are black."""

    vendor: str
    levels: Sequence[Level]
    stated_mpp: tuple[float, float] | None
    scanner: str | None = None
    origin: tuple[int, int] = (0, 0)
    """The position of the scanned area on the whole glass: x and y at full resolution."""
    icc_profile: bytes | None = None
    """The profile that the file embeds."""
    scene_count: int = 1
    """More than 1 if separate images were arranged side by side, in coordinates that other programs lack."""
    orientation: int = 1
    """The EXIF orientation that `levels` apply."""

    @property
    def geometry(self) -> ImageGeometry:
        return ImageGeometry(self.levels[0].width, self.levels[0].height, self.scene_count, self.orientation)

    @property
    def scanner_name(self) -> str:
        return self.scanner or self.vendor

    def with_color_transform(self, transform: ColorTransform | None) -> "SlideImage":
        return replace(self, levels=[replace(level, color_transform=transform) for level in self.levels])

    def resample_to_mpp(self, source_mpp: float, target_mpp: float) -> LazyImage:
        downsample, base = target_mpp / source_mpp, self.levels[0]
        return ResampledLevel(
            select_level(self.levels, downsample), get_resampled_shape(base.height, base.width, downsample)
        )


def select_level(levels: Sequence[Level], downsample: float) -> Level:
    """Return the coarsest level that is fine enough for `downsample`, or else the first."""
    candidates = [level for level in levels if level.downsample <= downsample * LEVEL_TOLERANCE]
    return max(candidates, key=lambda level: level.downsample, default=levels[0])


@dataclass(frozen=True)
class ResampledLevel:
    """A level at another size: averaged when it shrinks, bilinear when it grows."""

    level: Level
    shape: tuple[int, int, int]

    def __getitem__(self, window: tuple[slice, slice], /) -> RgbArray:
        top, bottom, _ = window[0].indices(self.shape[0])
        left, right, _ = window[1].indices(self.shape[1])
        rgb = self.read(top, left, bottom - top, right - left)
        return self.level.color_transform(rgb) if self.level.color_transform else rgb

    def read(self, top: int, left: int, height: int, width: int) -> RgbArray:
        """Return a region in the level's own colours."""
        bottom, right = top + height, left + width
        side = max(1, int(MAX_READ_SIDE * self.shape[1] / self.level.width))
        if max(height, width) <= side:
            return self._resize_block(top, bottom, left, right)
        rgb = np.empty((height, width, 3), np.uint8)
        for y in range(top, bottom, side):
            for x in range(left, right, side):
                block = self._resize_block(y, min(y + side, bottom), x, min(x + side, right))
                rgb[y - top : y - top + side, x - left : x - left + side] = block
        return rgb

    def _resize_block(self, top: int, bottom: int, left: int, right: int) -> RgbArray:
        step_y, step_x = self.level.height / self.shape[0], self.level.width / self.shape[1]
        size = (right - left, bottom - top)
        if step_x >= 1 and step_y >= 1:
            y, x = round(top * step_y), round(left * step_x)
            source = self._read_source(y, x, round(bottom * step_y), round(right * step_x))
            if source.shape[1::-1] == size:
                return source
            from pdl1_assets.slides.area_resize import shrink_image

            return shrink_image(source, *size)
        y, x = max(0, int(top * step_y) - 1), max(0, int(left * step_x) - 1)
        source = self._read_source(y, x, math.ceil(bottom * step_y) + 1, math.ceil(right * step_x) + 1)
        to_source = np.array(
            [[step_x, 0, (left + 0.5) * step_x - 0.5 - x], [0, step_y, (top + 0.5) * step_y - 0.5 - y]]
        )
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        enlarged = cv2.warpAffine(source, to_source, size, flags=flags, borderMode=cv2.BORDER_REPLICATE)
        return np.asarray(enlarged, np.uint8)

    def _read_source(self, top: int, left: int, bottom: int, right: int) -> RgbArray:
        bottom, right = min(bottom, self.level.height), min(right, self.level.width)
        return self.level.read_checked(top, left, bottom - top, right - left)
