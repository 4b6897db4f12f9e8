"""Ventana BIF as the DP 200 and DP 600 write it. OpenSlide reads only the older iScan files.

The TIFF tiles are camera frames, and neighbours in a row may overlap. The reduced levels are made from the
unstitched grid, so the same overlaps are removed from every level.
"""

import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
from tifffile import TiffFile, TiffPage

from pdl1_assets.domain.slides import get_resampled_shape
from pdl1_assets.slides.image import Level, SlideImage
from pdl1_assets.slides.readers.base import TIFF_SIGNATURES, SlideReader
from pdl1_assets.slides.readers.tiff import describe_pyramid
from pdl1_assets.slides.scenes import assemble_slide_image
from pdl1_assets.slides.tiff_pages import list_pages, open_tiff
from pdl1_assets.slides.units import convert_pixel_size

LEVEL_DESCRIPTION = re.compile(r"level=(\d+) mag=([\d.]+)")
DP_SCANNER = re.compile(rb"""ScannerModel=["']VENTANA DP|Direction=["'](?:LEFT|DOWN)""")


class VentanaReader(SlideReader):
    def detect(self, path: Path, header: bytes) -> bool:
        if header.startswith(TIFF_SIGNATURES):
            with suppress(Exception), TiffFile(path) as tiff:  # the TIFF reader reports a damaged file
                if b"<iScan" in _get_xmp(tiff.pages.first):
                    return any(DP_SCANNER.search(_get_xmp(page)) for page in list_pages(tiff))
        return False

    def open(self, path: Path, resources: ExitStack) -> SlideImage:
        tiff = open_tiff(path, resources)
        scan = next(ElementTree.fromstring(_get_xmp(tiff.pages.first)).iter("iScan"))
        # The pages without a level are the label and the tissue map.
        pages = {
            float(match[2]): page
            for page in list_pages(tiff)
            if (match := LEVEL_DESCRIPTION.search(page.description))
        }
        base_page = pages[max(pages)]
        runs = np.array(list(_list_runs(base_page)))
        levels = []
        for magnification in sorted(pages, reverse=True):
            # The first focal plane is the one that the scanner focused on.
            unstitched = describe_pyramid([pages[magnification]]).base
            levels.append(_stitch_level(unstitched, runs, 2 ** round(np.log2(max(pages) / magnification))))
        mpp = float(scan.get("ScanRes", 0))
        stored = replace(
            describe_pyramid([base_page]), planes=[levels], mpp=convert_pixel_size(mpp, mpp, "um", "um")
        )
        scanner = " ".join(filter(None, (scan.get("ScannerModel"), scan.get("UnitNumber"))))
        return assemble_slide_image("ventana", [stored], scanner)


def _get_xmp(page: TiffPage) -> bytes:
    xmp = page.tags.valueof("XMP", b"")
    return (xmp.encode() if isinstance(xmp, str) else bytes(xmp)).strip(b"\0 \r\n")


def _list_runs(page: TiffPage) -> Iterator[tuple[int, int, int, int, int, int]]:
    """Yield for each run of abutting tiles its stitched top, left, bottom and right, and y and x shift."""
    root = ElementTree.fromstring(_get_xmp(page) or b"<EncodeInfo/>")
    areas = root.findall("SlideStitchInfo/ImageInfo")
    if not areas:
        yield 0, 0, page.imagelength, page.imagewidth, 0, 0
    for area, origin in zip(areas, root.findall("AoiOrigin/*"), strict=bool(areas)):
        if area.get("AOIScanned") == "0":
            continue
        x_overlaps, y_overlaps = _parse_overlaps(area)
        for row, y_shift in enumerate(np.cumsum(y_overlaps)):
            top = int(origin.attrib["OriginY"]) + row * page.tilelength - y_shift
            x_shifts = np.cumsum(x_overlaps[row])
            starts = [0, *np.flatnonzero(np.diff(x_shifts)) + 1]
            for start, stop in zip(starts, [*starts[1:], len(x_shifts)], strict=True):
                left = int(origin.attrib["OriginX"]) + start * page.tilewidth - x_shifts[start]
                right = left + (stop - start) * page.tilewidth
                yield top, left, top + page.tilelength, right, y_shift, x_shifts[start]


def _parse_overlaps(area: ElementTree.Element) -> tuple[np.ndarray, np.ndarray]:
    """Return in pixels each tile's overlap with its left neighbour, and each row's with the row above."""
    row_count, column_count = int(area.attrib["NumRows"]), int(area.attrib["NumCols"])

    def locate_tile(number: str) -> tuple[int, int]:
        """Tiles are numbered from 1 at the lower left, and each row runs opposite to the one below."""
        row, column = divmod(int(number) - 1, column_count)
        return row_count - 1 - row, column_count - 1 - column if row % 2 else column

    x_overlaps, y_overlaps = np.zeros((2, row_count, column_count), int)
    for joint in area.iterfind("TileJointInfo"):
        first, second = sorted(locate_tile(joint.attrib[key]) for key in ("Tile1", "Tile2"))
        if joint.get("FlagJoined") != "0":
            overlaps, key = (x_overlaps, "OverlapX") if first[0] == second[0] else (y_overlaps, "OverlapY")
            overlaps[second] = int(joint.attrib[key])
    return x_overlaps, np.median(y_overlaps, axis=1).astype(int)


def _stitch_level(unstitched: Level, runs: np.ndarray, downsample: int) -> Level:
    height, width, _ = get_resampled_shape(int(runs[:, 2].max()), int(runs[:, 3].max()), downsample)
    scaled = np.rint(runs / downsample).astype(int)
    return Level(height, width, downsample, partial(_read_stitched, unstitched, scaled))


def _read_stitched(
    unstitched: Level, runs: np.ndarray, top: int, left: int, height: int, width: int
) -> np.ndarray:
    rgb = np.zeros((height, width, 3), np.uint8)
    shifts = runs[:, 4:]
    starts = np.maximum(np.maximum(runs[:, :2], (top, left)), -shifts)
    stops = np.minimum(runs[:, 2:4], (top + height, left + width))
    stops = np.minimum(stops, np.array((unstitched.height, unstitched.width)) - shifts)
    is_visible = (starts < stops).all(axis=1)
    if not is_visible.any():
        return rgb
    starts, stops, shifts = starts[is_visible], stops[is_visible], shifts[is_visible]
    corner = (starts + shifts).min(axis=0)
    source = unstitched.read(*corner.tolist(), *((stops + shifts).max(axis=0) - corner).tolist())
    for (y0, x0), (y1, x1), (dy, dx) in zip(starts, stops, shifts - corner, strict=True):
        rgb[y0 - top : y1 - top, x0 - left : x1 - left] = source[y0 + dy : y1 + dy, x0 + dx : x1 + dx]
    return rgb
