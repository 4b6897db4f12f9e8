"""Stage 4: the fraction of brown pixels in each dilated nucleus."""

import math

import cv2
import numpy as np

from pdl1_assets.analysis.cells.outlines import Nuclei
from pdl1_assets.domain.arrays import FloatArray, RgbArray
from pdl1_assets.domain.cells import OUTLINE_RAYS, PUBLISHED_PIPELINE_MPP

_DILATION = np.ones((9, 9), np.uint8)
# OpenCV halves the hue: this is 0 to 60 degrees.
_BROWN_HSV = np.array([0, 43, 46]), np.array([30, 255, 255])
_ANGLES = 2 * np.pi * np.arange(OUTLINE_RAYS) / OUTLINE_RAYS
_RAYS = np.column_stack([np.cos(_ANGLES), np.sin(_ANGLES)])
_SUBPIXEL_BITS = 4


def compute_published_brown_fractions(rgb: RgbArray, nuclei: Nuclei) -> FloatArray:
    """Return (n,) fractions for `rgb` at PUBLISHED_PIPELINE_MPP. The dilated nuclei may overlap."""
    brown = cv2.inRange(cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV), *_BROWN_HSV)
    fractions = np.zeros(len(nuclei), np.float32)
    for cell, (centre, radii) in enumerate(zip(nuclei.centres_um, nuclei.radii_um, strict=True)):
        radius_px = math.ceil(radii.max() / PUBLISHED_PIPELINE_MPP) + len(_DILATION)
        left, top = corner = np.maximum(np.floor(centre / PUBLISHED_PIPELINE_MPP).astype(int) - radius_px, 0)
        patch = brown[top : top + 2 * radius_px, left : left + 2 * radius_px]
        if patch.any():
            # fillPoly takes every pixel that the outline touches, which adds half a pixel.
            outline = (
                centre / PUBLISHED_PIPELINE_MPP
                - 0.5
                - corner
                + _RAYS * (radii[:, None] / PUBLISHED_PIPELINE_MPP - 0.5)
            )
            corners = np.rint(outline * 2**_SUBPIXEL_BITS).astype(np.int32)
            mask = cv2.fillPoly(np.zeros_like(patch), [corners], [1], shift=_SUBPIXEL_BITS)
            fractions[cell] = cv2.mean(patch, cv2.dilate(mask, _DILATION))[0] / 255
    return fractions
