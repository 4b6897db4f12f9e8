"""Square images that are centred on a cell, for the review gallery."""

import math

import cv2
import numpy as np

from pdl1_assets.domain.errors import UsageError
from pdl1_assets.viewer.layers.image import GLASS_VALUE, ImageLayer, encode_jpeg

DETAIL_UM = 80
CONTEXT_UM = 320
CROP_PX = 640


def render_crop(image: ImageLayer, x_um: float, y_um: float, side_um: float) -> bytes:
    """Return a JPEG of CROP_PX squared. What lies beyond the slide's edge has the colour of glass."""
    crop_mpp = side_um / CROP_PX
    level = image.get_level(max(round(math.log2(crop_mpp / image.metadata.mpp)), 0))
    mpp = image.metadata.mpp * image.metadata.width_px / level.shape[1]
    corner = (np.array([x_um, y_um]) - side_um / 2) / mpp
    start = np.maximum(corner.astype(int) - 2, 0)
    stop = np.minimum((corner + side_um / mpp).astype(int) + 3, level.shape[1::-1])
    if (stop <= start).any():
        raise UsageError("That position lies outside the slide.")
    scale = crop_mpp / mpp
    # OpenCV puts integer coordinates at pixel centres.
    transform = np.column_stack([scale * np.eye(2), corner - start + (scale - 1) / 2])
    crop = cv2.warpAffine(
        level[int(start[1]) : int(stop[1]), int(start[0]) : int(stop[0])],
        transform,
        (CROP_PX, CROP_PX),
        flags=cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP,
        borderValue=(GLASS_VALUE,) * 3,
    )
    return encode_jpeg(np.asarray(crop, np.uint8))
