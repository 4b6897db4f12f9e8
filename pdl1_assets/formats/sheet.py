"""A format-independent sheet of text cells, and its validation errors."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from pdl1_assets.domain.errors import InputError

MAX_CELLS = 1_000_000
MAX_NAME_LENGTH = 255
NUMBER = r"(?:[0-9]+(?:\.[0-9]+)?|\.[0-9]+)(?:e[-+][0-9]{1,2})?"
"""Matches a number in the output of `normalize_symbols`."""

_MAX_HEADER_ROWS = 50
_FOOTER_LABELS = {"total", "sum", "mean", "median", "average", "stdev", "count", "```"}
_ASCII_SYMBOLS = str.maketrans(
    {"≥": ">=", "⩾": ">=", "≧": ">=", "≤": "<=", "⩽": "<=", "≦": "<=", ",": ".", "\N{MINUS SIGN}": "-"}
    | dict.fromkeys(map(chr, range(ord("\N{HYPHEN}"), ord("\N{HORIZONTAL BAR}") + 1)), "-")
)
_FROM_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_ERROR_VALUE = re.compile(
    # Excel localizes its error values, and writes them into CSV files as text.
    r"#(?:[^\W\d]|[¡¿])[\w/ .]*[!?]|#[^\W\d]/[^\W\d]|#(?:NV|GETTING_DATA|YOK)|#{3,}|(?:Err|Fehler):\d{3}"
)
_ROUNDED_IDENTIFIER = re.compile(r"\d[.,]\d+E\+\d\d")
_CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\u200b\ufeff]")


@dataclass(frozen=True, slots=True)
class Row:
    number: int
    """As a spreadsheet program shows it: from 1, with empty rows counted."""
    cells: list[str]

    def __getitem__(self, column: int | None) -> str:
        return self.cells[column] if column is not None and column < len(self.cells) else ""

    @property
    def filled_columns(self) -> list[int]:
        return [column for column, text in enumerate(self.cells) if text]

    def describe_columns(self, columns: Iterable[int]) -> str:
        return ", ".join(
            f"{format_column_letters(column)} ({self[column] or 'unnamed'})" for column in columns
        )

    def format_address(self, column: int) -> str:
        return f"{format_column_letters(column)}{self.number}"


@dataclass(frozen=True)
class Sheet:
    """The non-empty rows. A CSV file is one sheet with no name."""

    name: str | None
    rows: list[Row]
    comma_separated: bool = False

    @classmethod
    def from_text(cls, name: str | None, rows: Iterable[Sequence[str]], *, commas: bool = False) -> "Sheet":
        cleaned = (Row(number, [clean_text(text) for text in cells]) for number, cells in enumerate(rows, 1))
        return cls(name, [row for row in cleaned if any(row.cells)], commas)

    @property
    def header_candidates(self) -> list[Row]:
        return self.rows[:_MAX_HEADER_ROWS]

    def get_rows_above(self, header: Row) -> list[Row]:
        return [row for row in self.header_candidates if row.number < header.number]

    def get_rows_below(self, header: Row) -> list[Row]:
        return [row for row in self.rows if row.number > header.number]


@dataclass
class CellErrors:
    """Collects a sheet's cell errors, so that one InputError reports all of them."""

    file_name: str
    _messages: dict[tuple[int, int], str] = field(default_factory=dict)
    """The first problem of each cell, by row number and column index."""

    def add(self, row: Row, column: int, problem: str) -> None:
        text = row[column] if len(row[column]) <= 60 else f"{row[column][:60]}..."
        location = f"{row.format_address(column)} (row {row.number})"
        self._messages.setdefault(
            (row.number, column), f"{location}: {f'{text!r} ' if text else ''}{problem}"
        )

    def check_name(self, row: Row, column: int | None) -> None:
        """Check a cell whose text is stored as an identifier."""
        if column is None:
            return
        if problem := describe_non_value(row[column]):
            self.add(row, column, problem)
        elif _ROUNDED_IDENTIFIER.fullmatch(row[column]):
            self.add(row, column, "is an identifier that Excel has rounded; format the column as text")
        elif len(row[column]) > MAX_NAME_LENGTH:
            self.add(row, column, f"is longer than {MAX_NAME_LENGTH} characters")

    def check_row_lengths(self, sheet: Sheet, header: Row) -> None:
        """An unquoted decimal comma shifts the rest of its row into the wrong columns."""
        rows = sheet.get_rows_below(header)
        if not sheet.comma_separated or not rows:
            return
        usual_length = max(len(header.cells), min(len(row.cells) for row in rows))
        for row in rows:
            if len(row.cells) > usual_length or any(row.cells[len(header.cells) :]):
                problem = "lies beyond the last column; put quotes around any cell that holds a comma"
                self.add(row, len(header.cells), problem)

    def raise_if_any(self) -> None:
        if self._messages:
            lines = [f"  {line}" for _, line in sorted(self._messages.items())]
            count = "1 cell" if len(lines) == 1 else f"{len(lines)} cells"
            summary = f"{self.file_name} was not imported, since {count} cannot be used:"
            raise InputError("\n".join([summary, *lines]))


def describe_non_value(text: str) -> str | None:
    """Return the problem and its remedy if `text` is an error value or an uncalculated formula."""
    if text.startswith("="):
        return (
            "is a formula with no saved result; recalculate the file in Excel and save it, or type the value"
        )
    if _ERROR_VALUE.fullmatch(text):
        return "is a spreadsheet error; correct its formula, or type the value"
    return None


def clean_text(text: str) -> str:
    return unicodedata.normalize("NFC", _CONTROL_CHARACTERS.sub(" ", text)).strip()


def normalize_symbols(text: str) -> str:
    """Casefold `text`, and convert decimal commas, dashes, `≥` and full-width characters to ASCII."""
    return text.translate(_FROM_FULL_WIDTH).casefold().translate(_ASCII_SYMBOLS)


def is_footer(slide_name: str) -> bool:
    return slide_name.casefold().rstrip(":") in _FOOTER_LABELS


def format_column_letters(column: int) -> str:
    """Return the letters of a column index: A for 0, AA for 26."""
    rest, last = divmod(column, 26)
    return (format_column_letters(rest - 1) if rest else "") + chr(ord("A") + last)
