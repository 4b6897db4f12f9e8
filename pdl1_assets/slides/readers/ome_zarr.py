"""OME-Zarr (NGFF 0.1 to 0.5): a directory with one image, or with the series that bioformats2raw writes."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any
from xml.etree import ElementTree

import numpy as np

from pdl1_assets.domain.errors import ErrorCode, InputError
from pdl1_assets.slides.errors import DamagedFileError, UnsupportedFormatError
from pdl1_assets.slides.image import Level, SlideImage
from pdl1_assets.slides.readers.base import SlideFiles, SlideReader, is_slide_part
from pdl1_assets.slides.samples import create_array_reader, get_channel_order, validate_axes
from pdl1_assets.slides.scenes import StoredImage, assemble_slide_image, build_pyramid
from pdl1_assets.slides.units import convert_pixel_size

if TYPE_CHECKING:
    import zarr

METADATA_FILES = (".zgroup", "zarr.json")
# A reduced level may be lossy where the omitted chunk is uniform.
MAX_FILL_DIFFERENCE = 8


class OmeZarrReader(SlideReader):
    def detect(self, path: Path, header: bytes) -> bool:
        return path.is_dir()

    def list_files(self, path: Path) -> SlideFiles:
        files = (file for file in path.rglob("*") if is_slide_part(file.name))
        return SlideFiles(path, tuple(sorted(file for file in files if file.is_file())))

    def get_directory_owner(self, directory: str, sibling_names: Collection[str]) -> str | None:
        path = Path(directory)
        is_zarr = path.suffix.lower() == ".zarr" or any((path / name).exists() for name in METADATA_FILES)
        return path.name if is_zarr else None

    def open(self, path: Path, resources: ExitStack) -> SlideImage:
        import zarr

        root = zarr.open_group(path, mode="r")
        if "bioformats2raw.layout" in _get_attributes(root) and "plate" not in _get_attributes(root):
            groups = [group for name, group in root.groups() if name.isdigit()]
            groups.sort(key=lambda group: int(group.basename))
            _validate_series_count(path, groups)
        else:
            groups = [root]
        if not all(_get_attributes(group).get("multiscales") for group in groups):
            raise UnsupportedFormatError(
                "Zarr without OME multiscales metadata", "Export one image as OME-Zarr or as OME-TIFF."
            )
        return assemble_slide_image("ome-zarr", [_describe_group(path, group) for group in groups])


def _validate_series_count(path: Path, groups: Sequence["zarr.Group"]) -> None:
    xml = path / "OME" / "METADATA.ome.xml"
    listed_count = len(ElementTree.parse(xml).findall("{*}Image")) if xml.exists() else 1
    if not groups or max(listed_count, int(groups[-1].basename) + 1) > len(groups):
        raise DamagedFileError("it lacks a series that its metadata lists")


def _get_attributes(group: "zarr.Group") -> Mapping[str, Any]:
    attributes: dict[str, Any] = group.attrs.asdict()
    return dict(attributes.get("ome", attributes))


def _describe_group(path: Path, group: "zarr.Group") -> StoredImage:
    attributes = _get_attributes(group)
    multiscale = attributes["multiscales"][0]
    axis_fields = [a if isinstance(a, dict) else {"name": a} for a in multiscale.get("axes", "tczyx")]
    axes = "".join("C" if a.get("type") == "channel" else a["name"][0].upper() for a in axis_fields)
    arrays: list[Any] = [group[dataset["path"]] for dataset in multiscale["datasets"]]
    shape = dict(zip(axes, arrays[0].shape, strict=True))
    channels = attributes.get("omero", {}).get("channels", [])
    order = get_channel_order(
        [channel.get("label") for channel in channels],
        [_parse_color(channel.get("color")) for channel in channels],
    )
    presence = [_find_stored_chunks(path, array, axes) for array in arrays]
    usable = [
        0,
        *(i for i in range(1, len(arrays)) if _covers_base(presence[i], presence[0], arrays, i, axes)),
    ]
    planes = [
        _list_levels([arrays[index] for index in usable], axes, z_index, order)
        for z_index in range(shape.get("Z", 1))
    ]
    format_error = None
    try:
        validate_axes(axes, arrays[0].shape, arrays[0].dtype)
        _validate_omitted_chunks(arrays[0], axes, presence[0], planes[0])
    except InputError as error:
        format_error = error
    return StoredImage(
        planes,
        _get_mpp(multiscale, axis_fields, axes),
        str(multiscale.get("name") or ""),
        is_16_bit=arrays[0].dtype.itemsize == 2,
        format_error=format_error,
    )


def _parse_color(value: str | None) -> tuple[int, int, int] | None:
    if not value:
        return None
    red, green, blue, *_ = bytes.fromhex(value.lstrip("#"))
    return red, green, blue


def _get_mpp(
    multiscale: Mapping[str, Any], axis_fields: Sequence[Mapping[str, Any]], axes: str
) -> tuple[float, float] | None:
    owners = (multiscale["datasets"][0], multiscale)
    scales = [
        t["scale"] for each in owners for t in each.get("coordinateTransformations", []) if "scale" in t
    ]
    if not scales:
        return None
    scale, x, y = np.prod(scales, axis=0), axes.index("X"), axes.index("Y")
    units = axis_fields[x].get("unit") or "", axis_fields[y].get("unit") or ""
    return convert_pixel_size(float(scale[x]), float(scale[y]), *units)


def _list_levels(arrays: Sequence[Any], axes: str, z_index: int, order: list[int] | None) -> list[Level]:
    def create_level(array: Any) -> Level:
        return Level(*_get_yx(array.shape, axes), 1, create_array_reader(lambda: array, axes, z_index, order))

    base, *reduced = (
        create_level(array)
        for array in arrays
        if "Z" not in axes or array.shape[axes.index("Z")] == arrays[0].shape[axes.index("Z")]
    )
    return build_pyramid(base, reduced, None)


def _get_yx(shape: Sequence[int], axes: str) -> tuple[int, int]:
    return shape[axes.index("Y")], shape[axes.index("X")]


def _find_stored_chunks(path: Path, array: Any, axes: str) -> np.ndarray:
    """Return for each row and column of chunks whether the files of all its channels and planes exist."""
    grid = [-(-size // chunk) for size, chunk in zip(array.shape, array.shards or array.chunks, strict=True)]
    prefix = f"{path / array.path}{os.sep}"
    keys = map(array.metadata.encode_chunk_key, np.ndindex(*grid))
    exists = np.reshape([os.path.exists(prefix + key) for key in keys], grid)  # noqa: PTH110 - pathlib is slow
    return np.asarray(exists.all(axis=tuple(index for index, axis in enumerate(axes) if axis not in "YX")))


def _covers_base(
    stored: np.ndarray, stored_in_base: np.ndarray, arrays: Sequence[Any], index: int, axes: str
) -> bool:
    """Whether level `index` has a chunk at the centre of every chunk of the base level."""
    base, level = arrays[0], arrays[index]
    centers = (np.argwhere(stored_in_base) + 0.5) * _get_yx(base.shards or base.chunks, axes)
    positions = centers * _get_yx(level.shape, axes) / _get_yx(base.shape, axes)
    chunks = np.minimum(positions // _get_yx(level.shards or level.chunks, axes), np.array(stored.shape) - 1)
    return bool(stored[tuple(chunks.astype(int).T)].all())


def _validate_omitted_chunks(array: Any, axes: str, stored: np.ndarray, levels: Sequence[Level]) -> None:
    """Zarr reads an absent chunk as the fill value. Validate that value against the coarsest level."""
    if stored.all():
        return
    if len(levels) == 1 or not stored.any():
        raise InputError(
            "Chunks of this OME-Zarr are missing, and it has no reduced level to show that they are blank. "
            "Copy it again, or export it with a pyramid or with all its chunks.",
            ErrorCode.DAMAGED,
        )
    coarsest = levels[-1]
    pixels = coarsest.read_checked(0, 0, coarsest.height, coarsest.width).astype(np.int32)
    is_fill = np.abs(pixels - int(array.fill_value or 0)).max(axis=2) <= MAX_FILL_DIFFERENCE
    side = np.array(_get_yx(array.shards or array.chunks, axes)) / coarsest.downsample
    for chunk in np.argwhere(~stored):
        (top, left), (bottom, right) = np.ceil(chunk * side).astype(int), ((chunk + 1) * side).astype(int)
        footprint = is_fill[top:bottom, left:right]
        if footprint.size and footprint.mean() < 0.5:
            raise DamagedFileError(f"its chunk in row {chunk[0]} and column {chunk[1]} is missing")
