"""Directories of images whose nuclei are marked by points, in LabelMe's JSON, QuPath's GeoJSON or CSV."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np
import shapely
from shapely.geometry import shape as from_geojson

from pdl1_assets.domain.arrays import FloatArray
from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.training import PointField
from pdl1_assets.formats import headings
from pdl1_assets.formats.nucleus_sets import get_relative_name, list_image_paths, read_rgb
from pdl1_assets.formats.sheet import NUMBER, CellErrors, Row, Sheet, clean_text, is_footer, normalize_symbols
from pdl1_assets.formats.spreadsheet import read_sheets

_COMBINED_TABLE_NAME = "points.csv"
_SUFFIXES = (".json", ".geojson", ".csv", ".tsv")
_X_HEADINGS, _Y_HEADINGS = ((axis, f"{axis} px", f"centroid {axis}", f"centroid {axis} px") for axis in "xy")
_LENGTH_UNIT = re.compile(r"[uµμm]m\b|micro", re.IGNORECASE)
Points = list[tuple[float, float]]


def read_point_fields(directory: Path) -> list[PointField]:
    """Read each image with its points, from a file with the same stem or from points.csv."""
    table = directory / _COMBINED_TABLE_NAME
    points_by_image = _read_table(table, by_image=True) if table.exists() else {}
    fields = []
    for image in list_image_paths(directory):
        name = get_relative_name(directory, image)
        files = [file for suffix in _SUFFIXES if (file := image.with_suffix(suffix)).exists()]
        found = [read_points(file) for file in files]
        found += [
            points_by_image.pop(key)
            for key in map(clean_text, (name, name + image.suffix))
            if key in points_by_image
        ]
        if len(found) != 1:
            raise InputError(
                f"{image} has {len(found) or 'no'} lists of points, and needs one: a .json, .geojson or "
                f".csv file of its name, or rows in {_COMBINED_TABLE_NAME}. "
                "For an image without cells, save an "
                "empty list."
            )
        rgb = read_rgb(image)
        fields.append(PointField(name, rgb, _validate_points(found[0], rgb.shape, image)))
    if points_by_image:
        raise InputError(
            f"{table} names images that are not in its directory: {', '.join(list(points_by_image)[:5])}."
        )
    return fields


def read_points(path: Path) -> Points:
    if path.suffix.lower() in (".csv", ".tsv"):
        return _read_table(path, by_image=False).get("", [])
    try:
        document = json.loads(path.read_bytes())
        objects = list(
            _parse_labelme_points(document) if "shapes" in document else _parse_qupath_points(document)
        )
    except (
        ValueError,
        LookupError,
        TypeError,
        AttributeError,
        RecursionError,
        shapely.errors.ShapelyError,
    ) as error:
        raise InputError(
            f"{path} cannot be read as LabelMe's JSON or QuPath's GeoJSON "
            f"({type(error).__name__}: {error}). Export it again."
        ) from None
    if objects and not any(objects):
        raise InputError(f"{path} holds shapes but no points. Mark each nucleus with the point tool.")
    return [point for points in objects for point in points]


def _parse_labelme_points(document: dict[str, Any]) -> Iterator[Points]:
    for shape in document["shapes"]:
        is_point = shape.get("shape_type") in ("point", "points")
        yield [(float(x), float(y)) for x, y in shape["points"] if is_point]


def _parse_qupath_points(document: Any) -> Iterator[Points]:
    """Yield each feature's points: the nucleus centroid for a detected cell, none for a region."""
    if isinstance(document, list) or document["type"] == "FeatureCollection":
        for feature in document if isinstance(document, list) else document["features"]:
            yield from _parse_qupath_points(feature)
    elif nucleus := document.get("nucleusGeometry"):
        centre = from_geojson(nucleus).centroid
        yield [(centre.x, centre.y)]
    else:
        parts = shapely.get_parts(from_geojson(document.get("geometry", document)))
        yield [(part.x, part.y) for part in parts if isinstance(part, shapely.Point)]


def _read_table(path: Path, *, by_image: bool) -> dict[str, Points]:
    sheet, cell_errors = read_sheets(path)[0], CellErrors(path.name)
    required_headings = [_X_HEADINGS, _Y_HEADINGS, *([(*headings.IMAGE, *headings.FILE)] if by_image else [])]
    header, (x, y, *image) = _find_header(path, sheet, required_headings, cell_errors)
    cell_errors.check_row_lengths(sheet, header)

    def parse_coordinate(row: Row, column: int) -> float:
        if re.fullmatch(f"-?{NUMBER}", text := normalize_symbols(row[column])):
            return float(text)
        cell_errors.add(row, column, "is not a number of pixels")
        return 0

    points: dict[str, Points] = defaultdict(list)
    for row in sheet.get_rows_below(header):
        if not is_footer(row[0]):
            name = PureWindowsPath(row[image[0]]).as_posix() if image else ""
            points[name].append((parse_coordinate(row, x), parse_coordinate(row, y)))
    cell_errors.raise_if_any()
    return points


def _find_header(
    path: Path, sheet: Sheet, required_headings: list[tuple[str, ...]], cell_errors: CellErrors
) -> tuple[Row, list[int]]:
    for header in sheet.header_candidates:
        found = (headings.find_column(header, names, cell_errors) for names in required_headings)
        if len(columns := [column for column in found if column is not None]) == len(required_headings):
            for column in columns[:2]:
                if _LENGTH_UNIT.search(header[column]):
                    cell_errors.add(header, column, "is a length; give the points in the image's pixels")
            return header, columns
    raise InputError(
        f"{path} needs the columns {', '.join(names[0] for names in required_headings)}; x and y in pixels."
    )


def _validate_points(points: Points, shape: tuple[int, ...], image: Path) -> FloatArray:
    """Return the unique `points`. Raise an InputError if one is outside `shape`."""
    unique_points = np.unique(np.array(points, float).reshape(-1, 2), axis=0)
    height, width = shape[:2]
    outside = unique_points[~((unique_points >= -1) & (unique_points <= [width + 1, height + 1])).all(axis=1)]
    if len(outside):
        raise InputError(
            f"{image} is {width} x {height} pixels, but has a point at ({outside[0, 0]:g}, "
            f"{outside[0, 1]:g}). Give points in pixels from this image's top left corner."
        )
    return unique_points
