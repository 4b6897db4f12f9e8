"""Zeiss CZI, read by the vendor's libCZI, which places all scenes at their positions on the glass."""

import os
import struct
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO
from xml.etree import ElementTree

import numpy as np

from pdl1_assets.domain.slides import get_resampled_shape
from pdl1_assets.slides.errors import DamagedFileError, NotBrightfieldError, UnsupportedFormatError
from pdl1_assets.slides.image import Level, SlideImage
from pdl1_assets.slides.readers.base import SlideReader
from pdl1_assets.slides.scenes import StoredImage, assemble_slide_image
from pdl1_assets.slides.slideio_scenes import describe_scene, open_with_slideio
from pdl1_assets.slides.units import convert_pixel_size

SIGNATURE = b"ZISRAWFILE"
SEGMENT_HEADER = struct.Struct("<16sqq")
# Where the file header holds the positions of the subblock directory and the metadata.
POSITIONS_OFFSET = 84
# Where the directory segment holds the position and the compression of its first subblock.
FIRST_ENTRY_OFFSET = 166
JPEG, JPEG_XR = 1, 4
JPEG_XR_RGB_FORMAT = bytes.fromhex("24c3dd6f034efe4bb1853d77768dc90d")


class CziReader(SlideReader):
    def detect(self, path: Path, header: bytes) -> bool:
        return header.startswith(SIGNATURE)

    def open(self, path: Path, resources: ExitStack) -> SlideImage:
        from pylibCZIrw.czi import open_czi

        compression, first_subblock = _read_first_subblock(path)
        if compression == JPEG:
            raise UnsupportedFormatError("Zeiss CZI with JPEG tiles")
        if compression == JPEG_XR and JPEG_XR_RGB_FORMAT in first_subblock:
            # libCZI decodes only the BGR format that ZEN writes. slideio returns either in its stored order.
            slide = open_with_slideio(path, "CZI", resources)
            scenes = [describe_scene(slide.get_scene(index)) for index in range(slide.num_scenes)]
            return assemble_slide_image("zeiss", scenes)
        return assemble_slide_image(
            "zeiss", [_describe_document(resources.enter_context(open_czi(str(path))))]
        )


def _read_first_subblock(path: Path) -> tuple[int, bytes]:
    """Validate the trailing segments, and return the first subblock's compression and leading bytes."""
    with path.open("rb") as file:
        file.seek(POSITIONS_OFFSET)
        directory_position, metadata_position = struct.unpack("<qq", file.read(16))
        for position in (directory_position, metadata_position or directory_position):
            _validate_segment(file, position)
        file.seek(directory_position + FIRST_ENTRY_OFFSET)
        position, _, compression = struct.unpack("<qii", file.read(16))
        file.seek(position)
        return compression, file.read(1 << 16)


def _validate_segment(file: BinaryIO, position: int) -> None:
    file.seek(position)
    name, _, used_size = SEGMENT_HEADER.unpack(
        file.read(SEGMENT_HEADER.size).ljust(SEGMENT_HEADER.size, b"\0")
    )
    if not name.startswith(b"ZISRAW") or file.tell() + used_size > os.fstat(file.fileno()).st_size:
        raise DamagedFileError("it is cut short, or its end is empty")


def _describe_document(document: Any) -> StoredImage:
    pixel_types = list(document.pixel_types.values())
    if pixel_types not in (["Bgr24"], ["Bgr48"]):
        raise NotBrightfieldError(f"channels: {', '.join(pixel_types)}")
    ranges = {axis: range(*bounds) for axis, bounds in document.total_bounding_box_no_pyramid.items()}
    for axis, indices in ranges.items():
        if axis not in "XYZ" and len(indices) > 1:
            raise UnsupportedFormatError(
                f"Zeiss CZI with {len(indices)} images on its {axis} axis", "Export one of them from ZEN."
            )
    box = document.total_bounding_rectangle_no_pyramid
    # Without a stored pyramid libCZI would subsample, where the analysis needs an average.
    downsamples = _list_stored_downsamples(document)
    planes = [
        [
            Level(
                *get_resampled_shape(box.h, box.w, downsample)[:2],
                downsample,
                partial(_read_region, document, box, z_index, downsample),
            )
            for downsample in downsamples
        ]
        for z_index in ranges.get("Z", range(1))
    ]
    metadata = ElementTree.fromstring(document.raw_metadata or "<ImageDocument/>")
    x, y = (float(metadata.findtext(f".//Scaling/Items/Distance[@Id='{axis}']/Value") or 0) for axis in "XY")
    bits = int(metadata.findtext(".//Information/Image/ComponentBitCount") or 0)
    return StoredImage(
        planes, convert_pixel_size(x, y, "m", "m"), is_16_bit=pixel_types == ["Bgr48"], stated_bits=bits
    )


def _list_stored_downsamples(document: Any) -> list[int]:
    downsamples = {1}

    def add_subblock(_index: int, info: Any) -> bool:
        downsamples.add(round(info.logicalRect.w / info.physicalSize.w))
        return True

    document.enumerate_subblocks(add_subblock)
    return sorted(downsamples)


def _read_region(
    document: Any, box: Any, z_index: int, downsample: int, top: int, left: int, height: int, width: int
) -> np.ndarray:
    roi = (box.x + left * downsample, box.y + top * downsample, width * downsample, height * downsample)
    bgr = document.read(roi=roi, plane={"Z": z_index}, zoom=1 / downsample)
    # libCZI rounds the size down, which loses a pixel at some zooms.
    return np.pad(bgr[..., ::-1], ((0, height - bgr.shape[0]), (0, width - bgr.shape[1]), (0, 0)), "edge")
