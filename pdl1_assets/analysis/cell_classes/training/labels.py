"""Label maps: for each pixel at CELL_MPP, a bit mask of the classes that a nucleus there may have."""

from collections.abc import Sequence

import cv2
import numpy as np

from pdl1_assets.analysis.cells.outlines import Nuclei, draw_labels
from pdl1_assets.analysis.cells.training.textures import blur_image
from pdl1_assets.domain.arrays import FloatArray, IntArray
from pdl1_assets.domain.cell_classes import IMMUNE, STROMAL, TUMOR
from pdl1_assets.domain.cells import CELL_MPP, OUTLINE_RAYS

UNLABELLED, TUMOR_LABEL, IMMUNE_LABEL, STROMAL_LABEL = 0, 1 << TUMOR, 1 << IMMUNE, 1 << STROMAL
NON_TUMOR_LABEL = IMMUNE_LABEL | STROMAL_LABEL
Box = tuple[float, float, float, float]
"""(left, top, right, bottom) as fractions of an image's width and height."""

_POINT_RADIUS_UM, _UNMARKED_DISTANCE_UM = 4.5, 9.0
_MARKER_SIGMA_UM, _MARKER_MARGIN_UM = 3.0, 8.0


def draw_point_labels(
    points_um: FloatArray, labels: IntArray, shape: tuple[int, ...], unmarked_label: int = UNLABELLED
) -> IntArray:
    """Give the pixels near each of (n, 2) points its label, and those far from all `unmarked_label`."""
    count = len(labels)
    radii_um = np.full((count, OUTLINE_RAYS), _POINT_RADIUS_UM, np.float32)
    discs = Nuclei(points_um.astype(np.float32), radii_um, np.ones(count, np.float32))
    label_map = np.append(UNLABELLED, labels).astype(np.uint8)[draw_labels(discs, shape, CELL_MPP)]
    if unmarked_label:
        margin_um = _UNMARKED_DISTANCE_UM - _POINT_RADIUS_UM
        label_map[draw_labels(discs, shape, CELL_MPP, margin_um) == 0] = unmarked_label
    return label_map


def draw_marker_labels(dab_od: FloatArray, min_od: float, unstained_label: int) -> IntArray:
    """Label the (y, x) regions where a tumour marker reaches `min_od`, and those without it nearby."""
    smooth = blur_image(dab_od, _MARKER_SIGMA_UM / CELL_MPP)
    distance_px = cv2.distanceTransform((smooth < min_od / 2).astype(np.uint8), cv2.DIST_L2, 3)
    unstained = np.where(distance_px * CELL_MPP > _MARKER_MARGIN_UM, unstained_label, UNLABELLED)
    return np.where(smooth >= min_od, TUMOR_LABEL, unstained).astype(np.uint8)


def draw_box_labels(label_map: IntArray, boxes: Sequence[Box], label: int) -> None:
    height, width = label_map.shape
    for left, top, right, bottom in (np.reshape(boxes, (-1, 4)) * [width, height, width, height]).astype(int):
        label_map[top:bottom, left:right] = label


def get_nucleus_labels(label_map: IntArray, nuclei: Nuclei) -> IntArray:
    limits = np.array(label_map.shape[::-1]) - 1
    columns, rows = (nuclei.centres_um / CELL_MPP).astype(int).clip(0, limits).T
    return label_map[rows, columns]
