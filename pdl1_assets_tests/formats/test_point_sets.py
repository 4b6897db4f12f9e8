import json

import pytest

from pdl1_assets.domain.errors import InputError
from pdl1_assets.formats.point_sets import read_points

POINTS = [(1.5, 2), (30, 40)]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.json", json.dumps({"shapes": [{"shape_type": "point", "points": [p]} for p in POINTS]})),
        (
            "a.geojson",
            json.dumps([{"type": "Feature", "geometry": {"type": "MultiPoint", "coordinates": POINTS}}]),
        ),
        ("a.csv", "x,y\n1.5,2\n30,40\n"),
        ("a.csv", "Marked on Tuesday\n\nY;X\r\n2;1,5\r\n40;30\r\n"),
    ],
)
def test_each_form_gives_the_same_points(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    assert read_points(tmp_path / name) == POINTS


def test_non_numeric_cell_is_reported(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,two\n")
    with pytest.raises(InputError, match="B2"):
        read_points(tmp_path / "a.csv")
