import json

import numpy as np
import pandas as pd
import pytest
import shapely

from pdl1_assets.domain.cell_classes import IMMUNE, NOT_A_CELL, STROMAL, TUMOR
from pdl1_assets.domain.cell_labels import UNSET
from pdl1_assets.domain.errors import InputError
from pdl1_assets.formats.cell_labels import read_cell_labels


def read_rows(path):
    labels = read_cell_labels(path, 0.5).labels
    return list(zip(labels.cell_ids, labels.classes, labels.positives, strict=True))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("cell_id,cell_class,positive\n11,tumor,1\n12,immune,\n13,,\n14,not_a_cell,0\n", "utf-8"),
        (
            "Cell ID;Class;Positive\r\n11;Tumour;WAHR\r\n12;Lymphocyte;\r\n13;?;\r\n14;Not a cell;nein\r\n",
            "utf-8-sig",
        ),
        (
            "Slide 7\n\nclass\tcell_id\tstained\n T \t11.0\tyes\nImmune cells\t12.0\tNA\nartefact\t14\t-\n",
            "utf-16",
        ),
        (
            ",cell_id,cell_class\n0,11,tumor_positive\n0,11,Tumor: 2+\n1,12,i\n3,14,Ignore*: Negative\n",
            "utf-8",
        ),
    ],
)
def test_spreadsheet_dialects_give_the_same_labels(tmp_path, text, encoding):
    (path := tmp_path / "cells.csv").write_bytes(text.encode(encoding))
    assert set(read_rows(path)) == {(11, TUMOR, 1), (12, IMMUNE, UNSET), (14, NOT_A_CELL, 0)}


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ("1.2E+09,tumor,", "A2 .* Excel has rounded"),
        ("11,tumer,", "B2 .* is not a cell class"),
        ("11,tumor,maybe", "C2 .* whether the cell is stained"),
        ("11,tumor,\n11,immune,", "A3 .* another answer in row 2"),
        (",tumor,", "A2 .* names no cell"),
    ],
)
def test_invalid_row_raises_an_input_error_with_its_cause(tmp_path, rows, message):
    (path := tmp_path / "cells.csv").write_text(f"cell_id,cell_class,positive\n{rows}\n")
    with pytest.raises(InputError, match=message):
        read_rows(path)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_table_beyond_the_spreadsheet_limit_is_read(tmp_path, suffix):
    table = pd.DataFrame(np.zeros((60_000, 20), int)).rename(columns=str)
    table = table.assign(cell_id=table.index + 10**9, cell_class=None)
    table.loc[59_999, "cell_class"] = "stromal"
    getattr(table, f"to_{suffix[1:]}")(tmp_path / f"cells{suffix}")
    assert read_rows(tmp_path / f"cells{suffix}") == [(10**9 + 59_999, STROMAL, UNSET)]


def test_qupath_points_and_detections_are_cells_and_regions_are_not(tmp_path):
    objects = [
        (shapely.MultiPoint([(1, 2), (3, 4)]), {"name": "Tumor"}),
        (shapely.box(10, 10, 20, 20), {"names": ["Immune cells", "Positive"]}),
        (shapely.box(0, 0, 500, 500), {"name": "Tumor"}),
        (shapely.box(30, 30, 40, 40), {"name": "Predicted tumor: Positive"}),
        (shapely.box(50, 50, 60, 60), None),
    ]
    features = [
        {"type": "Feature", "geometry": shape.__geo_interface__, "properties": {"classification": name}}
        for shape, name in objects
    ]
    (path := tmp_path / "cells.geojson").write_text(json.dumps(features))
    file = read_cell_labels(path, 0.5)
    assert file.labels.x_px.tolist() == [1, 3, 15]
    assert file.labels.classes.tolist() == [TUMOR, TUMOR, IMMUNE]
    assert file.labels.positives.tolist() == [UNSET, UNSET, 1]
    assert file.skipped.total() == 3
