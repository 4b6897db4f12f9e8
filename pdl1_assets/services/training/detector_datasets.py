"""Read the public datasets that the nucleus detector is trained on. docs/cell-finder.md lists them."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd

from pdl1_assets.analysis.blocks import list_windows
from pdl1_assets.analysis.cells.training.images import (
    IhcImage,
    OutlinedImage,
    PointImage,
    Source,
    TrainingImage,
)
from pdl1_assets.analysis.cells.training.self_labels import estimate_field_glass
from pdl1_assets.analysis.tissue.stain_model import fit_stain_model
from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.cells import CELL_MPP
from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.tissue import StainModel
from pdl1_assets.formats.nucleus_sets import list_image_paths, read_labelled_fields, read_rgb
from pdl1_assets.slides.opening import open_slide_image

TRAINING_REGIONS_PX: dict[str, tuple[Source, list[tuple[int, int, int, int]]]] = {
    "cd20-core": ("lymphoma", [(1024, 768, 4864, 5600), (6000, 10600, 8192, 12000)]),
    "gastric-diffuse-brown": ("gastric", [(768, 1024, 3840, 7168)]),
}
"""(left, top, right, bottom) in each slide's own pixels. The rest is for model selection and reporting."""

_ACELLULAR_FIELDS = ("lymphnode-ck_1.jpg", "lymphnode-ck_4.jpg", "nasopharynx-panck_1.jpg")
_ACELLULAR_COUNTERSTAIN = 0.4
_SCAN_MPP = 0.25
_TYPICAL_NUCLEUS_UM2 = 30
_HELD_OUT_PREFIXES = ("03_", "09_", "test_")
_HELD_OUT_EVERY = 10
_TILE_PX = 384
_MIN_TISSUE_FRACTION = 0.15


def read_datasets(data_directory: Path) -> tuple[list[TrainingImage], list[OutlinedImage]]:
    """Return the training images and the held-out fields."""
    training: list[TrainingImage] = []
    held_out: list[OutlinedImage] = []
    for dataset in ("nuclei-tnbc", "typed-consep"):
        for field in read_labelled_fields(data_directory / dataset):
            image = OutlinedImage("sections", field.rgb, field.labels, _SCAN_MPP)
            (held_out if field.name.startswith(_HELD_OUT_PREFIXES) else training).append(image)
    for index, field in enumerate(read_labelled_fields(data_directory / "nuclei-dsb2018")):
        _, areas_px = np.unique(field.labels[field.labels > 0], return_counts=True)
        mpp = float(np.sqrt(_TYPICAL_NUCLEUS_UM2 / np.median(areas_px)))
        image = OutlinedImage("close_ups", field.rgb, field.labels, mpp)
        (training if index % _HELD_OUT_EVERY else held_out).append(image)
    for dataset, step in (("typed-brca-m2c", 2), ("typed-breastpathq", 8)):
        training += list(_read_point_images(data_directory / dataset))[::step]
    for path in list_image_paths(data_directory / "membrane-her2"):
        training += _cut_tiles("her2", [resample_to_cell_mpp(read_rgb(path), _SCAN_MPP)], step=2)
    for dataset in ("atlas-markers", "atlas-artefacts"):
        training += _read_atlas_fields(data_directory / dataset)
    for name, (source, regions) in TRAINING_REGIONS_PX.items():
        images = _read_regions(data_directory / "whole-slides" / f"{name}.svs", regions)
        training += _cut_tiles(source, images, step=1 if source == "lymphoma" else 2)
    return training, held_out


def read_dataset_table(path: Path) -> pd.DataFrame:
    if not path.is_file():
        raise InputError(f"{path} is missing. The model card lists the datasets that training needs.")
    return pd.read_csv(path)


def resample_to_cell_mpp(rgb: RgbArray, mpp: float) -> RgbArray:
    scale = mpp / CELL_MPP
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=interpolation), np.uint8)


def _read_point_images(directory: Path) -> Iterator[PointImage]:
    points = read_dataset_table(directory / "points.csv")
    if "split" in points:
        points = points[points["split"] != "test"]
    for name, rows in points.groupby("image"):
        yield PointImage("points", read_rgb(directory / str(name)), rows[["x_px", "y_px"]].to_numpy(float))


def _read_atlas_fields(directory: Path) -> Iterator[IhcImage]:
    for name, mpp in read_dataset_table(directory / "images.csv")[["image", "mpp"]].itertuples(index=False):
        rgb = resample_to_cell_mpp(read_rgb(directory / name), mpp)
        glass = estimate_field_glass(rgb)
        if directory.name == "atlas-artefacts" and name in _ACELLULAR_FIELDS:
            yield IhcImage("acellular", rgb, StainModel(glass, counterstain=_ACELLULAR_COUNTERSTAIN))
        # The CD20 fields are part of the training regions of cd20-core.
        elif not name.startswith("cd20"):
            yield IhcImage("nuclear" if "p63" in name else "markers", rgb, fit_stain_model([rgb], glass))


def _read_regions(path: Path, regions: list[tuple[int, int, int, int]]) -> list[RgbArray]:
    with open_slide_image(path) as scan:
        if scan.stated_mpp is None:
            raise InputError(f"{path} states no pixel size.")
        image = scan.resample_to_mpp(scan.stated_mpp[0], CELL_MPP)
        scaled = (np.array(regions) * scan.stated_mpp[0] / CELL_MPP).astype(int).tolist()
        return [image[top:bottom, left:right] for left, top, right, bottom in scaled]


def _cut_tiles(source: Source, images: list[RgbArray], step: int) -> list[IhcImage]:
    """Every `step`-th tissue tile of (y, x, 3) images at CELL_MPP, which are of one slide and show glass."""
    red, green, blue = np.percentile(images[0][::8, ::8], 85, axis=(0, 1)).tolist()
    tiles = [image[window].copy() for image in images for window in list_windows(image.shape, _TILE_PX)]
    tiles = [
        tile
        for tile in tiles
        if min(tile.shape[:2]) > _TILE_PX / 2 and np.mean(tile[..., 1] < 0.93 * green) > _MIN_TISSUE_FRACTION
    ][::step]
    stain_model = fit_stain_model(tiles, (red, green, blue))
    return [IhcImage(source, tile, stain_model) for tile in tiles]
