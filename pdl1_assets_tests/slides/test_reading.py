"""Each layout must give the pixels that were written into it."""

import platform
import re
import struct

import cv2
import numpy as np
import openslide
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageOps

from pdl1_assets.domain.errors import InputError
from pdl1_assets.slides.area_resize import shrink_image
from pdl1_assets.slides.errors import DamagedFileError, NotBrightfieldError, UnsupportedFormatError
from pdl1_assets.slides.image import Level, ResampledLevel
from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets.slides.samples import is_ycbcr
from pdl1_assets.slides.writing import write_svs
from pdl1_assets_tests.scanner_layouts import (
    TILE,
    assert_pixels,
    describe_ome,
    downsample_image,
    encode_ycbcr,
    pad_to_tiles,
    paint_field,
    read_slide,
    write_bif,
    write_czi,
    write_dicom,
    write_ome_zarr,
    write_pages,
)

RGB = paint_field(0)
PLANAR = np.moveaxis(RGB, -1, 0)
TILED = {"tile": (TILE, TILE)}
APERIO = TILED | {"compression": "jpeg", "description": "Aperio Image Library\n|MPP = 0.5"}


def get_mpp(path):
    with open_slide_image(path) as image:
        return image.stated_mpp


def assert_equals_openslide(path):
    with open_slide_image(path) as image, openslide.OpenSlide(path) as slide:
        for index, level in enumerate(image.levels):
            expected = np.asarray(slide.read_region((0, 0), index, (level.width, level.height)))[..., :3]
            assert_pixels(level.read(0, 0, level.height, level.width), expected)
            assert_pixels(level.read(33, 71, 50, 40), expected[33:83, 71:111])


def test_direct_decoding_gives_openslides_pixels_without_calling_it(tmp_path, monkeypatch):
    write_svs(path := tmp_path / "slide.svs", RGB, 0.5)
    assert_equals_openslide(path)
    expected = np.asarray(openslide.OpenSlide(path).read_region((0, 0), 1, (128, 96)))[..., :3]
    with open_slide_image(path) as image:
        monkeypatch.delattr(openslide.OpenSlide, "read_region")
        assert_pixels(image.resample_to_mpp(1, 4)[:, :], expected)


def test_direct_decoding_gives_openslides_pixels_on_a_real_scan(reference_data):
    assert_equals_openslide(reference_data / "slides" / "aperio-he.svs")


def test_levels_above_a_zero_length_tile_have_openslides_pixels(tmp_path):
    path = write_pages(
        tmp_path / "a.svs",
        (RGB, {}),
        (downsample_image(RGB, 2), {}),
        (downsample_image(RGB[::-1], 4), {}),
        **APERIO,
    )
    with tifffile.TiffFile(path, mode="r+") as tiff:
        lengths = tiff.pages[1].tags["TileByteCounts"]
        lengths.overwrite((0, *lengths.value[1:]))
    assert_equals_openslide(path)


@pytest.mark.parametrize(
    "layout",
    [
        *({}, TILED, {"compression": "zlib", "rowsperstrip": 16}, {"planarconfig": "separate"}),
        TILED | {"compression": "aperio_jp2000_ycbc"},
    ],
    ids=str,
)
def test_every_layout_of_an_ome_tiff_gives_its_pixels(tmp_path, layout):
    sizes = {"PhysicalSizeX": 500, "PhysicalSizeY": 500, "PhysicalSizeXUnit": "nm", "PhysicalSizeYUnit": "nm"}
    pixels = PLANAR if "planarconfig" in layout else RGB
    tifffile.imwrite(path := tmp_path / "a.ome.tif", pixels, photometric="rgb", metadata=sizes, **layout)
    assert get_mpp(path) == (0.5, 0.5)
    assert_pixels(read_slide(path), RGB)


@pytest.mark.parametrize("photometric", ["rgb", "ycbcr"])
def test_direct_decoding_gives_tifffiles_pixels(tmp_path, photometric):
    arguments = {"outcolorspace": photometric}
    path = write_pages(tmp_path / "a.tif", (RGB, TILED), compression="jpeg", compressionargs=arguments)
    assert_pixels(read_slide(path), tifffile.imread(path))


