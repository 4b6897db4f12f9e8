"""Array types. Images are indexed [y, x] and hold 8-bit RGB."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
FloatArray = NDArray[np.floating[Any]]
IntArray = NDArray[np.integer[Any]]
RgbArray = NDArray[np.uint8]
Color = tuple[float, float, float]


class LazyImage(Protocol):
    """An RGB image that may be larger than memory. A NumPy array is one.

    Pure black marks what the scanner never scanned.
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, window: tuple[slice, slice], /) -> RgbArray: ...
