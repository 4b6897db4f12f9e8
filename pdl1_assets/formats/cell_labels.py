"""Read a reader's cell classes from a spreadsheet, a Parquet file or QuPath's GeoJSON."""

import json
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
import shapely
from shapely.geometry import shape as from_geojson

from pdl1_assets.domain.cell_classes import CLASS_NAMES, IMMUNE, NOT_A_CELL, STROMAL, TUMOR
from pdl1_assets.domain.cell_labels import UNSET, CellLabels
from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.slides import get_suffix
from pdl1_assets.formats.annotations import PARSE_ERRORS, get_class_name, iter_features, read_content
from pdl1_assets.formats.headings import find_column, normalize_heading, normalize_words
from pdl1_assets.formats.sheet import CellErrors, Row, Sheet, normalize_symbols
from pdl1_assets.formats.spreadsheet import read_sheets

LARGE_CSV_BYTES = 2_000_000
MAX_CELL_AREA_UM2 = 1000
_HEADINGS = {
    "cell_id": ("cell id", "id"),
    "x_px": ("x px", "x"),
    "y_px": ("y px", "y"),
    "cell_class": ("cell class", "class", "classification", "cell type"),
    "positive": ("positive", "stained"),
    "tumor_probability": ("tumor probability",),
    "brown_fraction": ("brown fraction",),
}
_CLASS_WORDS = {
    TUMOR: ("tumor", "tumour", "t", "tc"),
    IMMUNE: ("immune", "i", "ic", "lymphocyte", "macrophage", "inflammatory"),
    STROMAL: ("stromal", "stroma", "s", "fibroblast", "endothelial"),
    NOT_A_CELL: ("not a", "nota", "not", "artefact", "artifact", "necrosis", "ignore"),
}
_CLASSES = {word: index for index, words in _CLASS_WORDS.items() for word in words}
_STAINS = dict.fromkeys(("true", "wahr", "vrai", "ja", "oui", "t", "yes", "y", "positive", "pos", "+"), 1)
_STAINS |= dict.fromkeys(("1", "2", "3", "1+", "2+", "3+", "1.0"), 1)
_STAINS |= dict.fromkeys(
    ("false", "falsch", "faux", "nein", "non", "f", "no", "n", "negative", "neg", "-", "0", "0.0"), 0
)
_BLANKS = ("", "na", "n/a", "nan", "<na>", "none", "null", "?", "skip", "unsure", "unclassified")
# The classes of an export are the model's, and must not come back as a reader's.
_EXPORTED_CLASSES = re.compile("counted|not counted|(predicted|labelled) .*")
_CLASS_REMEDY = f"use {', '.join(CLASS_NAMES)}, or leave it empty"

Value = TypeVar("Value")
_Label = tuple[int, float, float, int, int]


@dataclass(frozen=True)
class CellLabelFile:
    labels: CellLabels
    """The cells that have a class. Each has an id, a position, or both."""
    skipped: Counter[str] = field(default_factory=Counter)
    """The other entries, by reason."""
    has_exported_classes: bool = False
    """It has the column `tumor_probability` of `pdl1 export cells`, so the model filled in its classes."""
    has_exported_stains: bool = False
    """It has that column or `brown_fraction`, so the measurement filled in its column `positive`."""


def read_cell_labels(path: Path, mpp: float) -> CellLabelFile:
    if get_suffix(path.name) in (".geojson", ".json"):
        return _read_geojson(path, mpp)
    for sheet in _read_large_table(path) or read_sheets(path):
        for header in sheet.header_candidates:
            found = {name: find_column(header, headings) is not None for name, headings in _HEADINGS.items()}
            if found["cell_class"] and (found["cell_id"] or (found["x_px"] and found["y_px"])):
                return _read_sheet(path.name, sheet, header)
    raise InputError(
        f"{path.name} needs the columns cell_id and cell_class, or x_px, y_px and cell_class. "
        "`pdl1 cells sample` writes such a file."
    )


def _read_large_table(path: Path) -> list[Sheet]:
    """Read only the relevant columns, since a whole slide's export exceeds the limits of `read_sheets`."""
    keys = {normalize_heading(heading) for headings in _HEADINGS.values() for heading in headings}
    with suppress(pa.ArrowException, UnicodeError, OSError):
        if path.suffix.lower() == ".parquet":
            table = pyarrow.parquet.read_table(path)
        elif path.stat().st_size > LARGE_CSV_BYTES:
            with path.open(encoding="utf-8") as file:
                separator = max("\t;,", key=file.readline().count)
            table = pyarrow.csv.read_csv(path, parse_options=pyarrow.csv.ParseOptions(delimiter=separator))
        else:
            return []
        table = table.select(
            [i for i, name in enumerate(table.column_names) if normalize_heading(name) in keys]
        )
        columns = [
            ["" if value is None else str(value).strip() for value in column.to_pylist()]
            for column in table.columns
        ]
        rows = (table.column_names, *zip(*columns, strict=True))
        return [Sheet(None, [Row(number, list(cells)) for number, cells in enumerate(rows, 1)])]
    return []


