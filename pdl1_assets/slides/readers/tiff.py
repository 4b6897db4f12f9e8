"""OME-TIFF, ImageJ and plain TIFF, and the SVS files that are not one pyramid, read by tifffile."""

import math
import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from tifffile import COMPRESSION, PHOTOMETRIC, RESUNIT, TIFF, TiffFile, TiffPage, TiffPageSeries

from pdl1_assets.domain.errors import InputError
from pdl1_assets.slides.errors import DamagedFileError, UnsupportedFormatError
from pdl1_assets.slides.image import Level, SlideImage
from pdl1_assets.slides.readers.base import TIFF_SIGNATURES, SlideReader
from pdl1_assets.slides.samples import Color, get_channel_order, orient_level, validate_axes
from pdl1_assets.slides.scenes import StoredImage, assemble_slide_image, build_pyramid
from pdl1_assets.slides.tiff_pages import create_tiff_reader, get_associated_kind, list_pages, open_tiff
from pdl1_assets.slides.units import convert_pixel_size

# Image editors write a printing resolution: 72 dpi reads as 353 um a pixel, and 2,400 dpi as 10.6.
MAX_MPP_FROM_RESOLUTION_TAGS = 10
YCBCR_CODECS = (
    *(COMPRESSION.JPEG, COMPRESSION.JPEG2000, COMPRESSION.JPEG_2000_LOSSY),
    *(COMPRESSION.APERIO_JP2000_YCBC, COMPRESSION.APERIO_JP2000_RGB),
)

TiffSource = TiffPage | TiffPageSeries


class TiffReader(SlideReader):
    def detect(self, path: Path, header: bytes) -> bool:
        return header.startswith(TIFF_SIGNATURES)

    def open(self, path: Path, resources: ExitStack) -> SlideImage:
        tiff = open_tiff(path, resources)
        if tiff.is_ome:
            return assemble_slide_image("ome-tiff", _list_ome_images(tiff))
        if (
            tiff.is_imagej
            and tiff.series[0].kind == "imagej"
            and len(tiff.series[0].pages) >= len(tiff.pages)
        ):
            return assemble_slide_image("tiff", [_describe_imagej_image(tiff)])
        images = [_describe_page(page) for page in list_pages(tiff)]
        if not tiff.pages.first.description.startswith("Aperio"):
            return assemble_slide_image("tiff", images)
        return assemble_slide_image("aperio", images, _get_aperio_field(tiff.pages.first, "ScanScope ID"))


def describe_pyramid(sources: Sequence[TiffSource], channel_order: list[int] | None = None) -> StoredImage:
    """Describe the image whose levels are `sources`, the finest first, without its name or pixel size."""
    base, page = sources[0], sources[0].keyframe
    planes = []
    for z_index in range(_get_size(base, "Z")):
        full, *reduced = (
            Level(
                _get_size(each, "Y"),
                _get_size(each, "X"),
                1,
                create_tiff_reader(each, z_index, channel_order),
            )
            for each in sources
            if _get_size(each, "Z") == _get_size(base, "Z")
        )
        planes.append(build_pyramid(full, reduced, page.tilewidth))
    return StoredImage(
        planes,
        mpp=None,
        is_16_bit=page.bitspersample > 8,
        stated_bits=page.bitspersample,
        may_be_ycbcr=page.compression in YCBCR_CODECS and page.samplesperpixel >= 3,
        icc_profile=page.iccprofile,
        tile_side=page.tilewidth or None,
        format_error=_find_format_error(base),
    )


def _get_size(source: TiffSource, axis: str) -> int:
    return source.shape[source.axes.index(axis)] if axis in source.axes else 1


def _find_format_error(source: TiffSource) -> InputError | None:
    page = source.keyframe
    try:
        validate_axes(source.axes, source.shape, source.dtype)
    except InputError as error:
        return error
    if page.compression not in TIFF.DECOMPRESSORS:
        return UnsupportedFormatError(f"TIFF with compression {int(page.compression)}")
    # tifffile would return the others in their stored colour space.
    is_decoded = page.photometric == PHOTOMETRIC.YCBCR and page.compression in YCBCR_CODECS
    if page.photometric not in (PHOTOMETRIC.RGB, PHOTOMETRIC.MINISBLACK) and not is_decoded:
        return InputError("This TIFF does not store its colours as RGB. Export it as 8-bit RGB.")
    return None


