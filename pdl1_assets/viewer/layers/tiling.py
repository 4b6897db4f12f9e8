"""The tile grid and the cache that all layers use."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from threading import Lock
from typing import Generic, TypeVar

import cv2
import numpy as np
from numpy.typing import NDArray

from pdl1_assets.analysis.blocks import Window
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.slides import SlideMetadata, get_resampled_shape

TILE_PX = 512
OVERLAY_MPP = 0.125
"""Finer than any scan, so that outlines stay sharp beyond full resolution."""

Rgba = NDArray[np.uint8]
Value = TypeVar("Value")


def get_level_shape(shape: tuple[int, ...], pyramid_level: int) -> tuple[int, int, int]:
    return -(-shape[0] >> pyramid_level), -(-shape[1] >> pyramid_level), 3


def get_overlay_shape(metadata: SlideMetadata) -> tuple[int, int, int]:
    return get_resampled_shape(metadata.height_px, metadata.width_px, OVERLAY_MPP / metadata.mpp)


def get_tile_window(shape: tuple[int, ...], column: int, row: int) -> Window:
    top, left = row * TILE_PX, column * TILE_PX
    if not (0 <= top < shape[0] and 0 <= left < shape[1]):
        raise UsageError("That tile lies outside the slide.")
    return slice(top, min(top + TILE_PX, shape[0])), slice(left, min(left + TILE_PX, shape[1]))


def create_blank_tile(window: Window) -> Rgba:
    return np.zeros((*(span.stop - span.start for span in window), 4), np.uint8)


def encode_rgba_png(rgba: Rgba) -> bytes:
    return cv2.imencode(".png", cv2.cvtColor(rgba, cv2.COLOR_RGBA2BGRA))[1].tobytes()


class LockedLruCache(Generic[Value]):
    """Unlike `lru_cache`, this creates each value only once under concurrent requests."""

    def __init__(self, size: int) -> None:
        self._size, self._lock = size, Lock()
        self._values: OrderedDict[Hashable, Value] = OrderedDict()

    def find(self, key: Hashable) -> Value | None:
        return self._values.get(key)

    def get(self, key: Hashable, create_value: Callable[[], Value]) -> Value:
        with self._lock:
            self._values[key] = value = self._values.pop(key) if key in self._values else create_value()
            if len(self._values) > self._size:
                self._values.popitem(last=False)
            return value
