"""Every image in a file is a level, a focal plane, a label or overview, or a scene, or else is refused."""

import cv2
import numpy as np
import pytest
import tifffile

from pdl1_assets.slides.errors import UnidentifiedImageError
from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets_tests.scanner_layouts import (
    TILE,
    assert_pixels,
    describe_ome,
    downsample_image,
    pad_to_tiles,
    paint_field,
    read_slide,
    write_dicom,
    write_pages,
)

RGB, OTHER = paint_field(0), paint_field(1)
BLURRED = cv2.GaussianBlur(RGB, (0, 0), 3)
TILED = {"tile": (TILE, TILE)}
AT_4_UM = {"resolution": (2500, 2500), "resolutionunit": "centimeter"}


def join_scenes(first, second, gap):
    return np.hstack(
        [
            first,
            np.zeros((len(first), gap, 3)),
            np.pad(second, ((0, len(first) - len(second)), (0, 0), (0, 0))),
        ]
    )


@pytest.mark.parametrize("second", [OTHER, downsample_image(OTHER, 2)], ids=["same size", "a level's size"])
@pytest.mark.parametrize(
    ("name", "options"),
    [("a.ome.tif", [describe_ome("1", 4.0001), describe_ome("2", 4.0002)]), ("a.tif", [AT_4_UM | TILED] * 2)],
)
def test_every_scene_is_part_of_the_slide(tmp_path, name, options, second):
    path = write_pages(tmp_path / name, *zip((RGB, second), options, strict=True))
    assert_pixels(read_slide(path), join_scenes(RGB, second, 250))
    assert_pixels(
        read_slide(path, 2), join_scenes(downsample_image(RGB, 2), downsample_image(second, 2), 125)
    )


@pytest.mark.parametrize(
    "options",
    [describe_ome("a.vsi - overview", 1), describe_ome("label image"), describe_ome("Series 2", 8)],
    ids=["overview", "label", "unnamed"],
)
def test_an_associated_image_larger_than_the_scan_is_left_out(tmp_path, options):
    pages = (paint_field(1, (600, 600)), options), (RGB, describe_ome("label study.vsi - 20x", 0.5))
    assert_pixels(read_slide(write_pages(tmp_path / "a.ome.tif", *pages)), RGB)


@pytest.mark.parametrize(
    "page",
    [
        (OTHER[:120, :160], {"subfiletype": 1}),
        (OTHER[:300, :400], {}),
        (OTHER, TILED | {"description": "Label"}),
        (downsample_image(RGB, 4), {}),
    ],
    ids=["thumbnail", "unnamed label", "named label", "unmarked thumbnail"],
)
def test_a_label_or_thumbnail_page_is_no_level_and_no_scene(tmp_path, page):
    with open_slide_image(write_pages(tmp_path / "a.tif", (RGB, TILED), page)) as image:
        assert [(level.height, level.width) for level in image.levels] == [RGB.shape[:2]]


def test_the_unnamed_macro_image_of_a_bio_formats_conversion_is_left_out(tmp_path):
    pages = (RGB, describe_ome("a #1", 0.5, Creator="OME Bio-Formats 8")), (OTHER[:40], describe_ome("a #2"))
    assert_pixels(read_slide(write_pages(tmp_path / "a.ome.tif", *pages)), RGB)


@pytest.mark.parametrize("layout", ["marked", "unmarked", "subifd", "flattened"])
def test_padded_levels_keep_their_scale(tmp_path, layout):
    options = {
        "marked": [TILED, TILED | {"subfiletype": 1}],
        "unmarked": [TILED, TILED],
        "subifd": [describe_ome("a", 0.5) | {"subifds": 1}, TILED | {"subfiletype": 1}],
        "flattened": [describe_ome("a #1", 0.5), describe_ome("a #2", 0.5)],
    }[layout]
    name = "a.tif" if "marked" in layout else "a.ome.tif"
    path = write_pages(
        tmp_path / name, *zip((RGB, pad_to_tiles(downsample_image(RGB, 2))), options, strict=True)
    )
    with open_slide_image(path) as image:
        assert [level.downsample for level in image.levels] == [1, 2]
    assert_pixels(read_slide(path, 2), downsample_image(RGB, 2))


def test_the_sharpest_plane_of_an_svs_z_stack_is_read(tmp_path):
    pages = [(downsample_image(plane, by), {}) for plane in (BLURRED, RGB, BLURRED) for by in (1, 4)]
    path = write_pages(tmp_path / "a.svs", *pages, description="Aperio Image Library\n|MPP = 0.5", **TILED)
    assert_pixels(read_slide(path), RGB)
    assert_pixels(read_slide(path, 4), downsample_image(RGB, 4))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.ome.tif", describe_ome("a", 0.5, axes="ZYXS")),
        (
            "a.svs",
            {"volumetric": True, "tile": (1, TILE, TILE), "description": "Aperio Image Library\n|MPP = 1"},
        ),
    ],
)
def test_the_sharpest_plane_of_a_z_axis_is_read(tmp_path, name, options):
    assert_pixels(read_slide(write_pages(tmp_path / name, (np.stack([BLURRED, BLURRED, RGB]), options))), RGB)


@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_pages(path, (RGB, {}), (OTHER, {})),
        lambda path: write_pages(path, (RGB, describe_ome("1", 0.25)), (OTHER, describe_ome("2", 0.5))),
        lambda path: tifffile.imwrite(path, np.stack([RGB, OTHER]), imagej=True, metadata={"axes": "ZYXS"}),
        lambda path: [
            write_dicom(path, RGB, 0.5),
            write_dicom(path.with_name("b"), downsample_image(OTHER, 2), 0.5),
        ],
        lambda path: [write_dicom(path, RGB, 0.5), write_dicom(path.with_name("b"), OTHER, 0.5)],
    ],
    ids=[
        "no pixel size",
        "two magnifications",
        "stack of fields",
        "smaller DICOM region",
        "equal DICOM region",
    ],
)
def test_unclassifiable_image_is_rejected(tmp_path, write):
    write(path := tmp_path / "a.ome.tif")
    with pytest.raises(UnidentifiedImageError):
        read_slide(path)