def _describe_page(page: TiffPage) -> StoredImage:
    image = describe_pyramid([page])
    orientation = page.tags.valueof("Orientation")
    return replace(
        image,
        planes=[[orient_level(plane[0], orientation)] for plane in image.planes],
        mpp=_get_page_mpp(page),
        name=get_associated_kind(page),
        is_reduced=page.is_reduced or page.is_subifd or page.is_mask,
        may_be_focal_plane=True,
        orientation=orientation,
    )


def _get_page_mpp(page: TiffPage) -> tuple[float, float] | None:
    if stated := _get_aperio_field(page, "MPP"):
        mpp = float(stated.replace(",", "."))
        return convert_pixel_size(mpp, mpp, "um", "um")
    x_per_um, y_per_um = page.get_resolution(RESUNIT.MICROMETER)
    if page.resolutionunit == RESUNIT.NONE or min(x_per_um, y_per_um) * MAX_MPP_FROM_RESOLUTION_TAGS < 1:
        return None
    return 1 / x_per_um, 1 / y_per_um


def _get_aperio_field(page: TiffPage, key: str) -> str | None:
    match = re.search(rf"\|\s*{key}\s*=\s*([^|;]*)", page.description)
    return match[1].strip() if match and page.description.startswith("Aperio") else None


def _describe_imagej_image(tiff: TiffFile) -> StoredImage:
    series, page, metadata = tiff.series[0], tiff.pages.first, tiff.imagej_metadata or {}
    colors = [
        (int(lut[0][-1]), int(lut[1][-1]), int(lut[2][-1])) for lut in _coerce_to_list(metadata.get("LUTs"))
    ]
    order = get_channel_order(_coerce_to_list(metadata.get("Labels")), colors) if "C" in series.axes else None
    # The resolution tags count pixels for each `unit` of the description.
    x_per_unit, y_per_unit = (per_unit or math.inf for per_unit in page.get_resolution())
    unit = str(metadata.get("unit", ""))
    mpp = convert_pixel_size(1 / x_per_unit, 1 / y_per_unit, unit, str(metadata.get("yunit", unit)))
    is_scaled = mpp and page.resolutionunit == RESUNIT.NONE
    return replace(describe_pyramid(series.levels, order), mpp=mpp if is_scaled else _get_page_mpp(page))


def _coerce_to_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def _list_ome_images(tiff: TiffFile) -> list[StoredImage]:
    root = ElementTree.fromstring(tiff.ome_metadata or "")
    elements = root.findall("{*}Image/{*}Pixels")
    file_uuids = {uuid.text for uuid in root.iterfind(".//{*}TiffData/{*}UUID")}
    if len(file_uuids) > 1 or root.find("{*}BinaryOnly") is not None:
        raise UnsupportedFormatError("OME-TIFF that is split into several files")
    if len(elements) > len(tiff.series) or any(page is None for each in tiff.series for page in each.pages):
        raise DamagedFileError("it lacks images that its OME metadata lists")
    is_from_bio_formats = "Bio-Formats" in root.get("Creator", "")
    images = []
    for series, pixels in zip(tiff.series, elements, strict=False):
        channels = pixels.findall("{*}Channel")
        order = get_channel_order(
            [channel.get("Name") for channel in channels],
            [_parse_ome_color(channel.get("Color")) for channel in channels],
        )
        image = describe_pyramid(series.levels, None if order == [0, 1, 2] else order)
        mpp = convert_pixel_size(
            float(pixels.get("PhysicalSizeX", 0)),
            float(pixels.get("PhysicalSizeY", 0)),
            pixels.get("PhysicalSizeXUnit", "um"),
            pixels.get("PhysicalSizeYUnit", "um"),
        )
        bits = int(pixels.get("SignificantBits", 0)) or image.stated_bits
        images.append(
            replace(
                image, mpp=mpp, name=series.name, stated_bits=bits, may_be_unnamed_label=is_from_bio_formats
            )
        )
    listed = {
        page.offset
        for each in tiff.series[: len(elements)]
        for level in each.levels
        for page in level
        if page
    }
    unlisted = [page for page in list_pages(tiff) if page.offset not in listed and not page.is_subifd]
    return images + [_describe_page(page) for page in unlisted]


def _parse_ome_color(value: str | None) -> Color | None:
    """OME stores RGBA as one signed 32-bit integer."""
    return (int(value) >> 24 & 255, int(value) >> 16 & 255, int(value) >> 8 & 255) if value else None
