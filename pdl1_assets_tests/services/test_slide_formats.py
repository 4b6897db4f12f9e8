"""Colour profiles, scenes and slides of many files, from intake to the score and the viewer."""

import json

import numpy as np
import pytest
import shapely
import simplejpeg

from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.inbox import list_settled_files
from pdl1_assets.db.slides import get_slide
from pdl1_assets.domain.errors import InputError
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.services.ingestion.inbox_files import process_inbox_file
from pdl1_assets.services.ingestion.inbox_polling import poll_inbox
from pdl1_assets.services.review.annotation_edits import import_regions
from pdl1_assets.viewer.layers.image import ImageLayer
from pdl1_assets_tests.batches import create_stained_section
from pdl1_assets_tests.scanner_layouts import (
    assert_pixels,
    convert_to_wide_gamut,
    create_wide_gamut_profile,
    describe_ome,
    downsample_image,
    write_dicom,
    write_ome_zarr,
    write_pages,
)
from pdl1_assets_tests.sections import render_densities

RGB = render_densities(create_stained_section(0.8))


def get_fingerprint(slide_id):
    with open_stored_slide(slide_id) as stored:
        return stored.get_computed_result("tile_store").fingerprint


def test_a_labs_profile_changes_the_pixels_and_fingerprint_of_its_scanner_only(batch_fixture):
    description = "Aperio Image Library\n|MPP = 1|ScanScope ID = GT450-7"
    write_pages(
        batch_fixture.get_path("raw.svs"),
        (convert_to_wide_gamut(RGB), {"description": description}),
        tile=(64, 64),
    )
    raw, other = batch_fixture.submit_slide("raw"), batch_fixture.submit_slide("other", 0.8)
    before = [get_fingerprint(slide.slide_id) for slide in (raw, other)]
    (batch_fixture.deployment.home / "profiles").mkdir()
    (batch_fixture.deployment.home / "profiles" / "GT450-7.icc").write_bytes(create_wide_gamut_profile())
    assert batch_fixture.submit_slide("raw").value == pytest.approx(
        batch_fixture.submit_slide("other").value, rel=0.06
    )
    assert get_fingerprint(raw.slide_id) != before[0]
    assert get_fingerprint(other.slide_id) == before[1]
    with begin_transaction() as db:
        slide = get_slide(db, raw.slide_id)
    with open_stored_slide(raw.slide_id) as stored:
        displayed = simplejpeg.decode_jpeg(ImageLayer(slide, stored).render_tile(0, 0, 0))
    stained_square = np.s_[130:134, 130:134]
    assert_pixels(displayed[stained_square], RGB[stained_square], 3)
    assert np.abs(convert_to_wide_gamut(RGB).astype(int) - RGB)[stained_square].mean() > 6


def test_all_scenes_are_measured_and_annotation_files_cannot_choose_one(batch_fixture):
    scenes = (render_densities(create_stained_section(0)), describe_ome("1", 1)), (RGB, describe_ome("2", 1))
    write_pages(batch_fixture.get_path("two.ome.tif"), *scenes)
    two, one = batch_fixture.submit_slide("two.ome.tif"), batch_fixture.submit_slide("one", 0.8)
    areas = []
    for slide in (two, one):
        with open_stored_slide(slide.slide_id) as stored:
            areas.append(stored.get_computed_result("tissue_mask").facts["tissue_mm2"])
    assert areas[0] == pytest.approx(2 * areas[1], rel=0.2)
    feature = {
        "geometry": shapely.box(0, 0, 99, 99).__geo_interface__,
        "properties": {"classification": "Tumor"},
    }
    batch_fixture.get_path("two.geojson").write_text(json.dumps({"type": "Feature", **feature}))
    with pytest.raises(InputError, match="2 scenes"):
        import_regions(two.slide_id, batch_fixture.get_path("two.geojson"))


def test_inbox_registers_a_zarr_and_a_dicom_series_as_one_slide_each(batch_fixture, monkeypatch):
    monkeypatch.setenv("PDL1_WATCH", f"{batch_fixture.assay}={batch_fixture.get_path('a').parent}")
    write_ome_zarr(batch_fixture.get_path("a.ome.zarr"), RGB)
    write_dicom(batch_fixture.get_path("series/1.2.840.17"), downsample_image(RGB, 2), 2)
    write_dicom(batch_fixture.get_path("series/1.2.840.18"), RGB, 1)
    batch_fixture.get_path("manifest.csv").write_text("file,patient\na.ome.zarr,P1\nseries/1.2.840.18,P2\n")
    poll_inbox()
    while True:
        with begin_transaction() as db:
            files = list_settled_files(db, 0, 1)
        if not files:
            break
        process_inbox_file(files[0])
    rows = batch_fixture.deployment.query_rows(
        "SELECT slide, patient, slide_id IS NOT NULL AS is_slide FROM slide_status ORDER BY 2"
    )
    assert [tuple(row.values()) for row in rows] == [("a", "P1", True), ("1.2.840", "P2", True)]
