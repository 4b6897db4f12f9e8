"""Measures of where a slide's DAB lies: in nuclei, or as background between stained cells.

Each function takes [y, x, 3] tiles at TILE_STORE_MPP, so a length in pixels is also a length in um.
"""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pdl1_assets.analysis.tissue.glass import is_unscanned
from pdl1_assets.analysis.tissue.grid import TILE_PX, UM2_PER_MM2
from pdl1_assets.analysis.tissue.morphology import create_disc, open_mask
from pdl1_assets.analysis.tissue.stains import compute_channel_densities, separate_stains
from pdl1_assets.domain.arrays import BoolArray, Color, FloatArray, RgbArray
from pdl1_assets.domain.tissue import StainModel

_MIN_NUCLEUS_UM2, _MAX_NUCLEUS_UM2 = 28, 300
_MIN_NUCLEUS_DENSITY, _MIN_ELLIPSE_FILL, _MAX_BOX_FILL = 0.35, 0.8, 0.92
_MIN_CORE_TO_RIM_RATIO, _MIN_BLUE_CORE_RATIO = 1.05, 0.6
_MIN_UNSCANNED_RADIUS_PX = 8
_MAX_CHANNEL_DENSITY, _SATURATED_DENSITY = 1.3, 1.1
_MIN_OBJECT_DENSITY = 0.025
_MIN_DAB_PER_HAEMATOXYLIN = 0.7
_MIN_MEAN_DAB_DENSITY = 0.0005
_NUCLEUS_DENSITY_OFFSET_PER_MM2, _STRENGTH_OFFSET = 150, 0.03
_MIN_BROWN_NUCLEI_PER_MM2 = 200

_RIDGE_WIDTH_PX, _MIN_RIDGE_DENSITY, _STAINED_CELL_RADIUS_PX = 9, 0.15, 8
_MIN_UNSTAINED_TILE_FRACTION = 0.05
_SPILLOVER_FRACTION = 0.2


def compute_background_dab(tiles: Sequence[RgbArray], model: StainModel) -> float:
    """DAB's optical density in the palest tenth of the median tile, away from stained cells.

    A stained cell has a ridge or dot of DAB. Where stained cells fill the tissue, only the DAB in excess of
    _SPILLOVER_FRACTION of their own density is background.
    """
    unstained_floors, excess_floors = [], []
    for tile in tiles:
        is_scanned = ~is_unscanned(tile)
        if not is_scanned.any():
            continue
        haematoxylin, dab = (cv2.blur(density, (2, 2)) for density in separate_stains(tile, model))
        ridges = cv2.morphologyEx(dab, cv2.MORPH_TOPHAT, np.ones((_RIDGE_WIDTH_PX,) * 2, np.uint8))
        is_ridge = (ridges > _MIN_RIDGE_DENSITY).view(np.uint8)
        is_unstained = is_scanned & (cv2.dilate(is_ridge, create_disc(_STAINED_CELL_RADIUS_PX)) == 0)
        floor, peak = np.percentile(dab[is_scanned], [10, 95])
        excess_floors.append(floor - _SPILLOVER_FRACTION * peak)
        if is_unstained.mean() > 0.5:
            # Background tilts the estimated haematoxylin vector, which then hides it within nuclei.
            outside_nuclei = haematoxylin <= np.percentile(haematoxylin[is_unstained], 75)
            unstained_floors.append(np.percentile(dab[is_unstained & outside_nuclei], 10))
    if not excess_floors:
        return math.nan
    has_unstained_tiles = len(unstained_floors) >= _MIN_UNSTAINED_TILE_FRACTION * len(excess_floors)
    unstained_floor = float(np.median(unstained_floors)) if has_unstained_tiles else 0.0
    return max(unstained_floor, float(np.median(excess_floors)), 0.0)


