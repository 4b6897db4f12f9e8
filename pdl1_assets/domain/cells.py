"""The cell table, and the configuration of membrane measurement and TPS*."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from pdl1_assets.domain.arrays import FloatArray, IntArray, RgbArray
from pdl1_assets.domain.base import ConfigSection

CELL_MPP = 0.5
PUBLISHED_PIPELINE_MPP = 0.25
OUTLINE_RAYS = 16
NUCLICK_WIDTH = 32
INTENSITY_THRESHOLDS_OD = (0.2, 0.4)
"""The membrane densities from which a positive cell has intensity 2 and 3."""


class MembraneConfig(ConfigSection):
    """Where around a nucleus its stain is measured."""

    reach_um: float = Field(default=4.0, ge=1, le=8)
    """How far beyond the nucleus the membrane may lie. A cell never grows into its neighbour."""


class TpsConfig(ConfigSection):
    """TPS*: skip the largest fraction m of cells, count the next k, and call those above t positive."""

    method: Literal["corrected", "published"] = "corrected"
    """Published: always k cells. Corrected: fewer where they run into lymphocytes, more past 50,000 cells."""
    m: float = Field(default=0.06, ge=0, lt=1)
    k: int = Field(default=3000, ge=1)
    t: float = Field(default=0.15, ge=0, lt=1)
    """The brown fraction above which a cell is positive. With the published brown rule: 0.1 unless set."""
    lymphocyte_um2: float = Field(default=36, ge=0)
    """Corrected: a nucleus under this area, and under half the largest counted one, is not counted."""


@dataclass(frozen=True)
class Cells:
    """One entry per cell, in float32. Positions count from the image's top left corner."""

    x_um: FloatArray
    y_um: FloatArray
    area_um2: FloatArray
    brown_fraction: FloatArray
    """The fraction of the circumference with membrane stain; as published, of the dilated mask."""
    radii_um: FloatArray
    """The nucleus's outline: (n, 16) distances from its centre, at equal angles from +x towards +y."""
    # The columns below are None in a table that version 1 of `cell_table` wrote.
    brown_fraction_low: FloatArray | None = None
    brown_fraction_high: FloatArray | None = None
    """The brown fraction at the highest and at the lowest plausible DAB threshold."""
    broad_fraction: FloatArray | None = None
    """The fraction of the circumference with a thin or a broad ridge of DAB."""
    membrane_dab_od: FloatArray | None = None
    """The mean peak density of the stained part of the membrane, or 0 if no part is stained."""
    cytoplasm_dab_od: FloatArray | None = None
    nucleus_dab_od: FloatArray | None = None

    def __len__(self) -> int:
        return len(self.x_um)


@dataclass(frozen=True)
class LabelledField:
    """An image in whose labels 0 is background and each other value is one nucleus."""

    name: str
    rgb: RgbArray
    labels: IntArray
