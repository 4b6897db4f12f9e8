"""Pathologists' scores, as raw text and parsed."""

import re
import unicodedata
from dataclasses import dataclass, field
from enum import StrEnum
from functools import lru_cache

CONSENSUS = "consensus"
"""The `reader` of a label that is the agreed reference of its slide. It never counts as a reader."""


class ScoreForm(StrEnum):
    NUMBER = "number"
    RANGE = "range"
    IC_CLASS = "ic_class"
    CATEGORY = "category"
    NO_SCORE = "no_score"


class ZeroOne(StrEnum):
    """The meaning of the numbers in a sheet that holds only 0 and 1."""

    CATEGORY = "category"
    PERCENT = "percent"


class ZeroToThree(StrEnum):
    """The meaning of the numbers in a sheet that holds only 0, 1, 2 and 3."""

    IC_CLASS = "ic-class"
    PERCENT = "percent"


@dataclass(frozen=True, slots=True)
class WrittenScore:
    """The values that a cell allows. A number has equal bounds, and no score has none."""

    form: ScoreForm
    low: float | None = None
    high: float | None = None
    high_excluded: bool = False
    suffix: str = field(default="%", compare=False)

    @property
    def value(self) -> float | None:
        return self.low if self.form is ScoreForm.NUMBER else None

    def __str__(self) -> str:
        if self.low is None or self.high is None:
            return "no score"
        if self.form is ScoreForm.NUMBER:
            return f"{self.low:g}{self.suffix}"
        return f"{self.low:g} to {'under ' if self.high_excluded else ''}{self.high:g}{self.suffix}"


@dataclass(frozen=True, slots=True)
class Label:
    slide: str
    reader: str
    round: int
    raw_text: str
    score: WrittenScore
    cell: str
    """The cell reference, such as B7."""

    @property
    def key(self) -> tuple[str, str, int]:
        """A correction supersedes the label with the same key."""
        return self.slide, normalize_reader_name(self.reader), self.round


@dataclass(frozen=True)
class SheetOptions:
    """User options for what a label sheet does not specify."""

    round: int | None = None
    reader: str | None = None
    zero_one: ZeroOne | None = None
    sheet: str | None = None
    ignored_columns: tuple[str, ...] = ()
    zero_to_three: ZeroToThree | None = None


@dataclass(frozen=True)
class LabelSheet:
    labels: list[Label]
    """One for each score cell. An empty cell has empty raw text."""
    notes: list[str]
    """How the sheet was interpreted, and which parts were skipped."""


@lru_cache(maxsize=1024)
def normalize_reader_name(name: str) -> str:
    """Return a key under which `Reader 1`, `READER_1` and `reader 1.` are equal."""
    return re.sub(r"[\s._-]+", " ", unicodedata.normalize("NFKC", name).casefold()).strip()
