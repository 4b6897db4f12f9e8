"""The input features of slide classifiers."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from pdl1_assets.domain.arrays import BoolArray, FloatArray


@dataclass(frozen=True)
class TileEmbeddings:
    mask: BoolArray
    vectors: FloatArray
    """A row for each marked tile, counted row by row."""

    @classmethod
    def create_empty(cls, mask: BoolArray) -> Self:
        return cls(mask, np.empty((int(mask.sum()), 0), np.float32))

    def select_vectors(self, roi: BoolArray) -> FloatArray:
        return self.vectors[roi[self.mask]]


@dataclass(frozen=True)
class SlideSummary:
    """A slide's ROI as the paper's three representations. A model reads only those that it needs."""

    tiles: int
    histogram: FloatArray
    average: FloatArray | None = None
    clusters: FloatArray | None = None
