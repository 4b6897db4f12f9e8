"""Open a TIFF, refuse a copy that is truncated or whose tail is still zeros, and read its pages."""

import logging
import re
import struct
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import COMPRESSION, PLANARCONFIG, TiffFile, TiffPage, TiffPages, TiffPageSeries

from pdl1_assets.slides.errors import DamagedFileError
from pdl1_assets.slides.image import ReadRegion
from pdl1_assets.slides.jpeg_tiles import JpegTiles, has_jpeg_tiles
from pdl1_assets.slides.samples import create_array_reader
from pdl1_assets.slides.scenes import ASSOCIATED_KINDS

BLOCK_SIZE = 1 << 20
DISK_BLOCK_SIZE = 512
END_OF_JPEG = b"\xff\xd9"
MAX_TRAILING_ZEROS = 16
MACRO_SUBFILE_TYPE = 9
# A line of its own, as Aperio, Ventana and Philips write it, or the element that QPTIFF has.
ASSOCIATED_DESCRIPTION = re.compile(
    rf"(?:^|<ImageType>)\s*(?:slide )?({ASSOCIATED_KINDS})(?:[ _]?image)?"
    r"(?: \d+x\d+.*| -.*|\s*$|</ImageType>)",
    re.IGNORECASE | re.MULTILINE,
)

# Its warnings quote metadata, which may name a patient.
logging.getLogger("tifffile").disabled = True


def open_tiff(path: Path, resources: ExitStack) -> TiffFile:
    tiff = resources.enter_context(TiffFile(path, _multifile=False))
    tiff.pages.cache = True
    if not _is_complete(tiff):
        raise DamagedFileError("it is cut short, or its end is empty")
    tiff.filehandle.set_lock(True)
    return tiff


def list_pages(tiff: TiffFile) -> list[TiffPage]:
    """Every page in the file's order, each followed by its SubIFDs."""
    pages: list[TiffPage] = []
    for frame in tiff.pages:
        page = frame.aspage()
        pages += [page, *(child.aspage() for child in (TiffPages(page) if page.subifds else ()))]
    return pages


def get_associated_kind(page: TiffPage) -> str:
    """Return "label", "macro" or the like if the page's tags say that it is one, and otherwise ""."""
    if page.subfiletype == MACRO_SUBFILE_TYPE:
        return "macro"
    match = ASSOCIATED_DESCRIPTION.search(f"{page.description}\n{page.tags.valueof('PageName', '')}")
    return match[1] if match else ""


def create_tiff_reader(
    source: TiffPage | TiffPageSeries, z_index: int = 0, channel_order: list[int] | None = None
) -> ReadRegion:
    page = source.keyframe
    if has_jpeg_tiles(page) and source.shape == page.shape and channel_order is None:
        return JpegTiles(page).read

    if page.planarconfig == PLANARCONFIG.SEPARATE and page.subsampling is None:
        # Bio-Formats tags full-size RGB planes as YCbCr, which tifffile would take to be subsampled.
        page.subsampling = (1, 1)

    def open_array() -> Any:
        if page.is_tiled:
            import zarr

            return zarr.open(source.aszarr(level=0), mode="r")
        # A strip spans the whole width, so decode it once instead of for each block.
        return source.asarray(out="memmap")

    return create_array_reader(open_array, source.axes, z_index, channel_order)


def _is_complete(tiff: TiffFile) -> bool:
    pages = list_pages(tiff)
    if not _has_final_page(tiff) or not all(page.shape for page in pages):
        return False
    nonzero_end = _find_nonzero_end(tiff)
    largest_size = max(page.size for page in pages)
    has_tiles = any(page.is_tiled for page in pages)
    for page in pages:
        # A label or macro image is in strips, and may have been blanked with zeros.
        if page.size < largest_size and not page.is_tiled and (has_tiles or get_associated_kind(page)):
            continue
        starts, lengths = np.array(page.dataoffsets), np.array(page.databytecounts)
        starts, ends = starts[lengths > 0], (starts + lengths)[lengths > 0]
        if ends.max(initial=0) > tiff.filehandle.size:
            return False
        if ends.max(initial=0) > nonzero_end and not _is_valid_zero_tail(page, starts, ends, nonzero_end):
            return False
    return True


def _is_valid_zero_tail(page: TiffPage, starts: np.ndarray, ends: np.ndarray, nonzero_end: int) -> bool:
    """Whether the zeros from `nonzero_end` on are data, and not space that a copy has yet to fill."""
    file, zero_count = page.parent.filehandle, int(ends.max()) - nonzero_end
    reaches_last_segment = starts.max() < nonzero_end
    if page.compression != COMPRESSION.NONE:
        file.seek(nonzero_end - len(END_OF_JPEG))
        ends_normally = zero_count <= MAX_TRAILING_ZEROS or file.read(len(END_OF_JPEG)) == END_OF_JPEG
        return bool(reaches_last_segment and ends_normally)
    pixel_size = (
        (page.samplesperpixel if page.planarconfig == PLANARCONFIG.CONTIG else 1) * page.bitspersample // 8
    )
    row_size = (page.tilewidth or page.imagewidth) * pixel_size
    if reaches_last_segment and (page.is_tiled or zero_count <= 2 * row_size):
        return True
    if starts.min() >= nonzero_end or nonzero_end % DISK_BLOCK_SIZE == 0:
        return False
    # A copy stops anywhere. A black margin begins at a row's end, or where the row above turns black too.
    rest_of_row = -(nonzero_end - int(starts[starts < nonzero_end].max())) % row_size
    file.seek(max(0, nonzero_end - row_size + pixel_size))
    return not any(file.read(max(0, rest_of_row - pixel_size)))


def _has_final_page(tiff: TiffFile) -> bool:
    if tiff.is_ndpi:
        return True
    tiff.filehandle.seek(tiff.pages.next_page_offset or 0)
    return tiff.filehandle.read(tiff.tiff.offsetsize) == struct.pack(tiff.tiff.offsetformat, 0)


def _find_nonzero_end(tiff: TiffFile) -> int:
    for start in reversed(range(0, tiff.filehandle.size, BLOCK_SIZE)):
        tiff.filehandle.seek(start)
        if length := len(tiff.filehandle.read(BLOCK_SIZE).rstrip(b"\0")):
            return start + length
    return 0
