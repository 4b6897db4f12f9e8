"""Read drawn regions from QuPath's GeoJSON, and from ImageScope's, HALO's and ASAP's XML."""

import gzip
import json
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import shapely
from shapely import affinity
from shapely.geometry import shape as from_geojson

from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.regions import RegionConfig, Shape

MAX_BYTES = 200 * 2**20
NO_AREA_REASON = "a point or line, not a region"
DETECTION_REASON = "a detected object, not a drawn region"
DETECTION_TYPES = {"cell", "detection", "tile", "tma_core", "tmacore"}
PARSE_ERRORS = (
    *(ValueError, LookupError, TypeError, AttributeError, SyntaxError, RecursionError, OverflowError),
    *(EOFError, RuntimeError, gzip.BadGzipFile, zipfile.BadZipFile, zlib.error),
    shapely.errors.ShapelyError,
)
# ImageScope numbers the region types, and HALO names them.
RECTANGLE_TYPES, ELLIPSE_TYPES, LINE_TYPES = ("1", "Rectangle"), ("2", "Ellipse"), ("3", "4", "Ruler", "Pin")
XML_SUFFIXES = (".xml", ".annotations")
UNSUPPORTED_FORMATS = {
    ".ndpa": "a Hamamatsu NDP.view annotation file (NDPA)",
    ".qpdata": "QuPath's internal data file",
    ".qpproj": "a QuPath project",
    ".mld": "a Visiopharm layer file (MLD)",
    ".cz": "a ZEISS ZEN annotation file",
    ".roi": "an ImageJ ROI",
}
DEFAULT_CONFIG = RegionConfig()


def read_shapes(path: Path, config: RegionConfig = DEFAULT_CONFIG) -> list[Shape]:
    """Read the shapes in `path`. `config` selects the class of a region with several labels."""
    try:
        name, content = read_content(path)
        suffix = Path(name).suffix.lower()
        if suffix in UNSUPPORTED_FORMATS:
            raise InputError(
                f"{path.name} holds {UNSUPPORTED_FORMATS[suffix]}, which is not supported. Load or draw the "
                "regions in QuPath, and use File > Export objects as GeoJSON."
            )
        if suffix not in XML_SUFFIXES:
            return parse_geojson_shapes(json.loads(content))
        root = ElementTree.fromstring(content)
        if root.tag not in ("ASAP_Annotations", "Annotations"):
            raise ValueError(f"it holds <{root.tag}>")
        return list(_read_layers(root, config) if root.tag == "Annotations" else _read_asap_shapes(root))
    except PARSE_ERRORS as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path.name} cannot be read as QuPath's GeoJSON, or as ImageScope's, HALO's or ASAP's XML "
            f"({cause}). Export it again, and keep its suffix."
        ) from None


def read_content(path: Path) -> tuple[str, bytes]:
    """Return the name and content of the file, or of the one file that a .gz or .zip archive holds."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            # macOS adds a hidden metadata file for each member.
            names = [
                n for n in archive.namelist() if not n.endswith("/") and not Path(n).name.startswith(".")
            ]
            if not names:
                raise ValueError("the archive is empty")
            if len(names) > 1 and not all(name.lower().endswith(".roi") for name in names):
                raise InputError(f"{path.name} holds {len(names)} files. Unpack it, and import one of them.")
            with archive.open(names[0]) as member:
                name, content = names[0], member.read(MAX_BYTES + 1)
    else:
        with gzip.open(path) if suffix == ".gz" else path.open("rb") as file:
            name, content = path.stem if suffix == ".gz" else path.name, file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(
            f"{path.name} is over the limit of {MAX_BYTES >> 20} MB. Export the annotations without cells."
        )
    return name, content


def parse_geojson_shapes(document: Any) -> list[Shape]:
    """Parse a feature collection, a list of features, one feature or a bare geometry."""
    return [_parse_feature(feature, kind) for feature, kind in iter_features(document)]


def iter_features(document: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Yield each feature and its descendants, with QuPath's kind of object."""
    if isinstance(document, list):
        for item in document:
            yield from iter_features(item)
    elif "type" not in document:
        raise ValueError("it has no features")
    elif document["type"].lower() == "featurecollection":
        yield from iter_features(document["features"])
    else:
        feature = document if document["type"].lower() == "feature" else {"geometry": document}
        properties = feature.get("properties") or {}
        # Before QuPath 0.3, the id held the kind of object, as in PathCellObject.
        kind = properties.get("objectType") or properties.get("object_type") or feature.get("id")
        kind = str(kind).lower().removeprefix("path").removesuffix("object")
        if kind != "root":
            yield feature, kind
        yield from iter_features(properties.get("childObjects", []))


