"""Unusual and corrupt slide files, tested from registration to their SQL rows."""

import shutil
import struct
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image

from pdl1_assets.demo.synthetic_slides import generate_breast_slide
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.domain.tissue import Tissue
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.slides.files import find_slides
from pdl1_assets.slides.writing import write_svs
from pdl1_assets.store.results import get_slide_directory
from pdl1_assets_tests.batches import create_stained_section
from pdl1_assets_tests.mirax import write_mrxs
from pdl1_assets_tests.scanner_layouts import convert_to_wide_gamut, create_wide_gamut_profile
from pdl1_assets_tests.sections import DAB, EOSIN, create_section, render_densities, resize_by_factor

RGB = render_densities(create_stained_section(0.8))


def write_pyramid(path, levels, mpp, **options):
    description = f"Aperio Image Library\n|MPP = {mpp}|Patient = Okafor"
    with tifffile.TiffWriter(path) as tiff:
        for level in levels:
            tiff.write(
                level, tile=(256, 256), compression="jpeg", description=description, metadata=None, **options
            )


@contextmanager
def patch_tiff(path):
    data = bytearray(path.read_bytes())
    with tifffile.TiffFile(path) as tiff:
        yield data, tiff.pages.first
    path.write_bytes(data)


@pytest.fixture
def expected_score(batch_fixture):
    """The score of RGB as an ordinary scan."""
    return pytest.approx(batch_fixture.submit_slide("plain", 0.8).value, rel=0.06)


@pytest.fixture(scope="module")
def at_40x():
    return generate_breast_slide(8, seed=0, mpp=0.25, side_um=512).rgb


@pytest.mark.parametrize("name", ["field.png", "field.jpg", "printed.tif"])
def test_a_pixel_size_is_never_guessed(batch_fixture, expected_score, name):
    Image.fromarray(RGB).save(batch_fixture.get_path(name), dpi=(72, 72))
    result = batch_fixture.submit_slide(name)
    assert result.status == "rejected"
    assert "--mpp" in result.reason
    assert batch_fixture.submit_slide(name, mpp=1).value == expected_score


def test_manifest_can_supply_pixel_size_after_rejection(batch_fixture):
    Image.fromarray(RGB).save(batch_fixture.get_path("field.png"))
    batch_fixture.submit_slide("field.png")
    batch_fixture.import_manifest("field.png,1", columns="file,mpp")
    assert batch_fixture.get_released_controls() == {"field": "none"}


@pytest.mark.parametrize(
    ("mpp", "downsamples"), [(0.5, [4]), (0.263, [4]), (0.25, [4.0003, 16.002]), (0.25, [])], ids=str
)
def test_score_is_independent_of_magnification_and_pyramid(batch_fixture, at_40x, mpp, downsamples):
    write_svs(batch_fixture.get_path("usual.svs"), at_40x, 0.25)
    full = resize_by_factor(at_40x, 0.25 / mpp)
    levels = [
        cv2.resize(full, (int(len(full) / factor),) * 2, interpolation=cv2.INTER_AREA)
        for factor in downsamples
    ]
    write_pyramid(batch_fixture.get_path("other.svs"), [full, *levels], mpp)
    assert batch_fixture.submit_slide("other").value == pytest.approx(
        batch_fixture.submit_slide("usual").value, rel=0.1
    )


def test_an_ome_tiff_that_openslide_refuses_is_scored(batch_fixture, expected_score):
    tifffile.imwrite(
        batch_fixture.get_path("a.ome.tif"), RGB, metadata={"PhysicalSizeX": 1, "PhysicalSizeY": 1}
    )
    assert openslide.OpenSlide.detect_format(batch_fixture.get_path("a.ome.tif")) is None
    assert batch_fixture.submit_slide("a.ome.tif").value == expected_score


@pytest.mark.parametrize("filler", [(0, 0, 0, 255), (90, 60, 30, 0)], ids=["black", "transparent"])
def test_unscanned_areas_are_glass(batch_fixture, expected_score, filler):
    wider = np.full((320, 640, 4), filler, np.uint8)
    wider[:, :320] = np.dstack([RGB, np.full(RGB.shape[:2], 255)])
    Image.fromarray(wider).save(batch_fixture.get_path("wider.png"))
    assert batch_fixture.submit_slide("wider.png", mpp=1).value == expected_score


