"""The registry of measures."""

from dataclasses import dataclass
from functools import cache
from importlib import import_module
from pkgutil import iter_modules
from types import ModuleType
from typing import Literal

from pdl1_assets.domain.cell_review import CellRatio
from pdl1_assets.domain.steps import Step


@dataclass(frozen=True)
class Measure:
    name: str
    """As in assay files and SQL."""
    label: str
    step: Step
    """Computes the score."""
    limitation: str
    """Shown with the score in the viewer and in reports."""
    clinical_name: str
    """What readers score for comparison, as their sheets name it."""
    reading_prompt: str
    """What the blind reading form asks for."""
    required_steps: tuple[str, ...] = ()
    """Steps that run only for assays with a measure that lists them."""
    layers: tuple[Literal["stain", "cells"], ...] = ()
    """The viewer layers that explain the score."""
    maximum: float = 100
    unit: str = "%"
    cell_ratio: CellRatio | None = None
    """Set for a measure that counts classed cells, and so can be reviewed."""

    @property
    def suffix(self) -> str:
        """The text that follows a value."""
        return self.unit if self.unit in ("", "%") else f" {self.unit}"

    def format_cutoff(self, cutoff: float) -> str:
        """Return `1%` or, for a measure without a unit, `CPS 1`."""
        return f"{cutoff:g}{self.suffix}" if self.unit else f"{self.label} {cutoff:g}"


@cache
def list_measures() -> dict[str, Measure]:
    """Every command calls this, so a measure's module imports its analysis code inside its functions."""
    return {module.MEASURE.name: module.MEASURE for module in import_submodules("pdl1_assets.measures")}


def get_measure(name: str) -> Measure:
    return list_measures()[name]


def import_submodules(package: str) -> list[ModuleType]:
    """Skip private modules, whose names start with an underscore."""
    names = [info.name for info in iter_modules(import_module(package).__path__)]
    return [import_module(f"{package}.{name}") for name in names if not name.startswith("_")]