def test_rgb_planes_that_are_tagged_as_ycbcr_give_rgb(tmp_path):
    options = TILED | {"planarconfig": "separate", "compression": "jpeg2000"}
    with tifffile.TiffFile(write_pages(tmp_path / "a.tif", (PLANAR, options)), mode="r+") as tiff:
        tiff.pages.first.tags["PhotometricInterpretation"].overwrite(6)
    assert_pixels(read_slide(tmp_path / "a.tif"), RGB)


@pytest.mark.parametrize(("bits", "stated"), [(10, 10), (11, 11), (12, 16), (14, None), (16, 12)])
def test_the_bit_depth_is_the_one_that_the_samples_use(tmp_path, bits, stated):
    options = describe_ome("a", 1, SignificantBits=stated) if stated else {}
    path = write_pages(tmp_path / "a.ome.tif", (RGB.astype(np.uint16) << bits - 8, options))
    assert_pixels(read_slide(path), RGB)


def test_a_png_with_12_bit_samples_is_not_dark(tmp_path):
    cv2.imwrite(path := tmp_path / "a.png", RGB[..., ::-1].astype(np.uint16) << 4)
    assert_pixels(read_slide(path), RGB)


@pytest.mark.parametrize(
    "channels", [{"Name": ["TL Blue", "R", "green_1"]}, {"Color": [65535, -16776961, 16711935]}]
)
def test_channels_are_ordered_by_their_names_or_colors(tmp_path, channels):
    options = describe_ome("a", 1, axes="CYX", Channel=channels) | {"photometric": "minisblack"}
    assert_pixels(read_slide(write_pages(tmp_path / "a.ome.tif", (PLANAR[[2, 0, 1]], options))), RGB)


def test_imagej_channels_follow_their_lookup_tables_and_its_unit_is_read(tmp_path):
    tables = [
        np.outer(np.eye(3, dtype=np.uint8)[index], np.arange(256, dtype=np.uint8)) for index in (2, 1, 0)
    ]
    metadata = {"axes": "CYX", "unit": "\\u00B5m", "LUTs": tables, "mode": "composite"}
    tifffile.imwrite(
        path := tmp_path / "a.tif", PLANAR[::-1], imagej=True, resolution=(4, 4), metadata=metadata
    )
    assert get_mpp(path) == (0.25, 0.25)
    assert_pixels(read_slide(path), RGB)


def test_an_untiled_imagescope_extract_states_its_pixel_size(tmp_path):
    path = write_pages(tmp_path / "a.tif", (RGB, {"description": "Aperio Image Library\n|MPP = 0,25"}))
    assert get_mpp(path) == (0.25, 0.25)


def test_a_pyramid_that_was_converted_to_ycbcr_at_each_level_gives_rgb(tmp_path):
    pages = (
        (encode_ycbcr(RGB), {}),
        (encode_ycbcr(downsample_image(encode_ycbcr(RGB), 2)), {"subfiletype": 1}),
    )
    path = write_pages(tmp_path / "a.tif", *pages, compression="jpeg_2000_lossy", **TILED)
    assert_pixels(read_slide(path, 2), downsample_image(RGB, 2), 1)


@given(st.integers(0, 99), st.floats(0.5, 1), st.tuples(*[st.floats(0.82, 1)] * 3))
def test_tinted_or_dim_rgb_is_never_taken_for_ycbcr(seed, brightness, tint):
    rgb = paint_field(seed, (48, 48))
    assert not is_ycbcr((rgb * brightness * tint).reshape(-1, 3))
    assert is_ycbcr(encode_ycbcr(rgb).reshape(-1, 3))


@pytest.mark.parametrize("encoding", ["native", "jpeg", "j2k"])
def test_dicom_frames_tagged_as_rgb_give_rgb(tmp_path, encoding):
    assert_pixels(read_slide(write_dicom(tmp_path / "a.dcm", RGB, 0.5, encoding)), RGB, 2)


def test_padded_dicom_levels_keep_their_scale(tmp_path):
    write_dicom(tmp_path / "b.dcm", pad_to_tiles(downsample_image(RGB, 2)), 1)
    assert_pixels(read_slide(write_dicom(tmp_path / "a.dcm", RGB, 0.5), 2), downsample_image(RGB, 2))


