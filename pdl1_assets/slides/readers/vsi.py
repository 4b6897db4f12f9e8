"""Olympus VSI, read by slideio. The file holds only previews: the pixels are in `_NAME_/stack*/*.ets`."""

import json
import os
import struct
from collections.abc import Collection, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import simplejpeg

from pdl1_assets.domain.errors import ErrorCode, InputError
from pdl1_assets.slides.errors import DamagedFileError, UnsupportedFormatError
from pdl1_assets.slides.image import SlideImage
from pdl1_assets.slides.readers.base import TIFF_SIGNATURES, SlideFiles, SlideReader, find_name, is_visible
from pdl1_assets.slides.scenes import ASSOCIATED_NAME, StoredImage, assemble_slide_image
from pdl1_assets.slides.slideio_scenes import describe_scene, open_with_slideio

VOLUME_SIGNATURE = b"\x18\0IS"
STACK_HEADER = struct.Struct("<4s8xiq8xqi")
COMPRESSION_OFFSET, JPEG_COMPRESSION, JPEG_HEADER_SIZE = 20, b"\2\0\0\0", 8192
IMAGE_VOLUME_TAG, EXTERNAL_FILE_TAG, STACK_NAME_TAG, STACK_TYPE_TAG = 2001, 2018, 2030, 2074


class VsiReader(SlideReader):
    def detect(self, path: Path, header: bytes) -> bool:
        return header.startswith(TIFF_SIGNATURES) and header[8:12] == VOLUME_SIGNATURE

    def list_files(self, path: Path) -> SlideFiles:
        stacks = sorted(file for file in _get_data_directory(path).glob("*/*.ets") if is_visible(file.name))
        # Version 0.1 identified the slide by this file alone, which holds its preview and acquisition time.
        return SlideFiles(path, (path, *stacks), hashed_parts=(path,))

    def get_directory_owner(self, directory: str, sibling_names: Collection[str]) -> str | None:
        name = Path(directory).name
        if not (len(name) > 2 and name[0] == name[-1] == "_"):
            return None
        owner = find_name(f"{name[1:-1]}.vsi", sibling_names)
        has_stacks = any(child.startswith("stack") for child in os.listdir(directory))  # noqa: PTH208
        return owner if owner in sibling_names or has_stacks else None

    def open(self, path: Path, resources: ExitStack) -> SlideImage:
        for stack in self.list_files(path).parts[1:]:
            _validate_stack_file(stack)
        slide = open_with_slideio(path, "VSI", resources)
        images = [_describe_stack(slide.get_scene(index)) for index in range(slide.num_scenes)]
        found_count = sum(not ASSOCIATED_NAME.search(image.name) for image in images)
        if not images or found_count < _count_external_scenes(json.loads(slide.raw_metadata)):
            raise InputError(
                f"Pixel files of this VSI slide are missing from {_get_data_directory(path)}. Copy that "
                "whole directory beside the .vsi file, and rename both or neither.",
                ErrorCode.DAMAGED,
            )
        return assemble_slide_image("olympus", images)


def _get_data_directory(path: Path) -> Path:
    return path.parent / f"_{path.stem}_"


def _validate_stack_file(path: Path) -> None:
    """slideio exits the process on a JPEG tile without a valid header, so check each one first."""
    with path.open("rb") as file:
        signature, dimension_count, header_position, index_position, tile_count = STACK_HEADER.unpack(
            file.read(STACK_HEADER.size)
        )
        entry = struct.Struct(f"<{4 + 4 * dimension_count}xqi4x")
        index = os.pread(file.fileno(), tile_count * entry.size, index_position)
        if signature != b"SIS\0" or len(index) < tile_count * entry.size or not any(index):
            raise DamagedFileError(f"{path.parent.name}/{path.name} is cut short, or its end is empty")
        if os.pread(file.fileno(), 4, header_position + COMPRESSION_OFFSET) == JPEG_COMPRESSION:
            for position, length in entry.iter_unpack(index):
                simplejpeg.decode_jpeg_header(
                    os.pread(file.fileno(), min(length, JPEG_HEADER_SIZE), position)
                )


def _describe_stack(scene: Any) -> StoredImage:
    image = describe_scene(scene)
    if scene.compression.name == "Uncompressed" and not image.format_error:
        # These may be stored as BGR, and slideio does not report the channel order.
        return replace(image, format_error=UnsupportedFormatError("Olympus VSI with uncompressed tiles"))
    return image


def _count_external_scenes(metadata: dict[str, Any]) -> int:
    """slideio lists the stacks whose files it finds, and silently omits the others."""
    count = 0
    for volume in (node for node in _walk_metadata(metadata) if node["tag"] == IMAGE_VOLUME_TAG):
        values = {node["tag"]: node.get("value") for node in reversed(list(_walk_metadata(volume)))}
        is_scan = str(values.get(STACK_TYPE_TAG, "0")).lower() in ("0", "default image")
        is_associated = ASSOCIATED_NAME.search(str(values.get(STACK_NAME_TAG, "")))
        count += EXTERNAL_FILE_TAG in values and is_scan and not is_associated
    return count


def _walk_metadata(node: dict[str, Any]) -> Iterator[dict[str, Any]]:
    yield node
    if isinstance(children := node.get("value"), list):
        for child in children:
            yield from _walk_metadata(child)