def compute_nuclear_dab_fraction(tiles: Sequence[RgbArray], model: StainModel) -> float:
    """The fraction of DAB in dark, solid, elliptical objects of the size of a nucleus.

    A membrane is thin or has a hole, a dot is smaller, and a sheet of cytoplasm is larger.
    """
    rgb = _stack_tiles(tiles, model.glass)
    haematoxylin, dab = separate_stains(rgb, model)
    density = _compute_mean_density(rgb, model.glass)
    # Saturation moves DAB towards neutral, which separates into more haematoxylin.
    min_ratio = np.where(density > _SATURATED_DENSITY, 0.5, 1) * _MIN_DAB_PER_HAEMATOXYLIN
    brown = density * (dab > min_ratio * haematoxylin)
    in_object = _find_objects(brown)
    _, labels, boxes, _ = cv2.connectedComponentsWithStats(
        open_mask(in_object, 1).view(np.uint8), connectivity=4
    )
    box_area = boxes[:, cv2.CC_STAT_WIDTH] * boxes[:, cv2.CC_STAT_HEIGHT]
    area, ellipse_area = _measure_areas(labels)
    amount = np.bincount(labels.ravel(), (brown * (labels > 0)).ravel())
    # A small cell with a stained membrane is a dark ellipse too, but its DAB surrounds a bluer core.
    in_core = cv2.erode((labels > 0).view(np.uint8), create_disc(2)) > 0
    core_dab, rim_dab = (_average_by_label(dab, labels, part) for part in (in_core, ~in_core))
    is_saturated = _average_by_label(density, labels, in_core) > _SATURATED_DENSITY
    has_blue_core = _average_by_label(haematoxylin, labels, in_core) > _MIN_BLUE_CORE_RATIO * core_dab
    is_ring = (core_dab <= _MIN_CORE_TO_RIM_RATIO * rim_dab) & has_blue_core & ~is_saturated
    is_nucleus = (
        (area >= _MIN_NUCLEUS_UM2)
        & (area <= _MAX_NUCLEUS_UM2)
        & (area > _MIN_ELLIPSE_FILL * ellipse_area)
        & (area < _MAX_BOX_FILL * box_area)
        & ~is_ring
        & (amount > _MIN_NUCLEUS_DENSITY * area)
    )
    # The offset keeps a few round specks on a negative slide from being all of its DAB.
    return float(amount[is_nucleus].sum() / (brown[in_object].sum() + _MIN_MEAN_DAB_DENSITY * brown.size))


def compute_stain_reversal(tiles: Sequence[RgbArray], model: StainModel) -> float:
    """How far brown behaves as the counterstain and blue as the chromogen.

    A counterstain marks more nuclei than a chromogen does, and is paler than a chromogen that is abundant.
    The value is the natural logarithm of (nuclei per mm2 / optical density), for brown over blue.
    """
    rgb = _stack_tiles(tiles, model.glass)
    red, _, blue = compute_channel_densities(rgb, model.glass)
    density = _compute_mean_density(rgb, model.glass)
    blueness = cv2.blur(red - blue, (3, 3))
    is_saturated = (density > _SATURATED_DENSITY) & (blueness < 0.3)

    def measure_nuclei(stain: FloatArray) -> tuple[float, float]:
        """The nuclei per mm2, and the same per unit of the stain's optical density."""
        in_objects = stain[_find_objects(stain)]
        strength = float(np.percentile(in_objects, 90)) if in_objects.size else 0.0
        per_mm2 = _count_nuclei(stain) * UM2_PER_MM2 / stain.size
        return per_mm2, (per_mm2 + _NUCLEUS_DENSITY_OFFSET_PER_MM2) / (strength + _STRENGTH_OFFSET)

    brown_per_mm2, brown_ratio = measure_nuclei(density * ((blueness < 0) | is_saturated))
    _, blue_ratio = measure_nuclei(density * ((blueness > 0) & ~is_saturated))
    # Without brown nuclei, the ratio would only show that absent DAB is paler than the counterstain.
    return min(math.log(brown_ratio / blue_ratio), math.log1p(brown_per_mm2 / _MIN_BROWN_NUCLEI_PER_MM2))