def test_mrxs_with_its_directory_is_one_slide_and_missing_part_is_reported(batch_fixture, expected_score):
    write_mrxs(main := batch_fixture.get_path("mirax/slide.mrxs"), RGB, 1.0)
    assert find_slides([main.parent]) == [main]
    part = main.with_suffix("") / "Data0000.dat"
    part.rename(moved_path := batch_fixture.get_path("aside"))
    assert "Data0000.dat is missing" in batch_fixture.submit_slide("mirax/slide.mrxs").reason
    moved_path.rename(part)
    assert batch_fixture.submit_slide("mirax/slide.mrxs").value == expected_score


def test_the_files_of_a_dicom_series_are_one_slide(batch_fixture, reference_data):
    directory = shutil.copytree(reference_data / "slides" / "dicom-boxes", batch_fixture.get_path("dicom"))
    assert find_slides([directory]) == [directory / "boxes_0.dcm"]


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.97])
@pytest.mark.parametrize("tail", [b"", b"\0"], ids=["cut short", "zeros"])
def test_partial_copy_is_scored_only_when_complete(batch_fixture, fraction, tail):
    batch_fixture.write_scan("copy", create_stained_section(0.8))
    content = batch_fixture.get_path("copy.svs").read_bytes()
    byte_count = int(fraction * len(content))
    batch_fixture.get_path("copy.svs").write_bytes(content[:byte_count] + tail * (len(content) - byte_count))
    result = batch_fixture.submit_slide("copy")
    assert result.status == "rejected"
    assert "copy it again" in result.reason.lower() or "copy the file" in result.reason.lower()
    batch_fixture.get_path("copy.svs").write_bytes(content)
    assert batch_fixture.submit_slide("copy").status == "scored"
    assert len(batch_fixture.deployment.query_rows("SELECT * FROM slide_status")) == 1


def test_one_undecodable_tile_gives_no_score(batch_fixture):
    batch_fixture.write_scan("damaged", create_stained_section(0.8))
    with patch_tiff(batch_fixture.get_path("damaged.svs")) as (data, page):
        middle = page.dataoffsets[0] + page.databytecounts[0] // 2
        data[middle : middle + 400] = bytes(400)
    result = batch_fixture.submit_slide("damaged")
    assert (result.status, result.value) == ("rejected", None)
    assert "is damaged" in result.reason


def overwrite_middle(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 0xFF
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("pattern", "value_type", "damage"),
    [
        ("tissue_mask-*.npz", Tissue, Path.unlink),
        ("tissue_mask-*.npz", Tissue, lambda path: path.write_bytes(b"broken")),
        ("tissue_mask-*.npz", Tissue, overwrite_middle),
    ],
)
def test_a_damaged_stored_result_is_never_read_and_is_rebuilt(batch_fixture, pattern, value_type, damage):
    before = batch_fixture.submit_slide("whole", 0.8)
    (path,) = get_slide_directory(before.slide_id).glob(pattern)
    damage(path)
    asset = pattern.partition("-")[0]
    with pytest.raises(Pdl1Error, match="pdl1 rescore"), open_stored_slide(before.slide_id) as stored:
        stored.load(asset, value_type)
    assert batch_fixture.submit_slide("whole") == before
    with open_stored_slide(before.slide_id) as stored:
        stored.load(asset, value_type)


@pytest.mark.parametrize("side", [900_000, 2**31 - 1])
def test_oversized_dimensions_are_rejected(batch_fixture, side):
    batch_fixture.write_scan("vast", create_stained_section(0.8))
    with patch_tiff(batch_fixture.get_path("vast.svs")) as (data, page):
        for tag in ("ImageWidth", "ImageLength"):
            struct.pack_into("<I", data, page.tags[tag].valueoffset, side)
    assert batch_fixture.submit_slide("vast").status == "rejected"


