"""Measures of the colours that a slide's haematoxylin and DAB vectors do not explain.

Each function takes [3, pixel] channel densities. See stain_model for blueness and pinkness.
"""

import math

import numpy as np

from pdl1_assets.analysis.tissue.stain_model import compute_chromaticity, select_colored_pixels
from pdl1_assets.analysis.tissue.stains import compute_unmixing_matrix
from pdl1_assets.domain.arrays import Color, FloatArray
from pdl1_assets.domain.tissue import DabConfig, StainModel

_MAX_ABSOLUTE_BLUENESS, _MIN_PINKNESS = 0.62, -0.22
_MAX_DAB_PINKNESS = 0.09
_MIN_RESIDUAL_DENSITY = 0.04
_MIN_RESIDUAL_PER_DAB = 0.3
_MIN_RESIDUAL_FRACTION = 0.05
_MIN_CHROMOGEN_AREA_FRACTION = 0.001


def compute_glass_tint(glass: Color) -> float:
    """0 for neutral glass, and 1 where a channel is black. YCbCr read as RGB gives 0.4 to 0.5."""
    return 1 - min(glass) / max(*glass, 1)


def compute_impossible_color_fraction(density: FloatArray) -> float:
    """The fraction of the darker stained pixels whose hue no histological stain has."""
    blueness, pinkness = compute_chromaticity(_select_darker_half(density))
    is_impossible = (np.abs(blueness) > _MAX_ABSOLUTE_BLUENESS) | (pinkness < _MIN_PINKNESS)
    return float(is_impossible.mean()) if is_impossible.size else math.nan


def compute_third_stain_fraction(density: FloatArray, model: StainModel) -> float:
    """The fraction of the darker stained pixels that are pinker than any mixture of the model's stains."""
    darker = _select_darker_half(density)
    is_third_stain = (_compute_residual(darker, model) > _MIN_RESIDUAL_FRACTION * darker.sum(axis=0)) & (
        compute_chromaticity(darker)[1] > _MAX_DAB_PINKNESS
    )
    return float(is_third_stain.mean()) if is_third_stain.size else math.nan


def compute_other_chromogen_fraction(density: FloatArray, model: StainModel, config: DabConfig) -> float:
    """The fraction of the chromogen that is not DAB. It does not depend on how many cells are stained."""
    colored = select_colored_pixels(density)
    haematoxylin, dab = compute_unmixing_matrix(model) @ colored
    residual = np.abs(_compute_residual(colored, model))
    is_brown = (dab > config.min_density) & (dab > haematoxylin)
    min_residual = np.maximum(_MIN_RESIDUAL_PER_DAB * dab, 1.5 * _MIN_RESIDUAL_FRACTION * colored.sum(axis=0))
    # AEC lies close to the plane of the two stains, so only its hue separates it from DAB.
    is_red_brown = (
        is_brown & (dab > 2 * haematoxylin) & (compute_chromaticity(colored)[1] > _MAX_DAB_PINKNESS)
    )
    is_other = (residual > np.maximum(min_residual, _MIN_RESIDUAL_DENSITY)) | is_red_brown
    # The offset keeps a few stray pixels on a negative slide from being all of its chromogen.
    chromogen_count = (is_other | is_brown).sum() + _MIN_CHROMOGEN_AREA_FRACTION * density.shape[1]
    return float(is_other.sum() / chromogen_count) if chromogen_count else math.nan


def _select_darker_half(density: FloatArray) -> FloatArray:
    colored = select_colored_pixels(density)
    total = colored.sum(axis=0)
    return colored[:, total >= np.median(total)] if total.size else colored


def _compute_residual(density: FloatArray, model: StainModel) -> FloatArray:
    """The signed distance from the plane of the two stain vectors, positive towards pink."""
    normal = np.cross(model.dab, model.haematoxylin)
    residual: FloatArray = (normal / np.linalg.norm(normal)).astype(np.float32) @ density
    return residual
