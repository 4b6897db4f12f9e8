import json
from collections import Counter

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from pdl1_assets.analysis.tissue.roi import rasterize_annotations
from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.regions import AnnotatedRegion
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.formats.annotations import create_shape, parse_geojson_shapes, read_shapes
from pdl1_assets.formats.roi_export import compute_tiles_outline

SQUARE, HOLE = [[0, 0], [10, 0], [10, 10], [0, 10], [0, 0]], [[2, 2], [4, 2], [4, 4], [2, 4], [2, 2]]


def build_feature(geometry, classification):
    return {"type": "Feature", "geometry": geometry, "properties": {"classification": classification}}


@pytest.mark.parametrize(
    ("file", "regions", "others"),
    [
        ("asap.xml", 50, 0),
        ("imagescope.xml", 4, 0),
        ("qupath-bare-geometry-holes.geojson", 1, 0),
        ("qupath-new-cells.geojson", 0, 2),
        ("qupath-new-feature-hole.geojson", 1, 0),
        ("qupath-new-mixed.geojson", 151, 3),
        ("qupath-new-tumor.geojson", 2, 0),
        ("qupath-old-list-cell.geojson", 0, 1),
        ("qupath-old-list-multipolygon-hole.json", 2, 0),
        ("qupath-v05-named.geojson", 3, 0),
    ],
)
def test_reference_annotation_files_are_parsed(reference_data, file, regions, others):
    shapes = read_shapes(reference_data / "annotations" / file)
    assert Counter(shape.outline is not None for shape in shapes) == Counter({True: regions, False: others})
    assert all(shape.outline.is_valid if shape.outline else shape.skip_reason for shape in shapes)


@pytest.mark.parametrize("spelling", [{"name": "Tumor"}, {"names": ["Tumor"]}, "Tumor"], ids=str)
def test_holes_and_either_spelling_of_a_class(spelling):
    (shape,) = parse_geojson_shapes(
        build_feature({"type": "MultiPolygon", "coordinates": [[SQUARE, HOLE]]}, spelling)
    )
    assert (shape.class_name, shape.outline.area) == ("Tumor", 96)


def test_an_outline_that_crosses_itself_keeps_both_loops():
    assert create_shape("Tumor", shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])).outline.area == 50


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=3, max_size=12))
def test_any_polygon_is_valid_or_has_a_rejection_reason(points):
    shape = create_shape("Tumor", shapely.Polygon([*points, points[0]]))
    assert shape.outline.is_valid if shape.outline else shape.skip_reason


@pytest.mark.parametrize(
    "text", ["", "{}", "[1]", "[" * 100_000, json.dumps(build_feature({"type": "Polygon"}, None))], ids=len
)
def test_a_broken_file_is_refused_by_name(tmp_path, text):
    (tmp_path / "a.geojson").write_text(text)
    with pytest.raises(InputError, match=r"a\.geojson cannot be read"):
        read_shapes(tmp_path / "a.geojson")


@given(arrays(bool, (5, 6)).filter(np.any), st.sampled_from([0.25, 0.2527, 0.499, 2.0]))
def test_any_roi_is_exported_as_a_valid_outline_of_exactly_its_tiles(tiles, mpp):
    scan = SlideMetadata(round(340 / mpp), round(300 / mpp), mpp, "", "")
    outline = compute_tiles_outline(tiles, scan)
    assert outline.is_valid
    assert np.array_equal(
        rasterize_annotations([AnnotatedRegion("Tumor", "tumor", outline)], scan).tumor, tiles
    )
