"""The scanner formats that OpenSlide reads: SVS, NDPI, SCN, Philips TIFF and others."""

from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise, takewhile
from pathlib import Path

import numpy as np
import openslide
from tifffile import PHOTOMETRIC, TiffFile, TiffPage

from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.slides.errors import DamagedFileError, NotBrightfieldError, UnsupportedFormatError
from pdl1_assets.slides.image import Level, SlideImage
from pdl1_assets.slides.jpeg_tiles import JpegTiles, has_jpeg_tiles
from pdl1_assets.slides.readers.base import TIFF_SIGNATURES, SlideReader, read_header
from pdl1_assets.slides.samples import convert_to_rgb, correct_ycbcr
from pdl1_assets.slides.tiff_pages import list_pages, open_tiff

SCANNER_PROPERTIES = (
    *("tiff.Model", "dicom.ManufacturerModelName", "leica.device-model"),
    *("aperio.ScanScope ID", "hamamatsu.NDP.S/N", "dicom.DeviceSerialNumber"),
    "philips.DICOM_DEVICE_SERIAL_NUMBER",
)


class OpenSlideReader(SlideReader):
    def detect(self, path: Path, header: bytes) -> bool:
        vendor = openslide.OpenSlide.detect_format(path)
        if vendor == "aperio":
            with suppress(Exception), TiffFile(path) as tiff:  # `open` reports a damaged file
                return _is_single_pyramid([page for page in list_pages(tiff) if page.is_tiled])
        # OpenSlide's generic reader misses scenes, SubIFD pyramids and pixel sizes.
        return vendor not in (None, "generic-tiff")

    def open(self, path: Path, resources: ExitStack) -> SlideImage:
        if not read_header(path).startswith(TIFF_SIGNATURES):
            return open_with_openslide(path, resources, is_complete=False)
        tiff = open_tiff(path, resources)
        if tiff.is_ndpi and "Fluorescence" in (tiff.pages.first.ndpi_tags or {}):
            raise NotBrightfieldError("its NDPI tags name a filter set")
        image = open_with_openslide(path, resources, is_complete=True)
        # OpenSlide reports the profile of only some vendors.
        base_page = max(list_pages(tiff), key=lambda page: page.size)
        image = replace(image, icc_profile=image.icc_profile or base_page.iccprofile)
        # Other vendors' tiles overlap or are placed by metadata, which only OpenSlide understands.
        if image.vendor != "aperio":
            return image
        pages = _find_directly_readable_pages(tiff)
        levels = [
            replace(level, read=JpegTiles(page).read)
            if (page := pages.get((level.height, level.width)))
            else level
            for level in image.levels
        ]
        return replace(image, levels=[correct_ycbcr(level) for level in levels])


def open_with_openslide(path: Path, resources: ExitStack, is_complete: bool) -> SlideImage:
    """Open `path`. If `is_complete`, an OpenSlide error means an unsupported variant, not damage."""
    try:
        slide = resources.enter_context(openslide.OpenSlide(path))
    except openslide.OpenSlideError as error:
        if not is_complete:
            raise DamagedFileError(error) from error
        vendor = openslide.OpenSlide.detect_format(path) or "this format"
        raise UnsupportedFormatError(f"a variant of {vendor} that OpenSlide refuses ({error})") from error
    properties = slide.properties
    # QuPath counts coordinates from the corner of the bounds, so we do too.
    origin = (
        int(properties.get(openslide.PROPERTY_NAME_BOUNDS_X, 0)),
        int(properties.get(openslide.PROPERTY_NAME_BOUNDS_Y, 0)),
    )
    width = int(properties.get(openslide.PROPERTY_NAME_BOUNDS_WIDTH, slide.dimensions[0]))
    height = int(properties.get(openslide.PROPERTY_NAME_BOUNDS_HEIGHT, slide.dimensions[1]))
    levels = []
    for index, downsample in enumerate(slide.level_downsamples):
        size = slide.level_dimensions[index]
        if (width, height) != slide.dimensions:
            size = round(width / downsample), round(height / downsample)
        levels.append(Level(size[1], size[0], downsample, partial(_read_region, slide, index, origin)))
    mpp_x = properties.get(openslide.PROPERTY_NAME_MPP_X)
    mpp_y = properties.get(openslide.PROPERTY_NAME_MPP_Y)
    return SlideImage(
        properties[openslide.PROPERTY_NAME_VENDOR],
        levels,
        (float(mpp_x), float(mpp_y)) if mpp_x and mpp_y else None,
        " ".join(properties[key] for key in SCANNER_PROPERTIES if key in properties),
        origin,
        slide.read_region((0, 0), 0, (0, 0)).info.get("icc_profile"),
    )


def _is_single_pyramid(pages: list[TiffPage]) -> bool:
    """OpenSlide takes every tiled page of an SVS for a level, even a focal plane or another region."""
    return pages[0].imagedepth == 1 and all(
        small.imagewidth * 1.5 < large.imagewidth
        and abs(large.imagelength * small.imagewidth / large.imagewidth - small.imagelength)
        <= 2 * max(1, large.imagelength / large.imagewidth)
        for large, small in pairwise(pages)
    )


def _find_directly_readable_pages(tiff: TiffFile) -> dict[tuple[int, int], TiffPage]:
    """Return the pages whose tiles decode to exactly OpenSlide's pixels, keyed by (height, width)."""
    # A zero-length tile corrupts the tiles above it in every coarser level, which OpenSlide rebuilds.
    pages = takewhile(lambda page: all(page.databytecounts), (p for p in list_pages(tiff) if p.is_tiled))
    return {
        (page.imagelength, page.imagewidth): page
        for page in pages
        if has_jpeg_tiles(page) and not (page.photometric == PHOTOMETRIC.RGB and page.is_jfif)
    }


def _read_region(
    slide: openslide.OpenSlide,
    level: int,
    origin: tuple[int, int],
    top: int,
    left: int,
    height: int,
    width: int,
) -> RgbArray:
    downsample = slide.level_downsamples[level]
    corner = (origin[0] + round(left * downsample), origin[1] + round(top * downsample))
    return convert_to_rgb(np.asarray(slide.read_region(corner, level, (width, height))))
