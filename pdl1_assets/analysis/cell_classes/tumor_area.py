"""The tumour area: the tumour cells, with the stroma among and next to them."""

import cv2
import numpy as np

from pdl1_assets.analysis.tissue.morphology import create_disc
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.cell_classes import TUMOR_AREA_MPP

NEST_RADIUS_UM = 32
MIN_NEST_CELL_COUNT = 3
"""A tumour cell seeds the area if this many, itself included, lie within NEST_RADIUS_UM."""
MAX_GAP_UM = 200
"""Stroma between nests that are closer than this belongs to the area."""
MARGIN_UM = 48


def compute_tumor_area(x_um: FloatArray, y_um: FloatArray, is_tumor: BoolArray) -> BoolArray:
    """Return a (y, x) mask at TUMOR_AREA_MPP from (n,) cells. It may extend over glass.

    Isolated tumour cells seed no area, since most of them are misclassified.
    """
    closing_px, margin_px = (round(um / TUMOR_AREA_MPP) for um in (MAX_GAP_UM / 2, MARGIN_UM))
    padding = closing_px + margin_px
    rows, columns = _get_pixel_indices(x_um, y_um)
    height, width = (int(indices.max(initial=0)) + 1 + 2 * padding for indices in (rows, columns))
    flat_indices = (rows[is_tumor] + padding) * width + columns[is_tumor] + padding
    counts = np.bincount(flat_indices, minlength=height * width).astype(np.float32).reshape(height, width)
    nest_counts = cv2.filter2D(counts, -1, create_disc(NEST_RADIUS_UM / TUMOR_AREA_MPP).astype(np.float32))
    seeds = ((counts > 0) & (nest_counts > MIN_NEST_CELL_COUNT - 0.5)).astype(np.uint8)
    area = cv2.erode(cv2.dilate(seeds, create_disc(padding)), create_disc(closing_px))
    return np.asarray(area[padding:, padding:], bool)


def expand_tumor_area(tumor_area: BoolArray, distance_um: float) -> BoolArray:
    """Return the pixels within `distance_um` of `tumor_area`, in a mask that is larger by that distance."""
    padding = int(distance_um / TUMOR_AREA_MPP)
    outside = np.pad(~tumor_area, (0, padding), constant_values=True).astype(np.uint8)
    distance_px = cv2.distanceTransform(outside, cv2.DIST_L2, cv2.DIST_MASK_5)
    return np.asarray(distance_px <= distance_um / TUMOR_AREA_MPP)


def is_in_tumor_area(tumor_area: BoolArray, x_um: FloatArray, y_um: FloatArray) -> BoolArray:
    """Look up points in `tumor_area`. The coordinates broadcast against each other."""
    rows, columns = _get_pixel_indices(x_um, y_um)
    height, width = tumor_area.shape
    return np.pad(tumor_area, (0, 1))[np.minimum(rows, height), np.minimum(columns, width)]


def _get_pixel_indices(x_um: FloatArray, y_um: FloatArray) -> tuple[IntArray, IntArray]:
    rows, columns = ((np.maximum(um, 0) / TUMOR_AREA_MPP).astype(np.int64) for um in (y_um, x_um))
    return rows, columns
