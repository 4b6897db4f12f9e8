"""An RGB image and its label images as an OME-Zarr 0.4 pyramid, written chunk by chunk."""

import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import zarr

from pdl1_assets.analysis.blocks import Window, begin_task, list_windows, map_blocks, scale_window
from pdl1_assets.analysis.label_images import LabelRenderer
from pdl1_assets.domain.arrays import LazyImage

NGFF_VERSION = "0.4"
CHUNK_PX = 1024
CREATOR = {"name": "pdl1-assets"}
_COMPRESSOR: dict[str, Any] = {"id": "blosc", "cname": "zstd", "clevel": 1, "shuffle": 0}
_CHANNEL_COLORS = {"Red": "FF0000", "Green": "00FF00", "Blue": "0000FF"}


def write_ome_zarr(path: Path, image: LazyImage, mpp: float, labels: Mapping[str, LabelRenderer]) -> None:
    """Each level halves the one before, until it fits one chunk. `image` has `mpp` micrometres per pixel."""
    shapes = [(image.shape[0], image.shape[1])]
    while max(shapes[-1]) > CHUNK_PX:
        shapes.append((-(-shapes[-1][0] // 2), -(-shapes[-1][1] // 2)))
    limits = {"min": 0, "max": 255, "start": 0, "end": 255}
    channels = [
        {"label": label, "color": color, "active": True, "window": limits}
        for label, color in _CHANNEL_COLORS.items()
    ]
    attributes = _describe_pyramid("image", len(shapes), mpp, has_channels=True) | {
        "omero": {"channels": channels, "rdefs": {"model": "color"}, "version": NGFF_VERSION},
        "_creator": CREATOR,
    }
    root = zarr.create_group(path, zarr_format=2, attributes=attributes)
    begin_task("writing the image")
    array = _write_level(root, 0, shapes[0], lambda window: np.moveaxis(image[window], 2, 0))
    for level, shape in enumerate(shapes[1:], start=1):
        array = _write_level(root, level, shape, partial(_downsample_window, array))
    label_groups = root.create_group("labels", attributes={"labels": list(labels)})
    for name, render in labels.items():
        begin_task(f"writing {name}")
        attributes = _describe_pyramid(name, len(shapes), mpp, has_channels=False) | {
            "image-label": {"version": NGFF_VERSION, "source": {"image": "../../"}}
        }
        group = label_groups.create_group(name, attributes=attributes)
        for level, shape in enumerate(shapes):
            _write_level(group, level, shape, partial(_render_labels, render, mpp * 2**level))


def is_exported_ome_zarr(path: Path) -> bool:
    try:
        return bool(json.loads((path / ".zattrs").read_bytes())["_creator"] == CREATOR)
    except (OSError, ValueError, LookupError, TypeError):
        return False


def _describe_pyramid(name: str, level_count: int, mpp: float, *, has_channels: bool) -> dict[str, Any]:
    """NGFF puts a pixel's centre on its index, so the translation moves the origin to the image's corner."""
    axes = [{"name": "c", "type": "channel"}] * has_channels + [
        {"name": axis, "type": "space", "unit": "micrometer"} for axis in "yx"
    ]
    datasets = [
        {
            "path": str(level),
            "coordinateTransformations": [
                {"type": "scale", "scale": [1.0] * has_channels + [mpp * 2**level] * 2},
                {"type": "translation", "translation": [0.0] * has_channels + [mpp * 2**level / 2] * 2},
            ],
        }
        for level in range(level_count)
    ]
    return {"multiscales": [{"version": NGFF_VERSION, "name": name, "axes": axes, "datasets": datasets}]}


def _write_level(
    group: zarr.Group, level: int, shape: tuple[int, int], read_window: Callable[[Window], np.ndarray]
) -> Any:
    """`read_window` returns (channel, y, x) pixels or (y, x) labels. Chunks without a label are omitted."""
    sample = read_window((slice(0, 1), slice(0, 1)))
    channel_shape = sample.shape[:-2]
    array = group.create_array(
        str(level),
        shape=(*channel_shape, *shape),
        chunks=(*channel_shape, *(min(CHUNK_PX, side) for side in shape)),
        dtype=sample.dtype,
        fill_value=0,
        compressors=_COMPRESSOR,
        chunk_key_encoding={"name": "v2", "separator": "/"},
        config={"write_empty_chunks": True},
    )

    def write_window(window: Window) -> None:
        values = read_window(window)
        if channel_shape or values.any():
            array[..., *window] = np.ascontiguousarray(values)

    for _ in map_blocks(write_window, list_windows(shape, CHUNK_PX)):
        pass
    return array


def _downsample_window(finer_level: Any, window: Window) -> np.ndarray:
    planes = finer_level[:, *scale_window(window, 2)]
    if any(side % 2 for side in planes.shape[1:]):
        planes = np.pad(planes, [(0, 0), *((0, side % 2) for side in planes.shape[1:])], mode="edge")
    return np.stack([cv2.resize(p, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA) for p in planes])


def _render_labels(render: LabelRenderer, mpp: float, window: Window) -> np.ndarray:
    labels = render(window, mpp)
    return labels.view(np.uint8) if labels.dtype == bool else labels