def test_overlapping_bif_tiles_are_stitched_at_every_level(tmp_path):
    path = write_bif(tmp_path / "a.bif", RGB, [[0, 0, 24, 0], [0, 8, 0, 16], [0, 24, 0, 0]])
    assert get_mpp(path) == (0.5, 0.5)
    assert_pixels(read_slide(path), RGB[:, :-24])
    assert_pixels(read_slide(path, 2), downsample_image(RGB[:, :-24], 2))


@pytest.mark.parametrize(
    ("compression", "pixels"), [("uncompressed:", RGB), ("zstd1:ExplicitLevel=1", RGB.astype(np.uint16) << 4)]
)
def test_czi_scenes_keep_their_stage_positions(tmp_path, compression, pixels):
    path = write_czi(tmp_path / "a.czi", {(-700, 50): pixels, (0, 50): pixels[::-1]}, compression)
    assert get_mpp(path) == pytest.approx((0.5, 0.5))
    assert_pixels(read_slide(path), np.hstack([RGB, np.zeros((384, 188, 3)), RGB[::-1]]))


def test_a_czi_with_one_grey_channel_is_not_brightfield(tmp_path):
    with pytest.raises(NotBrightfieldError):
        read_slide(write_czi(tmp_path / "a.czi", {(0, 0): RGB[..., :1]}))


@pytest.mark.parametrize(("zarr_format", "labels"), [(2, "RGB"), (3, "BGR")])
def test_ome_zarr_gives_its_pixels_though_blank_chunks_are_omitted(tmp_path, zarr_format, labels):
    rgb = RGB.copy()
    rgb[:TILE, :TILE] = 0
    path = write_ome_zarr(tmp_path / "a.zarr", rgb, zarr_format, labels)
    assert get_mpp(path) == (0.5, 0.5)
    assert_pixels(read_slide(path), rgb)


