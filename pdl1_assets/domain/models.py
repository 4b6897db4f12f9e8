"""Trained models and their releases."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

Role = Literal[
    "slide_classifier", "roi_classifier", "cell_finder", "cell_detector", "cell_segmenter", "cell_classifier"
]
"""A model's function in the pipeline. An assay uses one model for each role."""


@dataclass(frozen=True)
class Model:
    model_id: str
    """The name, `@`, and the start of the file's hash."""
    name: str
    assay: str
    role: Role
    file: str
    """The SHA-256 of its content, and a suffix."""
    details: dict[str, Any]


@dataclass(frozen=True)
class Release:
    assay: str
    role: Role
    action: Literal["promote", "rollback"]
    model_id: str | None
    """The model in use from then on."""
    released_by: str
    reason: str | None
    released_at: datetime
