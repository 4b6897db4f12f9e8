"""Convert points to nucleus outlines with a segmenter's masks."""

from collections.abc import Iterator
from typing import Protocol

import cv2
import numpy as np

from pdl1_assets.analysis.cells.outlines import Nuclei, trace_labels
from pdl1_assets.analysis.learning.patches import crop_patch
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray, RgbArray
from pdl1_assets.domain.cells import OUTLINE_RAYS, PUBLISHED_PIPELINE_MPP, LabelledField

MASK_PX = 128
_MIN_AREA_PX = 10
_MAX_OFFSET_PX = 4


class Segmenter(Protocol):
    def predict_masks(self, rgb: RgbArray, points_px: FloatArray) -> Iterator[tuple[int, BoolArray]]:
        """Yield each point's index and its square mask of MASK_PX from `get_mask_corner`, in any order."""


def get_mask_corner(point_px: FloatArray) -> tuple[int, int]:
    """Return the (top, left) of the square of MASK_PX that is centred on `point_px`."""
    left, top = np.floor(point_px).astype(int) - MASK_PX // 2
    return int(top), int(left)


def select_central_component(mask: BoolArray) -> BoolArray:
    """Return the component at the centre of `mask`; empty if there is none of at least _MIN_AREA_PX."""
    _, components = cv2.connectedComponents(np.ascontiguousarray(mask).view(np.uint8), connectivity=4)
    middle = slice(MASK_PX // 2 - _MAX_OFFSET_PX, MASK_PX // 2 + _MAX_OFFSET_PX + 1)
    votes = np.bincount(components[middle, middle].ravel())
    votes[0] = 0
    component: BoolArray = (components == votes.argmax()) & mask
    return component if component.sum() >= _MIN_AREA_PX else np.zeros_like(component)


def outline_points(rgb: RgbArray, points_px: FloatArray, segmenter: Segmenter) -> Nuclei:
    """Return a nucleus for each point that has a mask. `rgb` is at PUBLISHED_PIPELINE_MPP."""
    centres = np.zeros((len(points_px), 2), np.float32)
    radii = np.zeros((len(points_px), OUTLINE_RAYS), np.float32)
    for index, mask in segmenter.predict_masks(rgb, points_px):
        if (component := select_central_component(mask)).any():
            traced = trace_labels(component.astype(np.int32), PUBLISHED_PIPELINE_MPP)
            centres[index] = (
                traced.centres_um[0] + np.flip(get_mask_corner(points_px[index])) * PUBLISHED_PIPELINE_MPP
            )
            # TPS* ranks by area, so scale the outline to the mask's exact area.
            radii[index] = traced.radii_um[0] * np.sqrt(
                component.sum() * PUBLISHED_PIPELINE_MPP**2 / traced.area_um2[0]
            )
    return Nuclei(centres, radii, np.ones(len(radii), np.float32))[radii[:, 0] > 0]


def compute_mask_dice(
    field: LabelledField, labels: IntArray, points_px: FloatArray, segmenter: Segmenter
) -> Iterator[float]:
    """Yield the Dice coefficient of each point's mask and the nucleus with the matching entry of `labels`."""
    for index, mask in segmenter.predict_masks(field.rgb, points_px):
        predicted = select_central_component(mask)
        expected = crop_patch(field.labels, *get_mask_corner(points_px[index]), MASK_PX) == labels[index]
        yield float(2 * (predicted & expected).sum() / max(predicted.sum() + expected.sum(), 1))
