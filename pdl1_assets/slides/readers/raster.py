"""A field saved as PNG or JPEG. Such files state no pixel size that can be trusted."""

import re
from contextlib import ExitStack
from pathlib import Path

import imagecodecs
import numpy as np
import simplejpeg
from PIL import ExifTags, Image

from pdl1_assets.domain.errors import InputError
from pdl1_assets.slides.image import Level, SlideImage
from pdl1_assets.slides.readers.base import SlideReader, read_header
from pdl1_assets.slides.samples import create_array_reader, orient_level
from pdl1_assets.slides.scenes import StoredImage, assemble_slide_image

# The image is decoded whole, within a worker's memory.
MAX_RASTER_PIXELS = 120_000_000
Image.MAX_IMAGE_PIXELS = None
PNG_SIGNATURE, JPEG_SIGNATURE = b"\x89PNG\r\n\x1a\n", b"\xff\xd8\xff"
PNG_BIT_DEPTH_OFFSET = 24
JPEG_MARKER = re.compile(rb"\xff[\xc0-\xfe]")
START_OF_SCAN = b"\xff\xda"


class RasterReader(SlideReader):
    def detect(self, path: Path, header: bytes) -> bool:
        return header.startswith((PNG_SIGNATURE, JPEG_SIGNATURE))

    def open(self, path: Path, resources: ExitStack) -> SlideImage:
        raster = resources.enter_context(Image.open(path, formats=["PNG", "JPEG"]))
        if raster.width * raster.height > MAX_RASTER_PIXELS:
            raise InputError(
                f"This image is {raster.width:,} x {raster.height:,} px, over the limit of "
                f"{MAX_RASTER_PIXELS:,} pixels for PNG and JPEG. Save it as a tiled OME-TIFF."
            )
        is_png = raster.format == "PNG"
        if raster.mode == "CMYK" or (is_png and getattr(raster, "is_animated", False)):
            raise InputError("This image is CMYK or animated. Save it as a single 8-bit RGB image.")
        decode = imagecodecs.png_decode if is_png else _decode_jpeg
        read = create_array_reader(lambda: np.atleast_3d(decode(path.read_bytes())), "YXS")
        # The PNG plugin's own `getexif` would decode the whole image.
        orientation = Image.Image.getexif(raster).get(ExifTags.Base.Orientation)
        stored = StoredImage(
            [[orient_level(Level(raster.height, raster.width, 1.0, read), orientation)]],
            mpp=None,
            is_16_bit=is_png and read_header(path)[PNG_BIT_DEPTH_OFFSET] == 16,
            icc_profile=raster.info.get("icc_profile"),
            orientation=orientation,
        )
        return assemble_slide_image(str(raster.format).lower(), [stored])


def _decode_jpeg(data: bytes) -> np.ndarray:
    """Refuse damaged pixel data, which Pillow would fill in, but accept padding between header segments."""
    segments, position = [data[:2]], 2
    while (marker := JPEG_MARKER.search(data, position)) and marker[0] != START_OF_SCAN:
        position = marker.end() + int.from_bytes(data[marker.end() : marker.end() + 2])
        segments.append(data[marker.start() : position])
    segments.append(data[marker.start() :] if marker else b"")
    return np.asarray(simplejpeg.decode_jpeg(b"".join(segments), strict=True))
