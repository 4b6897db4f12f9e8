"""Slide metadata that a lab supplies in a manifest."""

from dataclasses import dataclass, field
from typing import Literal

ControlRole = Literal["positive", "negative"]
Presence = Literal["present", "absent"]


@dataclass(frozen=True)
class ManifestRow:
    """One slide of a manifest. None is a cell left empty, or a column that the sheet lacks."""

    file: str
    """The scanner file's name, path or stem, as typed."""
    name: str | None = None
    patient: str | None = None
    assay: str | None = None
    site: str | None = None
    cohort: str | None = None
    specimen_type: str | None = None
    batch: str | None = None
    control_role: ControlRole | None = None
    mpp: float | None = None
    control_lot: str | None = None
    control_tissue: Presence | None = None
    """Whether control tissue lies on this slide, beside the patient's."""
    replaces: str | None = None
    """The earlier scan that this one is a rescan of."""
    accession: str | None = None
    """The case that the slide belongs to."""
    block: str | None = None
    scanner: str | None = None
    stainer: str | None = None
    antibody_lot: str | None = None
    columns: frozenset[str] = field(default=frozenset(), compare=False)
    """The fields that the sheet has a column for. A correction leaves the others as they were."""


@dataclass(frozen=True)
class Manifest:
    rows: list[ManifestRow]
    notes: list[str]
    """Sentences for the user that list the ignored columns and sheets."""
