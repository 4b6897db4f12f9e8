"""Render amounts of stain as the image that a random lab and scanner would produce."""

import cv2
import numpy as np
from numpy.random import Generator

from pdl1_assets.analysis.cells.detector import STAIN_VECTORS
from pdl1_assets.analysis.cells.training.specimens import DAB, RELATIVE_COUNTERSTAIN
from pdl1_assets.analysis.cells.training.textures import blur_image, sample_log_uniform
from pdl1_assets.domain.arrays import FloatArray, RgbArray
from pdl1_assets.domain.tissue import StainModel

# Optical density in red, green and blue, at the ends of the range that labs and scanners cover.
_CYAN_BLUE, _VIOLET, _PURPLE = np.array([[1.15, 0.7, 0.25], [0.95, 1.0, 0.4], [0.85, 1.25, 0.55]])
_BROWNS = np.array([[0.25, 0.55, 1.0], [0.35, 0.8, 0.95], [0.6, 0.8, 0.95], [0.27, 0.57, 0.78]])
_PINK, _ORANGE = np.array([[0.1, 1.0, 0.35], [0.15, 0.8, 0.7]])
_GREY = np.ones(3)
_COUNTERSTAIN_LOG_ERROR = 0.27


def _sample_stain_vectors(
    rng: Generator, with_eosin: bool, counterstain: float | None
) -> tuple[FloatArray, float]:
    """Return [stain, channel] optical densities, and the counterstain that they result in."""
    dab = rng.dirichlet([0.6, 0.8, 0.6, 0.6]) @ _BROWNS
    hue = _CYAN_BLUE + rng.uniform(0, 1.15) * (_VIOLET - _CYAN_BLUE)
    hue += rng.uniform(0, 0.45) * (_GREY - hue)
    if counterstain is not None:
        vectors = STAIN_VECTORS[[0, 2, 1]]
        vectors[0] += rng.uniform(-0.2, 0.6) * (hue / np.linalg.norm(hue) - vectors[0])
        vectors[DAB] += rng.uniform(0, 0.5) * (dab / np.linalg.norm(dab) - vectors[DAB])
        return vectors, counterstain
    if with_eosin:
        haematoxylin = sample_log_uniform(rng, 0.25, 0.9) * (_VIOLET + rng.random() * (_PURPLE - _VIOLET))
        eosin = sample_log_uniform(rng, 0.15, 0.9) * (_PINK + rng.random() ** 2 * (_ORANGE - _PINK))
    else:
        haematoxylin = sample_log_uniform(rng, 0.05, 0.8) * hue
        eosin = rng.random() ** 2 * 0.4 * (haematoxylin + rng.random() * (haematoxylin.mean() - haematoxylin))
    nuclear_density = float(np.linalg.norm(haematoxylin + 0.3 * eosin))
    return np.array([haematoxylin, eosin, dab]), RELATIVE_COUNTERSTAIN * nuclear_density


def render_scan(
    rng: Generator, stains: FloatArray, with_eosin: bool = False, counterstain: float | None = None
) -> tuple[RgbArray, StainModel]:
    """Render a Specimen's (y, x, 3) `stains`. The returned glass and counterstain have estimation errors."""
    glass = rng.uniform(205, 255) - rng.uniform(0, 18, 3) * rng.random()
    is_real = counterstain is not None
    vectors, counterstain = _sample_stain_vectors(rng, with_eosin, counterstain)
    vectors = vectors * rng.lognormal(0, 0.04, (3, 3))
    # DAB scatters light, so it turns from brown to neutral as it gets denser.
    dab = stains[..., DAB].clip(0)
    scattering = max(0, rng.uniform(-0.2, 0.15 if is_real else 0.6)) * np.array([1, 0.55, 0])
    amounts = cv2.merge([stains, dab * dab / (1 + dab)])
    density = cv2.transform(amounts, -np.log(10) * np.vstack([vectors, scattering]).T)
    flare = rng.uniform(-0.02, 0.03) if is_real else max(rng.uniform(-0.05, 0.1), -0.01)
    saturation = rng.uniform(0.65, 1.25) if rng.random() < 0.3 else 1
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    lamp = np.column_stack([(glass * (1 - flare))[:, None] * mixing, glass * flare])
    light: FloatArray = np.asarray(cv2.transform(cv2.exp(density), lamp), np.float32)
    focus = rng.random()
    if focus < (0.25 if is_real else 0.5):
        light = blur_image(light, sample_log_uniform(rng, 0.4, 1.3))
    elif focus > 0.75:
        light += rng.uniform(0.2, 1.2) * (light - blur_image(light, 1))
    light += sample_log_uniform(rng, 0.3, 3.5) * rng.standard_normal((*light.shape[:2], 1), np.float32)
    rgb = light.clip(0, 255).round().astype(np.uint8)
    if rng.random() < 0.5:
        _, jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(35, 96))])
        rgb = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB), np.uint8)
    red, green, blue = glass * (1 + rng.normal(0, 0.015) + rng.normal(0, 0.005, 3))
    estimate = counterstain * rng.lognormal(0, _COUNTERSTAIN_LOG_ERROR)
    return rgb, StainModel((red, green, blue), counterstain=estimate)
