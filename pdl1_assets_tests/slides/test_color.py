"""An ICC profile, embedded or given by the lab, is applied on every path."""

import io

import numpy as np
import pytest
from PIL import Image, ImageCms

from pdl1_assets.domain.errors import InputError
from pdl1_assets_tests.scanner_layouts import (
    TILE,
    assert_pixels,
    convert_to_wide_gamut,
    create_wide_gamut_profile,
    describe_ome,
    downsample_image,
    paint_field,
    read_slide,
    write_bif,
    write_dicom,
    write_pages,
)

RGB = paint_field(0)
PROFILE, WIDE = create_wide_gamut_profile(), convert_to_wide_gamut(RGB)
APERIO = {"tile": (TILE, TILE), "description": "Aperio Image Library\n|MPP = 1|ScanScope ID = SS 45"}
WRITERS = {
    "a.png": lambda path: Image.fromarray(WIDE).save(path, icc_profile=PROFILE),
    "a.jpg": lambda path: Image.fromarray(WIDE).save(path, icc_profile=PROFILE, quality=100, subsampling=0),
    "a.svs": lambda path: write_pages(
        path, (WIDE, {"iccprofile": PROFILE}), (downsample_image(WIDE, 2), {}), **APERIO
    ),
    "a.ome.tif": lambda path: write_pages(path, (WIDE, describe_ome("a", 1)), iccprofile=PROFILE),
    "a.dcm": lambda path: write_dicom(path, WIDE, 1, icc_profile=PROFILE),
    "a.bif": lambda path: write_bif(path, WIDE, np.zeros((3, 4), int), PROFILE),
}


@pytest.mark.parametrize("name", WRITERS)
def test_an_embedded_profile_gives_the_srgb_pixels(tmp_path, name):
    WRITERS[name](tmp_path / name)
    assert np.abs(WIDE.astype(int) - RGB).mean() > 2
    assert_pixels(read_slide(tmp_path / name), RGB, 0.8)
    assert_pixels(read_slide(tmp_path / name, 2), downsample_image(RGB, 2), 0.8)


def test_the_table_gives_little_cms_values_and_keeps_black_for_unscanned_pixels(tmp_path):
    noise = np.random.default_rng(0).integers(1, 256, (64, 64, 3), np.uint8)
    noise[0] = 0
    Image.fromarray(noise).save(tmp_path / "a.png", icc_profile=PROFILE)
    converted = ImageCms.profileToProfile(
        Image.fromarray(noise), io.BytesIO(PROFILE), ImageCms.createProfile("sRGB")
    )
    expected = np.maximum(converted, noise.any(axis=2, keepdims=True))
    for _ in ("filling the table", "reading the table"):
        assert_pixels(read_slide(tmp_path / "a.png"), expected)


def test_an_srgb_profile_changes_nothing_and_an_invalid_one_is_refused(tmp_path):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert_pixels(read_slide(write_pages(tmp_path / "a.svs", (RGB, APERIO), iccprofile=srgb)), RGB)
    with pytest.raises(InputError, match="ICC profile"):
        read_slide(write_pages(tmp_path / "b.svs", (RGB, APERIO), iccprofile=srgb[:100]))


def test_scanner_profile_applies_only_to_its_files_without_embedded_profile(tmp_path, monkeypatch):
    monkeypatch.setenv("PDL1_HOME", str(tmp_path))
    (tmp_path / "profiles").mkdir()
    (tmp_path / "profiles" / "ss-45.icc").write_bytes(PROFILE)
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    assert_pixels(read_slide(write_pages(tmp_path / "a.svs", (WIDE, APERIO))), RGB, 0.8)
    assert_pixels(read_slide(write_pages(tmp_path / "b.svs", (RGB, APERIO), iccprofile=srgb)), RGB)
    assert_pixels(read_slide(write_pages(tmp_path / "c.tif", (RGB, {}))), RGB)
