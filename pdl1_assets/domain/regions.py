"""Annotated regions, and on-slide control tissue."""

from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Annotated, Literal, Self

import shapely
from pydantic import Field, model_validator

from pdl1_assets.domain.arrays import BoolArray
from pdl1_assets.domain.base import ConfigSection
from pdl1_assets.domain.manifest import Presence

Role = Literal["tumor", "tissue", "exclude", "include", "control"]
UnitFraction = Annotated[float, Field(ge=0, le=1)]

EXPORTED_CLASSES = {"drawn_tumor": "Tumor", "all_tissue": "Scored tissue"}
"""An ROI over all the tissue must not be reimported from QuPath as manually annotated tumour."""


class RegionConfig(ConfigSection):
    """The annotation classes of each role. Matching ignores case, and * matches any text."""

    tumor: tuple[str, ...] = ("Tumor", "Tumour")
    tissue: tuple[str, ...] = (EXPORTED_CLASSES["all_tissue"],)
    """Limits the score to these regions, without calling them tumour."""
    exclude: tuple[str, ...] = ("Necrosis", "Artifact", "Artefact", "Ignore*")
    include: tuple[str, ...] = ("Specific stain",)
    """Overrides the artefact mask: stain in these regions counts, and is not doubtful."""
    control: tuple[str, ...] = ("Control",)

    def get_role(self, class_name: str) -> Role | None:
        classes: dict[Role, tuple[str, ...]] = {
            "exclude": self.exclude,
            "control": self.control,
            "tumor": self.tumor,
            "tissue": self.tissue,
            "include": self.include,
        }
        for role, patterns in classes.items():
            if any(fnmatchcase(class_name.casefold(), pattern.casefold()) for pattern in patterns):
                return role
        return None

    def get_class_name(self, role: Role, preferred_name: str) -> str:
        """Return `preferred_name` if it has `role`, else the first class that has it, if there is one."""
        names = (preferred_name, *getattr(self, role))
        return next((name for name in names if self.get_role(name) == role), preferred_name)


class ControlTissueConfig(ConfigSection):
    """Whether the patient's slide carries control tissue too. A manifest can say so slide by slide."""

    declared: Presence | None = None
    area: tuple[UnitFraction, UnitFraction, UnitFraction, UnitFraction] | None = None
    """The fixed position of control tissue: left, top, right and bottom, as fractions of the image."""
    distant_mm: float = Field(default=0.5, gt=0)
    """Pieces further apart than this may be different specimens."""
    min_piece_mm2: float = Field(default=0.015, ge=0)
    """A smaller fragment is debris. The default is the area of about 100 cells."""

    @model_validator(mode="after")
    def _validate_area(self) -> Self:
        if self.area and (self.area[0] >= self.area[2] or self.area[1] >= self.area[3]):
            raise ValueError("area is [left, top, right, bottom], with left < right and top < bottom")
        return self


@dataclass(frozen=True)
class Shape:
    """An annotation as read from a file, in full-resolution pixels. An unusable one has a `skip_reason`."""

    class_name: str | None
    outline: shapely.Geometry | None = None
    skip_reason: str | None = None
    is_relative_to_bounds: bool = True
    """Whether its origin is the corner of the scanned area, as in QuPath, or that of the whole glass."""


@dataclass(frozen=True)
class AnnotatedRegion:
    class_name: str
    role: Role
    outline: shapely.Geometry
    """A valid polygon or multipolygon, in full-resolution pixels."""


@dataclass(frozen=True)
class AnnotatedTiles:
    """The tile mask of each role, or None if no annotation has that role."""

    tumor: BoolArray | None = None
    exclude: BoolArray | None = None
    control: BoolArray | None = None
    tissue: BoolArray | None = None
    include: BoolArray | None = None
    outlines_wkb: dict[str, str] = field(default_factory=dict)
    """By role, the union of its regions in micrometres, as hexadecimal well-known binary."""
