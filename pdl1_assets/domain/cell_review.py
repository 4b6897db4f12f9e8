"""The sampled review of cells, and the definition of the measures that it corrects."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray

UNANSWERED = -1
DEFAULT_SAMPLE_SIZE = 60
MIN_ANSWER_COUNT = 30
"""A sample with fewer answers releases no score."""
MAX_REVIEW_MPP = 0.55
"""A slide with a larger pixel size does not get its assay's `review_measures`."""


@dataclass(frozen=True)
class CellRatio:
    """Defines a measure as 100 times the ratio of two totals over the cells of the ROI."""

    stained_classes: tuple[int, ...]
    """The classes whose stained cells enter the numerator."""
    weight: Literal["count", "intensity", "area"] = "count"
    """What such a cell adds. The denominator is the tumour area for "area", else the tumour cell count."""
    max_distance_um: float = 0
    """How far outside the tumour area an immune cell still counts."""
    min_tumor_cell_count: int = 100


@dataclass(frozen=True)
class ReviewAnswers:
    """One entry per cell that was drawn or answered. The drawn cells are in the order of their draw.

    Entries are matched to the cell table by position.
    """

    x_um: FloatArray = field(default_factory=lambda: np.empty(0))
    y_um: FloatArray = field(default_factory=lambda: np.empty(0))
    classes: IntArray = field(default_factory=lambda: np.empty(0, np.int8))
    """Indices into CLASS_NAMES, or UNANSWERED."""
    positives: IntArray = field(default_factory=lambda: np.empty(0, np.int8))
    """The reader's stain call, 1 or 0. With UNANSWERED, the measured stain applies."""
    is_drawn: BoolArray = field(default_factory=lambda: np.empty(0, bool))
    """False for a cell that the reader chose. Such cells count only as part of a census."""
    design: bytes | None = None
    """That of the latest `ReviewSample`."""
    mpp: float = 1.0
    """The slide's current pixel size, which may have been corrected since `design` was created."""

    def __len__(self) -> int:
        return len(self.classes)


@dataclass(frozen=True)
class ReviewSample:
    indices: IntArray
    """The newly drawn rows of the cell table, in the order in which they are to be shown."""
    design: bytes
    """Every cell's stratum. It is fixed at the first draw, so that the sample outlives a new classifier."""
