"""Control slides, which distinguish a weak staining run from negative patients."""

from dataclasses import dataclass
from datetime import datetime

from pydantic import Field

from pdl1_assets.domain.base import ConfigSection
from pdl1_assets.domain.manifest import ControlRole


class ControlLimits(ConfigSection):
    min_share_of_baseline: float = Field(default=0.75, gt=0, le=1)
    """A positive control is weak below this fraction of the accepted strength."""
    min_strength: float = Field(default=0.1, ge=0)
    """Below this optical density a positive control has failed, baseline or not."""
    max_negative_percent: float = Field(default=0.3, ge=0)
    """The maximum DAB-stained percentage of a negative control's area."""


@dataclass(frozen=True)
class ControlReading:
    """Both are NaN where there is no tissue."""

    strength: float
    """The mean DAB optical density of the most stained 1% of the ROI."""
    stained_percent: float


@dataclass(frozen=True)
class Control:
    role: ControlRole
    baseline: float | None
    """The strength that the lab accepted for this control's lot."""


@dataclass(frozen=True)
class ControlRun:
    """A row of the view control_results. The measures are None until the slide has been read."""

    slide_id: str
    slide: str
    assay: str
    batch: str | None
    control_role: ControlRole
    control_lot: str | None
    scanner: str
    strength: float | None
    stained_percent: float | None
    baseline: float | None
    baseline_sd: float | None
    verdict: str
    message: str | None
    registered_at: datetime
