import json

import pandas as pd
import pytest
import shapely
from PIL import Image

from pdl1_assets.demo.synthetic_slides import generate_lymphoma_slide
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.services.review.annotation_rescoring import clear_regions, import_annotations, undo_regions
from pdl1_assets.services.review.explanation import export_explanation
from pdl1_assets.services.review.export import export_cells, export_roi
from pdl1_assets.services.scoring.manifests import import_manifest
from pdl1_assets_tests.batches import ANA
from pdl1_assets_tests.deployment import get_breast_slide, get_lymphoma_slide


def write_geojson(path, **by_class):
    features = [
        {
            "type": "Feature",
            "geometry": shape.__geo_interface__,
            "properties": {"classification": {"name": name}},
        }
        for name, shape in by_class.items()
    ]
    path.write_text(json.dumps(features))
    return path


@pytest.fixture(scope="module")
def scored(deployment):
    return {
        "breast": deployment.score_slide(deployment.write_scan("breast", get_breast_slide(5))),
        "lymphoma": deployment.score_slide(
            deployment.write_scan("lymphoma", get_lymphoma_slide(50)), "22c3-dlbcl"
        ),
    }


@pytest.mark.parametrize("slide", ["breast", "lymphoma"])
def test_exported_roi_gives_same_score_without_rerunning_detection(deployment, scored, slide, tmp_path):
    directory = deployment.home / "slides" / scored[slide].slide_id
    paths = [*directory.glob("tissue_mask-*"), *directory.glob("cell_table-*")]
    modification_times = {path: path.stat().st_mtime_ns for path in paths}
    cut = import_annotations(
        slide, write_geojson(tmp_path / "cut.json", Necrosis=shapely.box(300, 300, 500, 500))
    )
    assert cut.status.value not in (None, scored[slide].value)
    export_roi(slide, tmp_path / "roi.geojson")
    assert clear_regions(slide, ANA).value == scored[slide].value
    reimported = import_annotations(slide, tmp_path / "roi.geojson").status
    assert (reimported.value, reimported.region) == (cut.status.value, "all_tissue")
    assert undo_regions(slide, ANA).value == scored[slide].value
    assert modification_times
    assert modification_times == {path: path.stat().st_mtime_ns for path in modification_times}


def test_import_command_lists_used_and_skipped_shapes(deployment, scored, tmp_path):
    shapes = {
        "Tumor": shapely.box(0, 0, 500, 768),
        "Stroma": shapely.box(0, 0, 9, 9),
        "Artifact": shapely.Point(5, 5),
    }
    output = deployment.run_cli(
        "annotations", "import", "breast", write_geojson(tmp_path / "a.geojson", **shapes)
    ).stdout
    assert output.splitlines()[:3] == [
        "Used 1 x Tumor: tumor",
        "Skipped 1 x Artifact: a point or line, not a region",
        "Skipped 1 x Stroma: the assay gives this class no role",
    ]
    assert deployment.query_rows("SELECT region FROM current_scores WHERE slide = 'breast'") == [
        {"region": "drawn_tumor"}
    ]


def test_a_region_outside_the_slide_changes_nothing(deployment, scored, tmp_path):
    before = deployment.query_rows("SELECT * FROM current_scores")
    with pytest.raises(InputError, match="lies outside the slide"):
        import_annotations(
            "breast", write_geojson(tmp_path / "a.json", Tumor=shapely.box(700, 700, 9000, 9000))
        )
    assert deployment.query_rows("SELECT * FROM current_scores") == before


def test_exported_cells_match_score_and_synthetic_positions(scored, tmp_path):
    for suffix in ("csv", "parquet", "geojson"):
        export_cells("lymphoma", tmp_path / f"cells.{suffix}")
    cells, painted = pd.read_parquet(tmp_path / "cells.parquet"), get_lymphoma_slide(50)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "cells.csv"), cells, check_dtype=False)
    assert 100 * cells.positive[cells.selected].mean() == pytest.approx(scored["lymphoma"].value)
    features = json.loads((tmp_path / "cells.geojson").read_text())["features"]
    outlines = [shapely.geometry.shape(feature["geometry"]) for feature in features]
    assert len(outlines) == len(cells)
    assert shapely.is_valid(outlines).all()
    centres = shapely.points(painted.cells.x_um / painted.mpp, painted.cells.y_um / painted.mpp)
    assert len(set(shapely.STRtree(outlines).query(centres, "within")[0])) > 0.9 * len(centres)


def test_a_waiting_slide_exports_its_cells_with_their_stain(deployment, tmp_path):
    deployment.write_assay("with-control", 'extends = "22c3-dlbcl"\n[control_tissue]\ndeclared = "present"')
    path = deployment.write_scan("unlocated", generate_lymphoma_slide(50, seed=3, side_um=320))
    assert deployment.score_slide(path, "with-control").status == "waiting"
    for suffix in ("csv", "geojson"):
        export_cells("unlocated", tmp_path / f"cells.{suffix}")
    cells = pd.read_csv(tmp_path / "cells.csv")
    assert cells.cell_id.is_unique
    assert not (cells.in_roi | cells.selected).any()
    assert (cells.intensity > 0).equals(cells.positive)
    assert cells.intensity.max() == 3
    assert (cells.intensity == 3).equals(cells.positive & (cells.membrane_dab_od >= 0.4))
    features = json.loads((tmp_path / "cells.geojson").read_text())["features"]
    measurements = pd.DataFrame(feature["properties"]["measurements"] for feature in features)
    pd.testing.assert_frame_equal(measurements, cells[measurements.columns], atol=0.01)


def test_explanation_is_a_png(scored, tmp_path):
    export_explanation("lymphoma", tmp_path / "why.png")
    assert Image.open(tmp_path / "why.png").format == "PNG"


def test_a_tumour_of_one_tile_gives_no_usable_score(scored, tmp_path):
    status = import_annotations(
        "breast", write_geojson(tmp_path / "a.json", Tumor=shapely.box(330, 330, 380, 380))
    ).status
    assert (status.status, status.value) == ("held", None)


def test_export_refuses_to_overwrite_an_imported_file(deployment, scored):
    (manifest := deployment.directory / "manifest.csv").write_text("file,patient\nbreast,P1\n")
    import_manifest(manifest)
    with pytest.raises(UsageError, match="was read in"):
        export_roi("breast", manifest)
    assert manifest.read_text().endswith("P1\n")
