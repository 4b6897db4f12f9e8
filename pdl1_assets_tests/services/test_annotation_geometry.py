"""Regions cover the same tissue after an upgrade and after an export, or the slide waits."""

from dataclasses import replace

import pytest
import requests
import shapely
from PIL import ExifTags, Image

from pdl1_assets.db.annotation_sets import get_annotation_set
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.slides import get_slide, get_slide_status
from pdl1_assets.domain.errors import Pdl1Error, PrerequisiteMissingError
from pdl1_assets.domain.method_versions import METHOD_VERSIONS
from pdl1_assets.domain.regions import AnnotatedRegion
from pdl1_assets.pipeline.graph import STEPS
from pdl1_assets.pipeline.runner import run_step
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.services.review.annotation_edits import (
    clear_annotations,
    import_regions,
    save_regions,
    undo_last_edit,
)
from pdl1_assets.services.review.export import export_roi
from pdl1_assets.viewer.layers.image import ImageLayer
from pdl1_assets_tests.batches import ANA, create_stained_section, score_queued_slides
from pdl1_assets_tests.browser import start_viewer
from pdl1_assets_tests.sections import render_densities

EXCLUSION = AnnotatedRegion("Ignore*", "exclude", shapely.box(64, 64, 100, 100))


def rescore_slide(slide_id):
    score_queued_slides(slide_id)
    with begin_transaction() as db:
        return get_slide_status(db, slide_id)


def score_as_first_release(batch_fixture, name, orientation):
    """Score and annotate an image as release 0.1.0 did, which ignored `orientation`."""
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    image = Image.fromarray(render_densities(create_stained_section(0.8)))
    image.save(batch_fixture.get_path(name), exif=exif, quality=95)
    with pytest.MonkeyPatch.context() as patch:
        for module in ("samples", "scenes"):
            patch.setattr(f"pdl1_assets.slides.{module}.ORIENTATIONS", {})
        for asset in ("slide_metadata", "tile_store"):
            patch.setitem(METHOD_VERSIONS, asset, 1)
        slide_id = batch_fixture.submit_slide(name, mpp=1).slide_id
        save_regions(slide_id, [EXCLUSION], ANA, add=True)
        assert rescore_slide(slide_id).status == "scored"
    return slide_id


def test_regions_on_an_upright_image_stay_in_use(batch_fixture):
    assert rescore_slide(score_as_first_release(batch_fixture, "upright.jpg", 1)).status == "scored"


def test_a_rotated_image_waits_until_its_regions_are_replaced(batch_fixture):
    slide_id = score_as_first_release(batch_fixture, "rotated.jpg", 3)
    with open_stored_slide(slide_id) as stored, begin_transaction() as db:
        assert not ImageLayer(get_slide(db, slide_id), stored).has_original
    with pytest.raises(Pdl1Error, match="pdl1 rescore"):
        run_step(STEPS["tile_store"], slide_id)

    status = rescore_slide(slide_id)
    assert (status.status, status.value) == ("waiting", None)
    assert "another orientation" in status.reason
    with start_viewer() as url:
        review = requests.get(f"{url}/slides/{slide_id}/review").json()
    assert "another orientation" in review["panel"]
    assert review["layers"]["drawn"]
    with pytest.raises(PrerequisiteMissingError):
        save_regions(slide_id, [replace(EXCLUSION, role="include")], ANA, add=True)
    clear_annotations(slide_id, ANA)
    undo_last_edit(slide_id, ANA)
    assert rescore_slide(slide_id).status == "waiting"
    save_regions(slide_id, [EXCLUSION], ANA, add=False)
    assert rescore_slide(slide_id).status == "scored"


@pytest.mark.parametrize(
    "toml", ["", '[regions]\ntumor = ["Invasive"]\ninclude = ["Keep*"]\ncontrol = ["Tonsil"]']
)
def test_drawn_roles_survive_export_and_import(batch_fixture, toml):
    batch_fixture.configure_assay(toml)
    slide_id = batch_fixture.submit_slide("slide", 0.8).slide_id
    drawn = [
        AnnotatedRegion("Tumor", "tumor", shapely.box(60, 60, 260, 250)),
        AnnotatedRegion("Specific stain", "include", shapely.box(130, 130, 180, 180)),
        AnnotatedRegion("Control", "control", shapely.box(0, 0, 30, 30)),
    ]
    save_regions(slide_id, [*drawn, EXCLUSION], ANA, add=True)
    expected = rescore_slide(slide_id)
    export_roi(slide_id, path := batch_fixture.get_path("roi.geojson"))
    assert not import_regions(slide_id, path).skipped
    assert expected.value
    assert rescore_slide(slide_id) == expected
    with begin_transaction() as db:
        outlines = {region.role: region.outline for region in get_annotation_set(db, slide_id).regions}
    assert outlines.keys() == {"tumor", "include", "control"}
    assert outlines["include"].equals(drawn[1].outline)
    assert not outlines["tumor"].intersects(EXCLUSION.outline.centroid)
