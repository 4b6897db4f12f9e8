"""The images that the detector is trained on, by the kind of label that they have."""

from dataclasses import dataclass
from typing import Literal

from pdl1_assets.domain.arrays import FloatArray, IntArray, RgbArray
from pdl1_assets.domain.tissue import StainModel

Source = Literal[
    "sections", "close_ups", "points", "her2", "markers", "nuclear", "lymphoma", "gastric", "acellular"
]
"""A group of images that is sampled with a fixed probability, whatever its size."""


@dataclass(frozen=True)
class OutlinedImage:
    """H&E with (y, x) instance labels."""

    source: Source
    rgb: RgbArray
    labels: IntArray
    mpp: float


@dataclass(frozen=True)
class PointImage:
    """H&E at CELL_MPP with (n, 2) points as x and y. Some nuclei may be unmarked."""

    source: Source
    rgb: RgbArray
    points_px: FloatArray


@dataclass(frozen=True)
class IhcImage:
    """Unlabelled IHC at CELL_MPP, with the stain model of the slide or field that it was cut from."""

    source: Source
    rgb: RgbArray
    stain_model: StainModel


TrainingImage = OutlinedImage | PointImage | IhcImage