@pytest.mark.parametrize(
    ("rgb", "expected_reason"),
    [
        ((240 - RGB[..., :1].clip(0, 240)) * np.uint8([0, 1, 1]), "fluorescence"),
        (RGB[..., [1, 1, 1]], "greyscale"),
        (render_densities(create_section((320, 320), np.s_[64:-64, 64:-64], stroma=0.3 * EOSIN)), "H&E"),
        (
            render_densities(create_section((320, 320), np.s_[64:-64, 64:-64], stroma=0.12 * DAB)),
            "Brown background",
        ),
        (cv2.GaussianBlur(RGB, (0, 0), 2), "blurred"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_wrong_or_poor_stain_is_held_and_has_no_usable_score(batch_fixture, rgb, expected_reason):
    write_svs(batch_fixture.get_path("poor.svs"), np.ascontiguousarray(rgb), 1.0)
    held = batch_fixture.submit_slide("poor")
    assert (held.status, held.value, batch_fixture.get_released_controls()) == ("held", None, {})
    assert expected_reason in held.reason


def test_a_wide_gamut_scan_with_its_profile_has_the_score_of_srgb(batch_fixture, expected_score):
    wide = convert_to_wide_gamut(RGB)
    write_pyramid(batch_fixture.get_path("wide.svs"), [wide], 1.0, iccprofile=create_wide_gamut_profile())
    assert batch_fixture.submit_slide("wide").value == expected_score


def test_a_name_in_the_metadata_is_stored_nowhere(batch_fixture):
    write_pyramid(batch_fixture.get_path("labelled.svs"), [RGB], 1.0)
    assert batch_fixture.submit_slide("labelled").status == "scored"
    files = [path for path in batch_fixture.deployment.home.rglob("*") if path.is_file()]
    assert not [path for path in files if b"Okafor" in path.read_bytes()]


def test_two_files_of_one_name_are_two_slides_and_one_file_under_two_names_is_one(batch_fixture):
    first, second = batch_fixture.submit_slide("monday/a", 0.8), batch_fixture.submit_slide("tuesday/a", 0)
    shutil.copy(batch_fixture.get_path("monday/a.svs"), batch_fixture.get_path("b.svs"))
    assert batch_fixture.submit_slide("b").status == "duplicate"
    values = batch_fixture.deployment.query_rows(
        "SELECT slide_id, value FROM current_scores ORDER BY value DESC"
    )
    assert values == [{"slide_id": status.slide_id, "value": status.value} for status in (first, second)]


def test_files_that_differ_only_at_full_resolution_are_two_slides(batch_fixture):
    for name, full in (("a", RGB), ("b", RGB[::-1])):
        write_pyramid(batch_fixture.get_path(f"{name}.svs"), [full, resize_by_factor(RGB, 1 / 4)], 1.0)
    hashes = {
        openslide.OpenSlide(batch_fixture.get_path(f"{n}.svs")).properties["openslide.quickhash-1"]
        for n in "ab"
    }
    assert len(hashes) == 1
    assert [batch_fixture.submit_slide(name).status for name in "ab"] == ["scored", "scored"]


def test_a_moved_original_is_found_again_by_its_content(batch_fixture):
    before = batch_fixture.submit_slide("here", 0.8)
    batch_fixture.get_path("here.svs").rename(batch_fixture.get_path("archive/here.svs"))
    after = batch_fixture.submit_slide("archive/here")
    assert (after.slide_id, after.status, after.value) == (before.slide_id, "scored", before.value)
    assert len(batch_fixture.deployment.query_rows("SELECT * FROM score_history")) == 1


def test_special_characters_in_names_are_preserved(batch_fixture):
    names = ["a b", 'it\'s "x"', "Müller 🔬", "50%s %(x)s :y", "=cmd|' ", "<b>[red]", "-rf"]
    for name in names:
        batch_fixture.submit_slide(name, 0.8)
    batch_fixture.import_manifest("a b.svs,../../up", columns="file,name")
    assert batch_fixture.get_released_controls().keys() == {"../../up", *names[1:]}
    assert (
        "'=cmd"
        in batch_fixture.deployment.run_cli(
            "sql", "SELECT slide FROM current_scores", "--format", "csv"
        ).stdout
    )


def test_public_non_pdl1_files_get_the_expected_reason(batch_fixture, reference_data):
    shutil.copytree(reference_data / "slides", batch_fixture.get_path("public"))
    for name, expected_reason in {
        "aperio-he.svs": "H&E",
        "he-hamamatsu.ome.tif": "H&E",
        "no-pixel-size.svs": "no pixel size",
        "fluorescence.ndpi": "fluorescence",
        "he-overview.dcm": "too coarse",
    }.items():
        result = batch_fixture.submit_slide(f"public/{name}")
        assert result.status in ("held", "rejected")
        assert expected_reason in result.reason
