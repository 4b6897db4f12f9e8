"""CSV files, with commas, semicolons or tabs."""

import csv
import io
from collections import Counter
from collections.abc import Iterator
from itertools import islice

from pdl1_assets.domain.errors import InputError
from pdl1_assets.formats.sheet import MAX_CELLS, Sheet

# The comma is last, so that it loses a tie: it may be a decimal comma.
_SEPARATORS = "\t;,"
_SAMPLE_ROW_COUNT = 200


def read_delimited(content: bytes) -> Sheet:
    from bs4 import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup or ""
    if "\0" in text:
        raise InputError("it is not text. Save it as .xlsx, or as CSV in UTF-8.")
    rows: list[list[str]] = []
    try:
        separator = max(_SEPARATORS, key=lambda separator: _count_rows_of_equal_length(text, separator))
        rows.extend(_split_rows(text, separator, strict=True))
    except csv.Error as error:
        raise InputError(f"row {len(rows) + 1} has a stray or unclosed quote ({error}).") from error
    if sum(map(len, rows)) > MAX_CELLS:
        raise InputError(f"it has more than {MAX_CELLS:,} cells. Split it into several files.")
    return Sheet.from_text(None, rows, commas=separator == ",")


def _split_rows(text: str, separator: str, *, strict: bool) -> Iterator[list[str]]:
    return csv.reader(
        io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True, strict=strict
    )


def _count_rows_of_equal_length(text: str, separator: str) -> int:
    rows = islice(_split_rows(text, separator, strict=False), _SAMPLE_ROW_COUNT)
    return max(Counter(len(row) for row in rows if len(row) > 1).values(), default=0)
