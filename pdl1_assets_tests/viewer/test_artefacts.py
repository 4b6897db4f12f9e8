import json
from dataclasses import replace

import numpy as np
import pytest
import shapely
from playwright.sync_api import expect

from pdl1_assets.domain.experiments import LabelledSlide
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.services.experiments.slide_data import SlideData
from pdl1_assets.services.review.export import export_roi
from pdl1_assets_tests.artefact_cases import paint_necrosis, paint_pigment
from pdl1_assets_tests.browser import draw_box, enter_user_name
from pdl1_assets_tests.deployment import get_breast_slide


def score_painted_slide(deployment, name, paint):
    return deployment.score_slide(
        deployment.write_scan(name, replace(get_breast_slide(0), rgb=paint(get_breast_slide(0).rgb)))
    ).slide_id


def get_category(deployment, name):
    return deployment.query_rows(f"SELECT category FROM current_scores WHERE slide = '{name}'")[0]["category"]


def import_box(deployment, name, class_name):
    feature = {
        "type": "Feature",
        "geometry": shapely.box(0, 0, 768, 768).__geo_interface__,
        "properties": {"objectType": "annotation", "classification": {"name": class_name}},
    }
    (path := deployment.directory / f"{name}.geojson").write_text(json.dumps(feature))
    result = deployment.run_cli("annotations", "import", name, path)
    assert result.returncode == 0, result.stderr


@pytest.fixture(scope="module")
def necrosis_slide_id(deployment):
    return score_painted_slide(deployment, "necrosis", paint_necrosis)


def test_experiment_setting_detected_omits_the_masked_tiles(necrosis_slide_id):
    with open_stored_slide(necrosis_slide_id) as stored:
        fingerprints = {asset: result.fingerprint for asset, result in stored.results.items()}
        assert "artefact_mask" in stored.get_preview_paths()
    slide = LabelledSlide(necrosis_slide_id, "necrosis", "p", "s", False, None, fingerprints, {})
    removed, included, detected = (
        SlideData("e", slide, name) for name in ("removed", "included", "detected")
    )
    assert np.array_equal(removed.histogram, included.histogram)
    assert detected.roi.mask.any()
    assert detected.histogram[:15].sum() < included.histogram[:15].sum() / 100


def test_viewer_shows_the_mask_and_an_annotation_includes_its_stain(deployment, page, necrosis_slide_id):
    assert get_category(deployment, "necrosis") == "negative"
    page.goto(f"/slides/{necrosis_slide_id}")
    expect(page.get_by_label("Non-specific stain")).to_be_checked()
    page.get_by_role("button", name="Include").click()
    enter_user_name(page, "Ana")
    draw_box(page, 300, 300, 460, 460)
    expect(page.locator("#message")).to_contain_text("Scored again: from")
    assert get_category(deployment, "necrosis") == "positive"

    export_roi("necrosis", path := deployment.directory / "roi.geojson")
    classes = [f["properties"]["classification"]["name"] for f in json.loads(path.read_text())["features"]]
    assert classes == ["Scored tissue", "Specific stain"]


def test_pigment_has_no_category_until_a_region_is_imported(deployment, page):
    slide_id = score_painted_slide(deployment, "pigment", paint_pigment)
    assert get_category(deployment, "pigment") == "indeterminate"
    page.goto(f"/slides/{slide_id}")
    expect(page.get_by_label("Doubtful stain")).to_be_checked()
    expect(page.locator("#review")).to_contain_text("Without the doubtful stain")
    import_box(deployment, "pigment", "Specific stain")
    assert get_category(deployment, "pigment") == "positive"
