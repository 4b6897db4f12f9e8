"""DICOM whole-slide images: one slide is a series of files in one directory, read by OpenSlide."""

import math
import re
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from pdl1_assets.slides.errors import DamagedFileError, UnidentifiedImageError, UnsupportedFormatError
from pdl1_assets.slides.image import Level, SlideImage
from pdl1_assets.slides.probing import is_same_image
from pdl1_assets.slides.readers.base import SlideFiles, SlideReader, is_visible
from pdl1_assets.slides.readers.openslide_formats import open_with_openslide
from pdl1_assets.slides.samples import correct_ycbcr
from pdl1_assets.slides.scenes import crop_level_padding

DICOM_SUFFIX = re.compile(r"|\.dcm|\.dicom|\.ima|\.\d+", re.IGNORECASE)
"""Matches the suffix of a file that may belong to a series. An archive names files by their UID."""
HASHED_SUFFIXES = (".dcm", "")
END_OF_FRAMES = b"\xfe\xff\xdd\xe0\0\0\0\0"
TRAILER_SIZE = 1 << 16


@dataclass(frozen=True)
class _Instance:
    series_uid: str
    instance_uid: str
    is_level: bool
    """False for a label, overview or thumbnail."""
    shape: tuple[int, int]
    tile_shape: tuple[int, int]
    spacing_mm: float | None
    concatenation_uid: str | None
    is_complete: bool


class DicomReader(SlideReader):
    def detect(self, path: Path, header: bytes) -> bool:
        return header[128:132] == b"DICM"

    def list_files(self, path: Path) -> SlideFiles:
        parts = tuple(_read_series(path)) or (path,)
        # Version 0.1 grouped only files with these suffixes, and its slide ids must stay valid.
        hashed = tuple(part for part in parts if part.suffix.lower() in HASHED_SUFFIXES)
        return SlideFiles(parts[0], parts, hashed if parts[0] in hashed else parts[:1])

    def open(self, path: Path, resources: ExitStack) -> SlideImage:
        series = _read_series(path)
        if not any(instance.is_level for instance in series.values()):
            raise UnsupportedFormatError(
                "DICOM that holds no whole-slide pyramid level",
                "Export the slide as VL Whole Slide Microscopy DICOM. If it is that, copy it again, with all "
                "files of its series in one directory.",
            )
        for part, instance in series.items():
            if not instance.is_complete:
                raise DamagedFileError(f"the pixel data of {part.name} ends early")
        instances = _index_levels(list(series.values()))
        image = open_with_openslide(path, resources, is_complete=True)
        base, *reduced = map(correct_ycbcr, image.levels)
        levels = [base]
        for level in reduced:
            levels.append(_fit_level(level, levels, instances))
        return replace(image, levels=levels)


def _index_levels(series: list[_Instance]) -> dict[tuple[int, int], _Instance]:
    by_shape: dict[tuple[int, int], _Instance] = {}
    for instance in (instance for instance in series if instance.is_level):
        first = by_shape.setdefault(instance.shape, instance)
        if (first.concatenation_uid or first.instance_uid) != (
            instance.concatenation_uid or instance.instance_uid
        ):
            raise UnidentifiedImageError(
                f"the series has two images of {first.shape[1]} x {first.shape[0]} px"
            )
    return by_shape


def _fit_level(level: Level, finer: list[Level], instances: dict[tuple[int, int], _Instance]) -> Level:
    """OpenSlide infers a level's scale from its size, which is wrong if it is padded or is another region."""
    base = finer[0]
    instance, full = instances.get((level.height, level.width)), instances.get((base.height, base.width))
    if not (instance and full and instance.spacing_mm and full.spacing_mm):
        return level
    stated = instance.spacing_mm / full.spacing_mm
    is_padded = all(side % tile == 0 for side, tile in zip(instance.shape, instance.tile_shape, strict=True))
    sides = zip(full.shape, instance.shape, instance.tile_shape, strict=True)
    if is_padded and stated > 1.2 and all(abs(small - large / stated) < tile for large, small, tile in sides):
        power_of_two = 2 ** round(math.log2(stated))
        return crop_level_padding(
            base, level, power_of_two if abs(stated / power_of_two - 1) < 0.02 else stated
        )
    if math.isclose(stated, level.downsample, rel_tol=0.05) or is_same_image(finer, level):
        return level
    raise UnidentifiedImageError(f"it has {level.width} x {level.height} px, and shows another region")


def _read_series(path: Path) -> dict[Path, _Instance]:
    """Return the files in the directory of `path` with its series UID, the largest level first."""
    instance = _read_instance(path, path.stat().st_ctime_ns)
    if instance is None:
        return {}
    siblings = {
        file: _read_instance(file, file.stat().st_ctime_ns)
        for file in sorted(path.parent.iterdir())
        if file == path or (is_visible(file.name) and file.is_file())
    }
    members = [
        (file, each) for file, each in siblings.items() if each and each.series_uid == instance.series_uid
    ]
    return dict(sorted(members, key=lambda member: -member[1].shape[1]))


@lru_cache(maxsize=10_000)
def _read_instance(path: Path, ctime_ns: int) -> _Instance | None:
    import pydicom

    try:
        with path.open("rb") as file:
            header = pydicom.dcmread(file, stop_before_pixels=True)
            pixels_start, size = file.tell(), path.stat().st_size
            file.seek(max(pixels_start, size - TRAILER_SIZE))
            trailer = file.read()
        if header.file_meta.TransferSyntaxUID.is_encapsulated:
            is_complete = END_OF_FRAMES in trailer
        else:
            frame_size = header.Rows * header.Columns * header.SamplesPerPixel * header.BitsAllocated // 8
            is_complete = size - pixels_start >= frame_size * int(header.get("NumberOfFrames", 1))
        groups = header.get("SharedFunctionalGroupsSequence") or [pydicom.Dataset()]
        measures = groups[0].get("PixelMeasuresSequence") or [pydicom.Dataset()]
        spacing = measures[0].get("PixelSpacing")
        is_level = "VOLUME" in header.ImageType
        return _Instance(
            str(header.SeriesInstanceUID),
            str(header.SOPInstanceUID),
            is_level,
            (int(header.TotalPixelMatrixRows), int(header.TotalPixelMatrixColumns)) if is_level else (0, 0),
            (header.Rows, header.Columns),
            float(spacing[0]) if spacing else None,
            header.get("ConcatenationUID"),
            is_complete,
        )
    except Exception:  # not a slide's DICOM file: `open` reports the error
        return None