def _read_sheet(file_name: str, sheet: Sheet, header: Row) -> CellLabelFile:
    errors, labels, skipped = CellErrors(file_name), list[_Label](), Counter[str]()
    columns = {name: find_column(header, headings, errors) for name, headings in _HEADINGS.items()}
    errors.check_row_lengths(sheet, header)
    first_rows: dict[int, tuple[int, _Label]] = {}

    def parse(row: Row, name: str, parser: Callable[[str], Value], default: Value) -> Value:
        column = columns[name]
        if column is None or row[column].casefold() in _BLANKS:
            return default
        try:
            return parser(row[column])
        except ValueError as error:
            errors.add(row, column, str(error))
            return default

    for row in sheet.get_rows_below(header):
        class_index, class_stain = parse(row, "cell_class", _parse_class, (UNSET, UNSET))
        if class_index == UNSET:
            skipped["it has no class"] += 1
            continue
        cell_id = parse(row, "cell_id", _parse_id, UNSET)
        x_px, y_px = (parse(row, name, _parse_coordinate, math.nan) for name in ("x_px", "y_px"))
        label = (cell_id, x_px, y_px, class_index, parse(row, "positive", _parse_stain, class_stain))
        key_column = columns["x_px"] if columns["cell_id"] is None else columns["cell_id"]
        if cell_id == UNSET and math.isnan(x_px + y_px):
            errors.add(row, key_column or 0, "names no cell; give its cell_id, or its x_px and y_px")
        number, first = first_rows.setdefault(cell_id, (row.number, label))
        if cell_id != UNSET and first[3:] != label[3:]:
            errors.add(row, key_column or 0, f"has another answer in row {number}; keep one")
        labels.append(label)
    errors.raise_if_any()
    has_classes = columns["tumor_probability"] is not None
    has_stains = has_classes or columns["brown_fraction"] is not None
    return CellLabelFile(CellLabels.from_rows(labels), skipped, has_classes, has_stains)


def _read_geojson(path: Path, mpp: float) -> CellLabelFile:
    labels, skipped = list[_Label](), Counter[str]()
    try:
        for feature, _ in iter_features(json.loads(read_content(path)[1])):
            labels.extend(_read_feature(feature, mpp, skipped))
    except PARSE_ERRORS as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path.name} cannot be read as QuPath's GeoJSON ({cause}). Export it again."
        ) from None
    return CellLabelFile(CellLabels.from_rows(labels), skipped)


def _read_feature(feature: dict[str, Any], mpp: float, skipped: Counter[str]) -> Iterator[_Label]:
    name = get_class_name(feature) or ""
    if name.casefold() in _BLANKS or _EXPORTED_CLASSES.fullmatch(name.casefold().partition(":")[0]):
        skipped["it has no class from a reader"] += 1
        return
    outline = from_geojson(feature.get("nucleusGeometry") or feature["geometry"])
    if outline.area * mpp**2 > MAX_CELL_AREA_UM2:
        skipped["it is a region, not a cell"] += 1
        return
    try:
        class_index, stain = _parse_class(name)
    except ValueError:
        raise InputError(
            f"Nothing was imported, since {name!r} is not a cell class. In QuPath, use Tumor, Immune cells, "
            "Stroma or Ignore*, optionally with `: Positive` or `: Negative`."
        ) from None
    measurements = feature["properties"].get("measurements") or {}
    if isinstance(measurements, list):
        measurements = {entry["name"]: entry["value"] for entry in measurements}
    points = shapely.get_coordinates(outline if outline.geom_type == "MultiPoint" else outline.centroid)
    cell_id = _parse_id(f"{float(measurements['cell_id']):.0f}") if "cell_id" in measurements else UNSET
    for x_px, y_px in points:
        if not math.isfinite(x_px + y_px):
            raise ValueError("a coordinate is not a number")
        yield cell_id if len(points) == 1 else UNSET, x_px, y_px, class_index, stain


@lru_cache(maxsize=256)
def _parse_class(text: str) -> tuple[int, int]:
    """Return the class and the stain of a name such as `tumor`, `Immune cells` or `Tumor: Positive`."""
    name, _, stain = re.sub(r"(?i)(?<!:)[_ ](positive|negative)$", r":\1", text).partition(":")
    word = re.sub(r" ?cells?$", "", normalize_words(name))
    index = _CLASSES.get(word, _CLASSES.get(word.removesuffix("s")))
    if index is None:
        raise ValueError(f"is not a cell class; {_CLASS_REMEDY}")
    return index, _parse_stain(stain.strip()) if stain.strip() else UNSET


def _parse_stain(text: str) -> int:
    if (stain := _STAINS.get(normalize_symbols(text))) is None:
        raise ValueError("does not say whether the cell is stained; use yes or no, or leave it empty")
    return stain


def _parse_id(text: str) -> int:
    if not (match := re.fullmatch(r"'?([0-9]{1,15})(?:[.,]0{1,2})?", text)):
        raise ValueError("is not a cell_id; if Excel has rounded it, format the column as a whole number")
    return int(match[1])


def _parse_coordinate(text: str) -> float:
    with suppress(ValueError):
        if math.isfinite(value := float(normalize_symbols(text))):
            return value
    raise ValueError("is not a position in pixels")
