"""Read Excel workbooks as text, applying number formats: 0.05 displayed as 5% is `5%`."""

import io
import re
import warnings
import zipfile
from bisect import bisect_right
from collections.abc import Iterator
from datetime import datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any, Literal
from xml.etree import ElementTree

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.reader.excel import ExcelReader
from openpyxl.worksheet._reader import WorkSheetParser
from openpyxl.worksheet.cell_range import CellRange

from pdl1_assets.domain.errors import InputError
from pdl1_assets.formats.sheet import MAX_CELLS, Row, Sheet, clean_text

MAX_UNPACKED_BYTES = 100_000_000

CalculationState = Literal["calculated", "deferred", "stale"]
CellsByPosition = dict[tuple[int, int], ReadOnlyCell]
"""Keyed by row number and column number, both from 1."""


def read_workbook(content: bytes) -> list[Sheet]:
    """Read the visible sheets. A formula without a valid result is returned as its source, `=...`."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED_BYTES:
                raise InputError(f"it unpacks to more than {MAX_UNPACKED_BYTES // 10**6} MB. Split it.")
        with warnings.catch_warnings(action="ignore"):
            return list(_read_visible_sheets(content))
    except InputError:
        raise
    except Exception as error:  # openpyxl has no error type of its own for a damaged file.
        raise InputError("it is damaged, or is no Excel workbook. Save it as .xlsx or .csv.") from error


def _read_visible_sheets(content: bytes) -> Iterator[Sheet]:
    reader = ExcelReader(io.BytesIO(content), read_only=True, keep_links=False)
    reader.read()
    state = _get_calculation_state(reader.archive.read(reader.parser.workbook_part_name))
    remaining_cell_count = MAX_CELLS
    for worksheet in reader.wb.worksheets:
        if worksheet.sheet_state != "visible":
            continue
        cells, merged_ranges = _parse_cells(worksheet, formula_results=False)
        has_formulas = any(cell.data_type == "f" for cell in cells.values())
        results = _parse_cells(worksheet, formula_results=True)[0] if has_formulas else {}
        texts: dict[int, dict[int, str]] = {}
        for position, cell in cells.items():
            if cell.data_type != "f":
                text = _format_cell(cell)
            else:
                text = _format_formula(cell, results.get(position), state)
            if text := clean_text(text):
                texts.setdefault(position[0], {})[position[1]] = text
        remaining_cell_count -= sum(max(row) for row in texts.values())
        _check_cell_count(MAX_CELLS - remaining_cell_count)
        yield Sheet(worksheet.title, _build_rows(texts, merged_ranges))


def _get_calculation_state(workbook_xml: bytes) -> CalculationState:
    """Read the state from the XML, because openpyxl defaults `fullCalcOnLoad` to true."""
    element = ElementTree.fromstring(workbook_xml).find("{*}calcPr")
    properties = {} if element is None else element.attrib
    if properties.get("calcMode") == "manual" and properties.get("calcOnSave") in ("0", "false"):
        return "stale"
    return "deferred" if properties.get("fullCalcOnLoad") in ("1", "true") else "calculated"


def _parse_cells(worksheet: Any, *, formula_results: bool) -> tuple[CellsByPosition, list[CellRange]]:
    """Return the non-empty cells and the merged ranges.

    openpyxl's public iterators allocate every cell of the used range, and of each merged range.
    """
    workbook = worksheet.parent
    cells: CellsByPosition = {}
    with worksheet._get_source() as source:
        parser = WorkSheetParser(
            source,
            worksheet._shared_strings,
            data_only=formula_results,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        )
        for _, row in parser.parse():
            for fields in row:
                # The type "str" without a value is a formula whose result is the empty string.
                if fields["value"] is not None or fields["data_type"] == "str":
                    cells[fields["row"], fields["column"]] = ReadOnlyCell(worksheet, **fields)
            _check_cell_count(len(cells))
    return cells, list(parser.merged_cells.mergeCell) if parser.merged_cells else []


def _check_cell_count(cell_count: int) -> None:
    if cell_count > MAX_CELLS:
        raise InputError(f"it has more than {MAX_CELLS:,} cells. Split it into several files.")


def _build_rows(texts: dict[int, dict[int, str]], merged_ranges: list[CellRange]) -> list[Row]:
    row_numbers = sorted(texts)
    # A vertically merged cell, such as one stain batch beside its slides, applies to each of its rows.
    for merged in merged_ranges:
        if text := texts.get(merged.min_row, {}).get(merged.min_col):
            start, stop = (bisect_right(row_numbers, number) for number in (merged.min_row, merged.max_row))
            for number in row_numbers[start:stop]:
                texts[number][merged.min_col] = text
    _check_cell_count(sum(max(row) for row in texts.values()))
    return [
        Row(number, [texts[number].get(column, "") for column in range(1, max(texts[number]) + 1)])
        for number in row_numbers
    ]


def _format_formula(formula: ReadOnlyCell, result: ReadOnlyCell | None, state: CalculationState) -> str:
    # Libraries that defer the calculation to Excel store either no result or the placeholder 0.
    if result is None or state == "stale" or (state == "deferred" and result.internal_value in (0, time.min)):
        return formula.value if isinstance(formula.value, str) else "=(array formula)"
    return _format_cell(result)


def _format_cell(cell: ReadOnlyCell) -> str:
    match cell.value:
        case None:
            return ""
        case bool() | str():
            return str(cell.value)
        case int() | float():
            return _format_number(cell.value, cell.number_format)
        case datetime() if cell.value.time() == time.min:
            return cell.value.date().isoformat()
        case _:
            return str(cell.value)


@lru_cache(maxsize=4096)
def _format_number(value: float, number_format: str) -> str:
    number = Decimal(f"{value:.15g}")
    without_literals = re.sub(r'"[^"]*"|[\\_*].|\[[^]]*]', "", number_format)
    if "%" in without_literals:
        return f"{number.scaleb(2):f}%"
    if re.fullmatch("0+", number_format) and number == number.to_integral_value():
        return f"{number:f}".zfill(len(number_format))
    return f"{number:f}"
