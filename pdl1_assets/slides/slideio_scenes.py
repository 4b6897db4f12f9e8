"""Describe the scenes of a file that slideio reads."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from threading import Lock
from typing import Any

import numpy as np

from pdl1_assets.slides.errors import NotBrightfieldError
from pdl1_assets.slides.image import Level
from pdl1_assets.slides.scenes import StoredImage
from pdl1_assets.slides.units import convert_pixel_size

_READ_LOCK = Lock()


def open_with_slideio(path: Path, driver: str, resources: ExitStack) -> Any:
    import slideio

    # Its log quotes paths, which may name a patient.
    slideio.set_log_level("FATAL")
    return resources.enter_context(slideio.open_slide(str(path), driver))


def describe_scene(scene: Any) -> StoredImage:
    infos = [scene.get_zoom_level_info(index) for index in range(scene.num_zoom_levels)]
    width, height = scene.size
    # A level's stored size may be padded to whole tiles.
    sizes = [
        (min(i.size.height, round(height * i.scale)), min(i.size.width, round(width * i.scale)))
        for i in infos
    ]
    planes = [
        [
            Level(*sizes[index], 1 / info.scale, partial(_read_block, scene, index, z_index))
            for index, info in enumerate(infos)
            if min(sizes[index]) > 0
        ]
        for z_index in range(scene.num_z_slices)
    ]
    is_rgb = scene.num_channels == 3 and scene.num_t_frames == 1
    return StoredImage(
        planes,
        convert_pixel_size(scene.resolution[0], scene.resolution[1], "m", "m"),
        scene.name,
        is_16_bit=scene.get_channel_data_type(0) == np.uint16,
        icc_profile=scene.get_color_profile(),
        format_error=None
        if is_rgb
        else NotBrightfieldError(f"channels: {scene.num_channels}, time points: {scene.num_t_frames}"),
    )


def _read_block(
    scene: Any, level: int, z_index: int, top: int, left: int, height: int, width: int
) -> np.ndarray:
    with _READ_LOCK:
        block = scene.read_block_from_level(level, (left, top, width, height), slices=(z_index, z_index + 1))
    return np.asarray(block)
