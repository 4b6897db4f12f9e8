"""Training data and hyperparameters."""

from dataclasses import dataclass
from typing import Literal

from pydantic import Field

from pdl1_assets.domain.arrays import FloatArray, RgbArray
from pdl1_assets.domain.base import ConfigSection

Backbone = Literal["vit-tiny", "resnet18", "densenet121"]

PATCH_PX = 256
"""The side length of the paper's patches, at PUBLISHED_PIPELINE_MPP."""


class Schedule(ConfigSection):
    epochs: int = Field(ge=1)
    batch_size: int = Field(default=256, ge=1)
    learning_rate: float = Field(default=3e-4, gt=0)
    weight_decay: float = Field(default=0, ge=0)
    seed: int = Field(default=0, ge=0)


class RoiTraining(ConfigSection):
    backbone: Backbone
    input_px: int
    """The side length to which a 64 um tile is resized for the network."""
    tiles_per_class: int
    """The maximum per slide."""


@dataclass(frozen=True)
class PointField:
    """An image in which every nucleus is marked. Points are (n, 2): x and y from the top left corner."""

    name: str
    rgb: RgbArray
    points_px: FloatArray


@dataclass(frozen=True)
class PatientSlide:
    slide_id: str
    name: str
    patient: str
    is_control: bool
