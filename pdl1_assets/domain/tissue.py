"""The tile grid, and the tissue and stain measurements of a slide."""

import math
from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from pdl1_assets.domain.arrays import BoolArray, Color, FloatArray, LazyImage
from pdl1_assets.domain.base import ConfigSection

TILE_UM = 64
TILE_STORE_MPP = 1.0
OVERVIEW_MPP = 4.0
TISSUE_MARGIN_UM = 32

# Optical density in red, green and blue of one unit of stain (Ruifrok and Johnston, 2001).
HAEMATOXYLIN = (0.650, 0.704, 0.286)
DAB = (0.269, 0.568, 0.778)


class TissueConfig(ConfigSection):
    """Parameters that separate tissue from glass, pen marks and debris."""

    method: Literal["corrected", "published"] = "corrected"
    min_density: float = Field(default=0.012, gt=0)
    """Corrected: the optical density above glass from which a pixel is covered."""
    min_cover: float = Field(default=0.25, gt=0, le=1)
    """Corrected: the covered fraction from which a tile is tissue."""
    f_roi: float = Field(default=0.85, gt=0, le=1)
    """Published: a tile is tissue when a smaller fraction of it is white."""


class DabConfig(ConfigSection):
    """Which pixels count as DAB."""

    min_density: float = Field(default=0.1, gt=0)
    """The least optical density of DAB."""
    min_chroma: float = Field(default=0.05, gt=0, lt=1)
    """How far red exceeds the weakest channel, as a fraction of the glass's intensity. Carbon is neutral."""
    near_black: float = Field(default=0.3, ge=0, lt=1)
    """A pixel that passes less of the glass's light has no reliable hue."""


class IcConfig(ConfigSection):
    """How DAB area becomes an estimate of the immune-cell score."""

    min_speck_um2: float = Field(default=10.0, ge=0, le=200)
    """Smaller specks of stain are dropped."""
    grow_um: float = Field(default=3.0, ge=0, le=20)
    """SP142 stains a cell in dots, so the stain grows by this much to cover the cell."""
    hotspot_mm2: float = Field(default=4.0, gt=0)


class StainingLimits(ConfigSection):
    """The bounds, inclusive, within which each field of Staining passes."""

    max_dark_share: float = 0.5
    min_colorfulness: float = 0.005
    max_eosin_share: float = 0.15
    max_background_dab: float = 0.05
    min_counterstain: float = 0.02
    max_blurred_share: float = 0.35
    max_artefact_share: float = 0.25
    min_tissue_mm2: float = 0.01
    max_glass_tint: float = 0.3
    max_impossible_color_fraction: float = 0.5
    max_other_chromogen_fraction: float = 0.4
    max_nuclear_dab_fraction: float = 0.35
    max_stain_reversal: float = 0.7


@dataclass(frozen=True)
class SlidePixels:
    """A whole slide at TILE_STORE_MPP, and averaged down to OVERVIEW_MPP.

    The tile grid starts at the top left corner; its last row and column may be partial. Beyond
    TISSUE_MARGIN_UM of the tissue, `tiles` gives the enlarged overview, except to the step `tissue_mask`.
    """

    tiles: LazyImage
    overview: LazyImage


@dataclass(frozen=True)
class Tissue:
    """One value per tile. A tile is never both tissue and artefact."""

    mask: BoolArray
    artefact: BoolArray
    glass: Color


@dataclass(frozen=True)
class StainModel:
    """The colours of one slide. A stain vector has unit length, in optical density of red, green and blue.

    DAB has a direction and no strength: scaling by a slide's own DAB would make a negative slide positive.
    """

    glass: Color
    haematoxylin: Color = HAEMATOXYLIN
    dab: Color = DAB
    counterstain: float = 0.0
    """Haematoxylin's optical density in the darker nuclei; 0 where there is none."""


@dataclass(frozen=True)
class IcEstimate:
    """Both percentages are NaN where the ROI is empty."""

    percent: float
    hotspot_percent: float
    stained_fraction: FloatArray
    """Per tile, from 0 to 1; 0 outside the ROI."""
    tissue_um2: FloatArray
    """Per tile."""


@dataclass(frozen=True)
class Staining:
    """The inputs of the staining checks. An unmeasurable value is NaN; fractions run from 0 to 1."""

    dark_share: float
    """Non-empty tiles with a dark background: near 1 for fluorescence."""
    colorfulness: float
    """How far the channels' optical densities differ in the most coloured pixels: 0 for greyscale."""
    eosin_share: float
    """Stained pixels that hold a third, pink stain."""
    background_dab: float
    """DAB's optical density in the palest tenth of the typical tile, away from stained cells."""
    counterstain: float
    """Haematoxylin's optical density in nuclei."""
    blurred_share: float
    """Tiles that are more blurred than the scan's pixel size explains."""
    artefact_share: float
    """The section that lies under pen or debris."""
    tissue_mm2: float
    glass_tint: float = math.nan
    """1 minus the ratio of the glass's darkest channel to its brightest."""
    impossible_color_fraction: float = math.nan
    """Stained pixels with a hue that no histological stain has."""
    other_chromogen_fraction: float = math.nan
    """The chromogen that is not DAB."""
    nuclear_dab_fraction: float = math.nan
    """The DAB that lies in objects with the size and shape of a nucleus."""
    stain_reversal: float = math.nan
    """Positive where brown behaves as the counterstain and blue as the chromogen."""
