"""Registered slides, their metadata and their status."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Literal, Self

from pdl1_assets.domain.manifest import ControlRole, Presence

Status = Literal["waiting", "scored", "held", "rejected", "duplicate"]


def get_suffix(name: str) -> str:
    """The lower-case suffix of a file name or path. Compressed GeoJSON has the suffix `.geojson`."""
    stem, suffix = os.path.splitext(name.lower())  # noqa: PTH122 - pathlib is too slow for inbox listings
    return ".geojson" if suffix in (".gz", ".zip") and stem.endswith(".geojson") else suffix


def get_file_stem(path: Path) -> str:
    """The file's name without its suffix, where `.ome.tif` and `.geojson.gz` count as one."""
    return Path(path.stem).stem if path.stem.lower().endswith((".ome", ".geojson")) else path.stem


def get_resampled_shape(height: int, width: int, downsample: float) -> tuple[int, int, int]:
    return max(1, round(height / downsample)), max(1, round(width / downsample)), 3


@dataclass(frozen=True)
class Slide:
    """A registered slide. Its identity is its content; its path and name are labels."""

    slide_id: str
    content_hash: str
    path: Path
    signature: str
    """The sizes and times of its files when they were hashed."""
    assay: str
    manifest_mpp: float | None
    fallback_mpp: float | None
    """From `--mpp`: used only where the file states no pixel size."""
    control_role: ControlRole | None = None
    control_lot: str | None = None
    control_tissue: Presence | None = None


@dataclass(frozen=True)
class ImageGeometry:
    """What pixel coordinates refer to. A newer reader may give the same file another geometry."""

    width_px: int | None = None
    """None, like `height_px`, if unknown."""
    height_px: int | None = None
    scene_count: int = 1
    orientation: int = 1

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        return cls(**{field.name: values[field.name] for field in fields(cls) if field.name in values})

    def matches(self, other: "ImageGeometry") -> bool:
        """An unknown size of `self` matches any size."""
        return all(value in (None, getattr(other, name)) for name, value in vars(self).items())


@dataclass(frozen=True)
class SlideMetadata:
    """The scanned area at full resolution. Holds nothing that could name a patient."""

    width_px: int
    height_px: int
    mpp: float
    vendor: str
    scanner: str
    has_icc_profile: bool = False
    scene_count: int = 1
    orientation: int = 1
    """The EXIF orientation that was applied to the stored pixels. 1 leaves them unchanged."""

    @property
    def size_um(self) -> tuple[float, float]:
        return self.width_px * self.mpp, self.height_px * self.mpp

    @property
    def geometry(self) -> ImageGeometry:
        return ImageGeometry.from_mapping(vars(self))


@dataclass(frozen=True)
class SlideStatus:
    """The status of one submitted file, with its primary score if that is usable."""

    slide_id: str | None
    slide: str
    path: str
    assay: str
    status: Status
    reason: str | None
    measure: str | None
    value: float | None
    category: str | None
    region: str | None
    mpp: float | None
    control_role: str | None
    ci_low: float | None = None
    ci_high: float | None = None
    borderline: bool | None = None
    positive_probability: float | None = None
    predicted: str | None = None
    """The category by the released slide classifier."""
    why_no_probability: str | None = None
    control: str | None = None
    """As in current_scores."""
    reviewed: bool | None = None
    provisional_value: float | None = None
    """Set instead of `value` while the score needs a review of the cells."""
