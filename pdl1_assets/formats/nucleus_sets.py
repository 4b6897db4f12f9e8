"""Directories of images, in which NAME.labels.png outlines the nuclei of the image NAME."""

from pathlib import Path

import numpy as np
from PIL import Image

from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.cells import LabelledField
from pdl1_assets.domain.errors import InputError

_LABELS_SUFFIX = ".labels.png"
_IMAGE_SUFFIXES = {".png", ".jpg", ".jpeg"}


def list_image_paths(directory: Path) -> list[Path]:
    """Return the PNG and JPEG files under `directory`, sorted, without the label images."""
    paths = [path for path in sorted(directory.rglob("[!.]*")) if path.suffix.lower() in _IMAGE_SUFFIXES]
    images = [path for path in paths if not path.name.endswith(_LABELS_SUFFIX)]
    if not images:
        raise InputError(f"{directory} holds no PNG or JPEG images. docs/training.md says what is needed.")
    return images


def get_relative_name(directory: Path, image: Path) -> str:
    return image.relative_to(directory).with_suffix("").as_posix()


def _decode_image(path: Path, mode: str) -> Image.Image:
    try:
        with Image.open(path) as image:
            return image.convert(mode)
    except OSError as error:
        raise InputError(f"{path} cannot be read as an image: {error}") from error


def read_rgb(path: Path, downsample: int = 1) -> RgbArray:
    """Read an image, averaging blocks of `downsample` x `downsample` pixels."""
    return np.array(_decode_image(path, "RGB").reduce(downsample))


def read_labelled_fields(directory: Path) -> list[LabelledField]:
    fields = []
    for path in list_image_paths(directory):
        rgb, labels = read_rgb(path), np.array(_decode_image(path.with_suffix(_LABELS_SUFFIX), "I"))
        if labels.shape != rgb.shape[:2]:
            raise InputError(f"{path} and its labels differ in size.")
        fields.append(LabelledField(get_relative_name(directory, path), rgb, labels))
    return fields
