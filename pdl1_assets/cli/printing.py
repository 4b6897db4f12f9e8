"""Print results to stdout and messages to stderr, with control characters escaped."""

import json
import sys
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, Literal

from rich.cells import cell_len

from pdl1_assets.formats.tables import write_csv

OutputFormat = Literal["table", "csv", "json"]
CONTROL_CHARACTERS = {code: f"\\x{code:02x}" for code in (*range(32), *range(127, 160))}


def print_stderr(message: str) -> None:
    print("\n".join(line.translate(CONTROL_CHARACTERS) for line in message.split("\n")), file=sys.stderr)


def print_line(line: str = "") -> None:
    print(line.translate(CONTROL_CHARACTERS))


def print_table(
    columns: Sequence[str], rows: Sequence[Sequence[Any]], output_format: OutputFormat = "table"
) -> None:
    if output_format == "csv":
        write_csv(sys.stdout, columns, ([_flatten_value(value) for value in row] for row in rows))
    elif output_format == "json":
        names = [
            f"{name}_{n + 1}" if (n := columns[:i].count(name)) else name for i, name in enumerate(columns)
        ]
        print(
            json.dumps(
                [dict(zip(names, row, strict=True)) for row in rows], default=_convert_to_json, indent=1
            )
        )
    else:
        _print_aligned(columns, rows)


def _print_aligned(columns: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    """Print without truncating or wrapping, since a shortened name or number could be misread."""
    cells = [
        ["" if value is None else str(_flatten_value(value)).translate(CONTROL_CHARACTERS) for value in row]
        for row in (columns, *rows)
    ]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * width for width in widths])
    for row in cells:
        print("  ".join(c + " " * (w - cell_len(c)) for c, w in zip(row, widths, strict=True)).rstrip())


def _flatten_value(value: Any) -> Any:
    return json.dumps(value, default=_convert_to_json) if isinstance(value, dict | list) else value


def _convert_to_json(value: Any) -> Any:
    return float(value) if isinstance(value, Decimal) else str(value)
