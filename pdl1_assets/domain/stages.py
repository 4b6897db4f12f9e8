"""The stages of Yan et al. (2024), as choices in an assay's file."""

from dataclasses import dataclass
from typing import Literal, Self

from pydantic import model_validator

from pdl1_assets.domain.arrays import BoolArray, FloatArray
from pdl1_assets.domain.base import ConfigSection
from pdl1_assets.domain.models import Role

PUBLISHED_T = 0.1
MIN_ROI_PROBABILITY = 0.5


class StageConfig(ConfigSection):
    """The default is the bundled nucleus detector on all tissue. A lab trains the other networks."""

    roi: Literal["tissue", "classifier"] = "tissue"
    detector: Literal["finder", "cfcrn"] = "finder"
    segmenter: Literal["finder", "nuclick", "sam"] = "finder"
    brown: Literal["corrected", "published"] = "corrected"
    sam_model: str = "facebook/sam-vit-base"
    """A name on the Hugging Face hub, or a directory."""

    @model_validator(mode="after")
    def _validate_segmenter(self) -> Self:
        if self.detector == "cfcrn" and self.segmenter == "finder":
            raise ValueError("the detector cfcrn gives only points: set segmenter to nuclick or sam")
        return self

    def get_missing_setting(self, role: Role) -> str | None:
        """Return the TOML line that enables the released model of `role`, or None if none is needed."""
        if role not in _SETTING_BY_ROLE:
            return None
        key, value = _SETTING_BY_ROLE[role]
        return None if getattr(self, key) == value else f'{key} = "{value}"'


_SETTING_BY_ROLE: dict[Role, tuple[str, str]] = {
    "roi_classifier": ("roi", "classifier"),
    "cell_finder": ("detector", "finder"),
    "cell_detector": ("detector", "cfcrn"),
    "cell_segmenter": ("segmenter", "nuclick"),
}


@dataclass(frozen=True)
class RoiPrediction:
    """`chance` is each tile's ROI probability, 1 outside the tissue, or None without a classifier."""

    chance: FloatArray | None = None

    @property
    def rejected_tiles(self) -> BoolArray | None:
        return None if self.chance is None else self.chance < MIN_ROI_PROBABILITY