def test_a_lost_zarr_chunk_is_never_read_as_blank(tmp_path):
    path = write_ome_zarr(tmp_path / "a.zarr", RGB, factors=(1, 2, 4))
    (path / "1" / "0.0.0").unlink()
    assert_pixels(read_slide(path, 2), downsample_image(RGB, 2))
    (path / "0" / "1.1.1").unlink()
    with pytest.raises(DamagedFileError):
        read_slide(path)


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.tif"])
def test_an_image_is_oriented_as_a_viewer_displays_it(tmp_path, name, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(RGB[:96, :128]).save(tmp_path / name, exif=exif)
    expected = np.asarray(ImageOps.exif_transpose(Image.open(tmp_path / name)))
    with open_slide_image(tmp_path / name) as image:
        assert_pixels(image.resample_to_mpp(1, 1)[5:60, 20:], expected[5:60, 20:], 1)


def test_jpeg_header_padding_is_accepted(tmp_path):
    Image.fromarray(RGB).save(path := tmp_path / "a.jpg")
    expected = read_slide(path)
    path.write_bytes(path.read_bytes().replace(b"\xff\xc0", b"\0\0\0\xff\xc0", 1))
    assert_pixels(read_slide(path), expected)


@pytest.mark.parametrize("layout", [{}, {"rowsperstrip": 8}, TILED], ids=str)
def test_black_margin_is_distinguished_from_an_incomplete_copy(tmp_path, layout):
    framed = np.pad(RGB[:, :500], ((0, 200), (0, 9), (0, 0)))
    path = write_pages(tmp_path / "a.tif", (framed, layout))
    assert_pixels(read_slide(path), framed)
    data = path.read_bytes()
    path.write_bytes(data[:300_000].ljust(len(data), b"\0"))
    with pytest.raises(DamagedFileError):
        read_slide(path)


@pytest.mark.parametrize("filler", [b"", b"\0"], ids=["truncated", "zeros"])
@pytest.mark.parametrize(
    "write",
    [
        lambda path: write_czi(path, {(0, 0): RGB}),
        lambda path: write_dicom(path, RGB, 1, "jpeg"),
        lambda path: write_bif(path, RGB, np.zeros((3, 4), int)),
    ],
    ids=["czi", "dicom", "bif"],
)
def test_an_unfinished_copy_is_damaged(tmp_path, write, filler):
    data = write(path := tmp_path / "slide").read_bytes()
    path.write_bytes(data[: len(data) // 2] + filler * (len(data) // 2))
    with pytest.raises(DamagedFileError):
        read_slide(path)


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.bin", b'<?xml version="1.0"?><DataObject ObjectType="DPUfsImport">', "iSyntax"),
        ("a.svs", b"\xf1\x01\xee\xeeKFB\0", "KFB"),
        ("a.sdpc", b"unknown header", "SDPC"),
    ],
)
def test_an_unsupported_format_is_named(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(UnsupportedFormatError, match=expected):
        read_slide(tmp_path / name)


def test_an_unknown_tiff_codec_is_not_called_damaged(tmp_path):
    with tifffile.TiffFile(write_pages(tmp_path / "a.tif", (RGB, TILED)), mode="r+") as tiff:
        tiff.pages.first.tags["Compression"].overwrite(34007)
    with pytest.raises(UnsupportedFormatError):
        read_slide(tmp_path / "a.tif")


def test_a_vsi_is_read_from_its_stack_files_and_never_from_its_preview(tmp_path, reference_data):
    source = reference_data.parent / "faults" / "files" / "vsi-ets-test-jpg2k.vsi"
    if not source.exists():
        pytest.skip("The sample VSI is absent.")
    with pytest.raises(NotBrightfieldError):
        read_slide(source)
    # Its channel axis, type 4 in tag 2023, becomes an unused one.
    header = re.sub(rb"(?s)(\xe7\x07\0\0.{4})\x04", lambda match: match[1] + b"\3", source.read_bytes())
    (path := tmp_path / "a.vsi").write_bytes(header)
    with pytest.raises(InputError, match="missing"):
        read_slide(path)
    # The sample's own stack header, with one 8-bit RGB JPEG tile in place of its fluorescence planes.
    stack = bytearray(next(source.parent.glob("_vsi*/*/*.ets")).read_bytes()[:0x124])
    rgb = cv2.resize(RGB, (1645, 1682))
    tile = cv2.imencode(".jpg", rgb[..., ::-1])[1].tobytes()
    struct.pack_into("<qi", stack, 0x20, len(stack) + len(tile), 1)
    struct.pack_into("<4i", stack, 0x48, 2, 3, 4, 2)
    (tmp_path / "_a_" / "stack1").mkdir(parents=True)
    index = struct.pack("<7iq2i", 6, *[0] * 6, len(stack), len(tile), 0)
    (tmp_path / "_a_" / "stack1" / "frame_t.ets").write_bytes(stack + tile + index)
    assert_pixels(read_slide(path), rgb, 2)
    (tmp_path / "_a_" / "stack1" / "frame_t.ets").write_bytes(stack + bytes(len(tile)) + index)
    with pytest.raises(DamagedFileError):
        read_slide(path)


@given(st.integers(0, 180), st.integers(0, 240), st.integers(1, 99), st.sampled_from([0.5, 1, 2]))
def test_window_equals_slice_of_the_full_image(top, left, side, zoom):
    level = Level(384, 512, 1, lambda y, x, height, width: RGB[y : y + height, x : x + width])
    image = ResampledLevel(level, (int(384 * zoom), int(512 * zoom), 3))
    window = np.s_[top : top + side, left : left + side]
    # When it enlarges, OpenCV rounds a tie differently in its vectorized loop and in that loop's remainder.
    tolerance = 1 if zoom > 1 else 0
    np.testing.assert_allclose(image[window].astype(int), image[:, :][window], rtol=0, atol=tolerance)


@given(st.integers(1, 60), st.integers(1, 60), st.floats(1, 3.5))
def test_shrinking_gives_opencvs_pixels(height, width, factor):
    rgb = np.random.default_rng(0).integers(
        256, size=(round(height * factor), round(width * factor), 3), dtype=np.uint8
    )
    expected = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
    # Where OpenCV fuses multiplications and additions, a tie may be rounded the other way.
    assert np.abs(shrink_image(rgb, width, height).astype(int) - expected).max() <= (
        platform.machine() != "x86_64"
    )
