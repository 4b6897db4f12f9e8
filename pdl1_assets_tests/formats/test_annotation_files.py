import gzip
import json
import zipfile

import pytest
import shapely

from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.slides import get_file_stem
from pdl1_assets.formats import annotations
from pdl1_assets.formats.annotations import read_shapes
from pdl1_assets.slides.files import find_slides
from pdl1_assets.slides.inbox_listing import list_inbox_entries

GEOJSON = json.dumps(
    {
        "type": "Feature",
        "geometry": shapely.box(0, 0, 10, 20).__geo_interface__,
        "properties": {"classification": {"name": "Necrosis"}},
    }
).encode()


def read_areas(path):
    return [(shape.class_name, shape.outline and round(shape.outline.area)) for shape in read_shapes(path)]


def write_zip(path, *names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, GEOJSON)
    return path


def test_compressed_geojson_is_read_up_to_the_size_limit(tmp_path, monkeypatch):
    (gzip_path := tmp_path / "a.geojson.gz").write_bytes(gzip.compress(GEOJSON))
    paths = [gzip_path, write_zip(tmp_path / "a.zip", "a.geojson", "__MACOSX/._a.geojson")]
    assert [read_areas(path) for path in paths] == [[("Necrosis", 200)]] * 2
    monkeypatch.setattr(annotations, "MAX_BYTES", len(GEOJSON) - 1)
    for path in paths:
        with pytest.raises(InputError, match="over the limit"):
            read_shapes(path)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("a.ndpi.ndpa", "NDP.view"),
        ("a.qpdata", "QuPath's internal"),
        ("a.zip", "cannot be read"),
        ("a.geojson.gz", "cannot be read"),
    ],
)
def test_an_unsupported_or_truncated_file_is_refused_with_the_cause(tmp_path, name, cause):
    (tmp_path / name).write_bytes(gzip.compress(GEOJSON)[:30])
    with pytest.raises(InputError, match=cause):
        read_shapes(tmp_path / name)


@pytest.mark.parametrize(
    ("names", "cause"), [(["a.geojson", "b.geojson"], "2 files"), (["1.roi", "2.roi"], "ImageJ")]
)
def test_an_archive_of_several_files_is_refused(tmp_path, names, cause):
    with pytest.raises(InputError, match=cause):
        read_shapes(write_zip(tmp_path / "a.zip", *names))


@pytest.mark.parametrize("name", ["a.geojson.gz", "a.GeoJSON.zip", "a.annotations"])
def test_an_annotation_file_beside_a_scan_is_not_a_slide(tmp_path, name):
    for file_name in ("a.png", name):
        (tmp_path / file_name).touch()
    assert [path.name for path in find_slides([tmp_path])] == ["a.png"]
    assert sorted(entry.kind for entry in list_inbox_entries(tmp_path, "", None, set())) == [
        "annotation",
        "scan",
    ]
    assert get_file_stem(tmp_path / name) == "a"


def test_halo_regions_keep_their_type_and_holes(tmp_path):
    regions = "".join(
        f'<Region Type="{kind}" NegativeROA="{negative}"><Vertices><V X="{start}" Y="{start}"/>'
        f'<V X="{stop}" Y="{stop}"/></Vertices></Region>'
        for kind, negative, start, stop in [
            ("Rectangle", 0, 0, 10),
            ("Rectangle", 1, 2, 4),
            ("Ellipse", 0, 20, 30),
            ("Ruler", 0, 0, 9),
        ]
    )
    path = tmp_path / "a.annotations"
    path.write_text(
        f'<Annotations><Annotation Name="Tumor"><Regions>{regions}</Regions></Annotation></Annotations>'
    )
    assert read_areas(path) == [("Tumor", 96), ("Tumor", 78), ("Tumor", None)]


@pytest.mark.parametrize(
    ("layer", "description", "text", "expected"),
    [
        ("", "Necrosis", "", "Necrosis"),
        ("Layer 1", "Necrosis", "ask Ana", "Necrosis"),
        ("Tumor", "", "ask Ana", "Tumor"),
        ("Necrosis", "", "Tumor", "Necrosis"),
        ("Tumor", "", "Necrosis", "Necrosis"),
        ("Layer 1", "", "Tumor", "Tumor"),
        ("", "", "", None),
    ],
)
def test_an_imagescope_note_does_not_replace_the_class(tmp_path, layer, description, text, expected):
    (tmp_path / "a.xml").write_text(
        f'<Annotations><Annotation Name="{layer}"><Attributes><Attribute Name="Description" '
        f'Value="{description}"/></Attributes><Regions><Region Type="1" Text="{text}"><Vertices>'
        '<Vertex X="0" Y="0"/><Vertex X="2" Y="3"/></Vertices></Region></Regions></Annotation></Annotations>'
    )
    assert read_areas(tmp_path / "a.xml") == [(expected, 6)]