def _parse_feature(feature: dict[str, Any], kind: str) -> Shape:
    class_name = get_class_name(feature)
    if kind in DETECTION_TYPES:
        return Shape(class_name, skip_reason=DETECTION_REASON)
    return create_shape(class_name, from_geojson(feature["geometry"]) if feature["geometry"] else None)


def get_class_name(feature: dict[str, Any]) -> str | None:
    classification = (feature.get("properties") or {}).get("classification")
    if isinstance(classification, dict):
        classification = classification.get("name") or ": ".join(classification.get("names", []))
    return str(classification).strip() if classification else None


def _read_layers(root: ElementTree.Element, config: RegionConfig) -> Iterator[Shape]:
    """Read ImageScope's or HALO's layers. A negative region cuts a hole in its layer."""
    for layer in root.findall("Annotation"):
        layer_labels = [layer.get("Name", "")]
        for attribute in layer.findall("Attributes/Attribute"):
            name = attribute.get("Name", "")
            layer_labels.append(attribute.get("Value", "") if name == "Description" else name)
        regions: list[Shape] = []
        holes: list[Shape] = []
        for region in layer.iter("Region"):
            points, kind = _parse_points(region.iterfind("Vertices/*")), region.get("Type")
            outline = None if kind in LINE_TYPES else _create_polygon(points)
            if len(points) == 2 and kind in (*RECTANGLE_TYPES, *ELLIPSE_TYPES):
                outline = shapely.box(*points[0], *points[1])
                if kind in ELLIPSE_TYPES:
                    radii = np.abs(np.subtract(points[0], points[1])) / 2
                    outline = affinity.scale(outline.centroid.buffer(1), *radii)
            shape = create_shape(_choose_class([region.get("Text", ""), *layer_labels], config), outline)
            (holes if region.get("NegativeROA") == "1" and shape.outline else regions).append(shape)
        hole_union = shapely.union_all([hole.outline for hole in holes])
        for shape in regions:
            yield (
                create_shape(shape.class_name, shape.outline - hole_union)
                if shape.outline and holes
                else shape
            )
        for hole in holes:
            if not any(shape.outline and shape.outline.intersects(hole.outline) for shape in regions):
                yield Shape(hole.class_name, skip_reason="a negative region outside its layer's others")


def _choose_class(labels: list[str], config: RegionConfig) -> str | None:
    """Return the first label with a role, preferring exclusions and controls. Others may be notes."""
    priorities = {"exclude": 0, "control": 1, None: 3}
    stripped = filter(None, map(str.strip, labels))
    return min(stripped, key=lambda label: priorities.get(config.get_role(label), 2), default=None)


def _read_asap_shapes(root: ElementTree.Element) -> Iterator[Shape]:
    for annotation in root.iter("Annotation"):
        group = annotation.get("PartOfGroup", "None")
        is_region = annotation.get("Type") in ("Polygon", "Rectangle", "Spline")
        outline = _create_polygon(_parse_points(annotation.iter("Coordinate"))) if is_region else None
        yield replace(create_shape(None if group == "None" else group, outline), is_relative_to_bounds=False)


def _parse_points(elements: Iterator[ElementTree.Element]) -> list[tuple[float, float]]:
    """Parse X and Y attributes, which have a decimal comma in some locales."""
    return [
        (float(point.attrib["X"].replace(",", ".")), float(point.attrib["Y"].replace(",", ".")))
        for point in elements
    ]


def _create_polygon(points: Sequence[tuple[float, float]]) -> shapely.Geometry | None:
    return shapely.Polygon(points) if len(points) >= 3 else None


def create_shape(class_name: str | None, outline: shapely.Geometry | None) -> Shape:
    """Return a valid shape. A self-intersecting `outline` keeps all of its enclosed area."""
    if outline is None:
        return Shape(class_name, skip_reason=NO_AREA_REASON)
    if not np.isfinite(shapely.get_coordinates(outline)).all():
        raise ValueError("a coordinate is not a number")
    valid = shapely.make_valid(shapely.force_2d(outline), method="structure", keep_collapsed=False)
    region = shapely.union_all([part for part in shapely.get_parts(valid) if part.area > 0])
    return Shape(class_name, skip_reason=NO_AREA_REASON) if region.is_empty else Shape(class_name, region)
