"""Write tables that people open in a spreadsheet."""

import csv
from collections.abc import Iterable, Sequence
from typing import Any, TextIO

FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def write_csv(file: TextIO, columns: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write CSV, escaping with an apostrophe any text that a spreadsheet would run as a formula."""
    writer = csv.writer(file, lineterminator="\n")
    for row in (columns, *rows):
        writer.writerow(f"'{v}" if isinstance(v, str) and v.startswith(FORMULA_PREFIXES) else v for v in row)
