"""Run the detector on an image and decode its output maps into nuclei."""

import math

import cv2
import numpy as np
from numba import njit

from pdl1_assets.analysis.cells.detector import (
    COARSEST_STRIDE,
    LOG_RADII,
    MAP_MPP,
    REFERENCE_COUNTERSTAIN,
    STEP,
    UNIT_UM,
    Detector,
    DetectorMaps,
    build_stain_tables,
)
from pdl1_assets.analysis.cells.outlines import Nuclei, get_radius_towards
from pdl1_assets.analysis.tissue.stain_model import fit_stain_model
from pdl1_assets.domain.arrays import BoolArray, Color, FloatArray, IntArray, RgbArray

_NEIGHBOUR_DY, _NEIGHBOUR_DX = np.mgrid[-1:2, -1:2].reshape(2, 9)


def find_nuclei(
    rgb: RgbArray,
    glass: Color,
    nucleus_detector: Detector,
    min_confidence: float | None = None,
    counterstain: float | None = None,
) -> Nuclei:
    """Find the nuclei of a (y, x, 3) image at CELL_MPP that fits in memory.

    For a block of a slide, pass the slide's StainModel.counterstain. By default it is measured on `rgb`.
    """
    if not nucleus_detector.config.scales_counterstain:
        counterstain = REFERENCE_COUNTERSTAIN
    elif counterstain is None:
        counterstain = fit_stain_model([rgb], glass).counterstain
    height, width = rgb.shape[:2]
    if height % COARSEST_STRIDE or width % COARSEST_STRIDE:
        below, right = -height % COARSEST_STRIDE, -width % COARSEST_STRIDE
        rgb = np.asarray(cv2.copyMakeBorder(rgb, 0, below, 0, right, cv2.BORDER_CONSTANT, value=glass))
    maps = nucleus_detector.predict_maps(np.ascontiguousarray(rgb), build_stain_tables(glass, counterstain))
    return decode_maps(maps, min_confidence or nucleus_detector.config.min_confidence)


def decode_maps(maps: DetectorMaps, min_confidence: float) -> Nuclei:
    """Return a nucleus for each centre peak of `maps`, averaged over its 3 x 3 pixels."""
    centre_map = 1 / (1 + cv2.exp(-maps.centre_logits))
    smooth = np.asarray(cv2.GaussianBlur(centre_map, (3, 3), 0.6), np.float32)
    peaks = (smooth >= cv2.dilate(smooth, np.ones((3, 3), np.uint8))) & (smooth > min_confidence)
    height, width = peaks.shape
    peak_rows, peak_columns = np.divmod(np.flatnonzero(peaks), width)
    rows = np.clip(peak_rows[:, None] + _NEIGHBOUR_DY, 0, height - 1)
    columns = np.clip(peak_columns[:, None] + _NEIGHBOUR_DX, 0, width - 1)

    predictions = maps.read_pixels((rows * width + columns).ravel()).reshape(*rows.shape, LOG_RADII.stop)
    predictions[..., STEP] += (np.stack([columns, rows], axis=-1) + 0.5) * (MAP_MPP / UNIT_UM)
    weights = np.square(centre_map[rows, columns])
    averages = (weights[:, None] @ predictions)[:, 0] / weights.sum(axis=1, keepdims=True)

    candidates = Nuclei(
        averages[:, STEP] * UNIT_UM, np.exp(averages[:, LOG_RADII]) * UNIT_UM, smooth[peak_rows, peak_columns]
    )
    by_row = np.argsort(candidates.centres_um[:, 1], kind="stable")
    return candidates[
        ~_find_duplicates(candidates.centres_um, candidates.radii_um, candidates.confidence, by_row)
    ]


@njit(nogil=True, cache=True)
def _find_duplicates(
    centres: FloatArray, radii: FloatArray, confidence: FloatArray, by_row: IntArray
) -> BoolArray:
    """Mark the less confident of two candidates where one's centre lies in the other.

    Pairs are compared independently, so the result is the same in every block that contains both.
    """
    is_duplicate = np.zeros(len(centres), np.bool_)
    for position, index in enumerate(by_row):
        longest = radii[index].max()
        for direction in (-1, 1):
            for other_position in range(
                position + direction, len(by_row) if direction > 0 else -1, direction
            ):
                other = by_row[other_position]
                dx, dy = centres[other, 0] - centres[index, 0], centres[other, 1] - centres[index, 1]
                if abs(dy) > longest:
                    break
                if abs(dx) < longest and math.hypot(dx, dy) < get_radius_towards(radii[index], dx, dy):
                    is_duplicate[
                        other if (confidence[other], other) < (confidence[index], index) else index
                    ] = True
    return is_duplicate
