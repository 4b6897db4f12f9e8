"""An input of a step that is not an asset."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class StepInput:
    identity: Any
    """JSON data that determines the value. It is part of the fingerprint and the provenance."""
    load: Callable[[ExitStack], Any]
    absence_reason: str | None = None
