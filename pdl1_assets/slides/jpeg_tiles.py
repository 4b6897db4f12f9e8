"""Decode a TIFF's JPEG tiles directly: OpenSlide's pixels, several times as fast."""

import os

import numpy as np
import simplejpeg
from tifffile import COMPRESSION, PHOTOMETRIC, PLANARCONFIG, TiffPage

from pdl1_assets.domain.arrays import RgbArray

# Aperio tiles hold RGB or YCbCr and only the TIFF tag says which. Adobe's marker tells the decoder.
ADOBE_MARKER = b"\xff\xee\x00\x0eAdobe\x00\x64\x00\x00\x00\x00"
COLOR_TRANSFORM: dict[int, bytes] = {PHOTOMETRIC.RGB: b"\x00", PHOTOMETRIC.YCBCR: b"\x01"}
START_OF_IMAGE = b"\xff\xd8"


def has_jpeg_tiles(page: TiffPage) -> bool:
    return (
        page.is_tiled
        and page.compression == COMPRESSION.JPEG
        and page.photometric in COLOR_TRANSFORM
        and page.planarconfig == PLANARCONFIG.CONTIG
        and (page.samplesperpixel, page.bitspersample, page.imagedepth) == (3, 8, 1)
    )


class JpegTiles:
    """Safe to read from several threads. Unlike tifffile's decoder, it refuses a damaged tile."""

    def __init__(self, page: TiffPage) -> None:
        self._page = page
        self._descriptor = page.parent.filehandle.fileno()
        tables = (page.jpegtables or b"")[2:-2]
        self._header = START_OF_IMAGE + ADOBE_MARKER + COLOR_TRANSFORM[page.photometric] + tables

    def read(self, top: int, left: int, height: int, width: int) -> RgbArray:
        tile_height, tile_width = self._page.tilelength, self._page.tilewidth
        tiles_across = -(-self._page.imagewidth // tile_width)
        bottom, right = top + height, left + width
        rgb = np.zeros((height, width, 3), np.uint8)
        for y in range(top - top % tile_height, bottom, tile_height):
            for x in range(left - left % tile_width, right, tile_width):
                index = y // tile_height * tiles_across + x // tile_width
                if self._page.databytecounts[index]:
                    y0, y1 = max(y, top), min(y + tile_height, bottom)
                    x0, x1 = max(x, left), min(x + tile_width, right)
                    part = self._decode_tile(index)[y0 - y : y1 - y, x0 - x : x1 - x]
                    rgb[y0 - top : y1 - top, x0 - left : x1 - left] = part
        return rgb

    def _decode_tile(self, index: int) -> RgbArray:
        data = os.pread(self._descriptor, self._page.databytecounts[index], self._page.dataoffsets[index])
        tile: RgbArray = simplejpeg.decode_jpeg(self._header + data[len(START_OF_IMAGE) :], strict=True)
        return tile