def _stack_tiles(tiles: Sequence[RgbArray], glass: Color) -> RgbArray:
    """One [y, TILE_PX, 3] image, with glass between the tiles, for padding and for unscanned areas."""
    stacked = np.full((len(tiles), TILE_PX + 1, TILE_PX, 3), glass, np.uint8)
    for index, tile in enumerate(tiles):
        stacked[index, : tile.shape[0], : tile.shape[1]] = tile
    rgb = stacked.reshape(-1, TILE_PX, 3)
    # A nucleus with saturated DAB may be as black as an unscanned area, but it is smaller.
    rgb[open_mask(is_unscanned(rgb), _MIN_UNSCANNED_RADIUS_PX)] = glass
    return rgb


def _compute_mean_density(rgb: RgbArray, glass: Color) -> FloatArray:
    density: FloatArray = compute_channel_densities(rgb, glass).clip(0, _MAX_CHANNEL_DENSITY).mean(axis=0)
    return density


def _find_objects(stain: FloatArray) -> BoolArray:
    """The pixels of a [y, x] density that exceed half of the local maximum."""
    peak = cv2.dilate(cv2.blur(stain, (3, 3)), create_disc(5))
    in_object: BoolArray = stain > np.maximum(peak / 2, _MIN_OBJECT_DENSITY)
    return in_object


def _average_by_label(values: FloatArray, labels: NDArray[Any], mask: BoolArray) -> FloatArray:
    """Per label, the mean of the [y, x] values within mask; 0 for a label outside it."""
    label_count = int(labels.max()) + 1
    pixel_counts = np.bincount(labels[mask], minlength=label_count)
    means: FloatArray = np.bincount(labels[mask], values[mask], label_count) / np.maximum(pixel_counts, 1)
    return means


def _measure_areas(labels: NDArray[Any]) -> tuple[FloatArray, FloatArray]:
    """Per label of a [y, x] image, its area and that of the ellipse with the same second moments, in px."""
    ys, xs = np.nonzero(labels)
    label_indices, label_count = labels[ys, xs], int(labels.max()) + 1
    area = np.bincount(label_indices, minlength=label_count).astype(np.float64)
    y, x, yy, xx, xy = (
        np.bincount(label_indices, values, label_count) / np.maximum(area, 1)
        for values in (ys, xs, ys * ys, xs * xs, xs * ys)
    )
    # A pixel's own variance along each axis is 1 / 12.
    return area, 4 * np.pi * np.sqrt((yy - y * y + 1 / 12) * (xx - x * x + 1 / 12) - (xy - x * y) ** 2)


def _count_nuclei(stain: FloatArray) -> int:
    """Count the solid maxima of a [y, x] density that exceed most of a circle around them."""
    smoothed = cv2.GaussianBlur(stain, (0, 0), 1.5)
    core = cv2.erode(stain, create_disc(1.5))
    without_ridges = cv2.morphologyEx(stain, cv2.MORPH_OPEN, create_disc(2.3))
    is_solid = (core > 0.6 * smoothed) & (without_ridges > 0.5 * smoothed)
    is_maximum = smoothed == cv2.dilate(smoothed, create_disc(3))
    ys, xs = np.nonzero(is_maximum & is_solid & (core > _MIN_OBJECT_DENSITY))
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)[:, None]
    circle = smoothed[
        (ys + np.rint(6 * np.sin(angles)).astype(int)).clip(0, stain.shape[0] - 1),
        (xs + np.rint(6 * np.cos(angles)).astype(int)).clip(0, stain.shape[1] - 1),
    ]
    return int((core[ys, xs] > 1.3 * np.sort(circle, axis=0)[-3]).sum())
