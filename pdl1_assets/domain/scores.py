"""Scores, the region that they are taken over, and the checks that release them."""

import math
from dataclasses import dataclass
from enum import IntEnum
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.results import Metadata

Region = Literal["all_tissue", "drawn_tumor"]

INDETERMINATE = "indeterminate"
PROBABILITY = "positive_probability"
"""The `measure` of a slide classifier's score."""


@dataclass(frozen=True)
class Roi:
    """The region that a score is taken over. `RoiGeometry` tests points and pixels against it."""

    mask: BoolArray
    """Whole tiles, for tile-level models: centred in any drawn tumour, and clear of drawn exclusions."""
    with_artefacts: BoolArray
    """The same before drawn exclusions were taken out. Neither excludes detected artefacts."""
    area_mm2: float
    region: Region
    pieces: IntArray
    """Per tile, the number of its piece where distant pieces might be control tissue; else 0."""
    outline_wkb: NDArray[np.uint8] | None = None
    """The exact extent in micrometres, as well-known binary. None if it is the tiles of `mask`."""
    outline_tiles: BoolArray | None = None
    artefact_tiles: BoolArray | None = None
    """The tiles with detected non-specific stain, whatever is drawn. Versions 1 and 2 stored none."""
    doubtful_stain: BoolArray | None = None
    """At ARTEFACT_MPP, the region's doubtful stain that no annotation resolves. None if there is none."""
    obscured_stain: BoolArray | None = None
    """The same for the spots that may be stained cells, within the non-specific stain that was left out."""

    @property
    def tiles(self) -> BoolArray:
        """The tiles that hold any part of the region."""
        return self.mask if self.outline_tiles is None else self.outline_tiles


@dataclass(frozen=True)
class Histogram:
    """The percentage of ROI pixels in each bin of colour distance from brown."""

    percent: FloatArray


@dataclass(frozen=True)
class Score:
    """A value from 0 to its measure's maximum. One that cannot be computed is None with a reason, never 0."""

    measure: str
    region: Region
    value: float | None = None
    category: str | None = None
    reason: str | None = None
    deciding_pieces: int = 0
    """The size of a set of possible control pieces whose removal changes the category; else 0."""
    ci_low: float | None = None
    ci_high: float | None = None
    borderline: bool | None = None
    """Whether the interval spans a cut-off. All three are None for a measure without an interval."""
    reviewed: bool = False
    """A reader's answers on a random sample of the cells are in the value."""
    provisional: bool = False
    """The value may not be used until the cells are reviewed. `reason` says why."""

    def get_metadata(self) -> Metadata:
        return {
            self.measure: self.value,
            "ci_low": self.ci_low,
            "ci_high": self.ci_high,
            "borderline": self.borderline,
            "category": self.category,
            "region": self.region,
            "note": self.reason,
            "reviewed": self.reviewed,
            "provisional": self.provisional,
        }


def format_rounded_down(percent: float, digits: int) -> str:
    """Round down, so that a value just under a cut-off is never displayed as the cut-off."""
    return f"{math.floor(round(percent * 10**digits, 8)) / 10**digits:.{digits}f}"


def format_interval(low: float, high: float) -> str:
    digits = 2 if 0 < high < 1 else 1
    return f"{format_rounded_down(low, digits)} to {format_rounded_down(high, digits)}"


class Tier(IntEnum):
    """A failure makes those of later tiers meaningless, so a hold names only the earliest."""

    BRIGHTFIELD = 1
    COLOUR = 2
    STAIN_TYPE = 3
    TISSUE = 4
    QUALITY = 5
    CELL_COUNT = 6
    CELLS = 7
    CONTROL = 8
    UNMEASURED = 9


@dataclass(frozen=True)
class CheckResult:
    check_name: str
    tier: Tier
    passed: bool
    observed: float | None
    message: str
    low: float | None = None
    high: float | None = None
    label: str = ""
    unit: str = ""
    title: str = ""
