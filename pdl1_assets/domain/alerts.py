"""Alert causes and messages."""

from dataclasses import dataclass


@dataclass(frozen=True)
class AlertCause:
    """The slides and files affected by one cause. No field may identify a patient."""

    cause: str
    kind: str
    assay: str | None
    batch: str | None
    detail: str | None
    count: int
    codes: list[str]
    """The last 12 characters of each slide id, which derive from the content hash."""


@dataclass(frozen=True)
class AlertMessage:
    title: str
    body: str
