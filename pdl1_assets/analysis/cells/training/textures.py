"""Random numbers and textures for training images."""

import math

import cv2
import numpy as np
from numpy.random import Generator

from pdl1_assets.domain.arrays import FloatArray

SCENE_PX = 160


def sample_log_uniform(rng: Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def blur_image(image: FloatArray, sigma_px: float) -> FloatArray:
    return np.asarray(cv2.GaussianBlur(image, (0, 0), sigma_px), np.float32)


def generate_smooth_noise(
    rng: Generator, grain_px: float, shape: tuple[int, ...] = (SCENE_PX, SCENE_PX)
) -> FloatArray:
    """Smooth (y, x) noise of `shape`, with mean 0 and a standard deviation near 1."""
    coarse = rng.standard_normal([int(side / grain_px) + 2 for side in shape], np.float32)
    return np.asarray(cv2.resize(coarse, shape[::-1], interpolation=cv2.INTER_CUBIC), np.float32)


def warp_image(rng: Generator, image: FloatArray, shift_px: float, grain_px: float) -> FloatArray:
    y, x = (np.arange(image.shape[axis], dtype=np.float32) for axis in (0, 1))
    columns = x + shift_px * generate_smooth_noise(rng, grain_px, image.shape)
    rows = y[:, None] + shift_px * generate_smooth_noise(rng, grain_px, image.shape)
    return np.asarray(cv2.remap(image, columns, rows, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT))


def generate_fibres(rng: Generator) -> FloatArray:
    """Wavy streaks like collagen's, with mean 0."""
    length, width, angle = rng.uniform(6, 30), rng.uniform(1.3, 4), rng.uniform(0, math.pi)
    cos, sin = math.cos(angle), math.sin(angle)
    to_noise = np.array([[cos / length, sin / length, 32], [-sin / width, cos / width, 32]])
    streaks = cv2.warpAffine(
        rng.standard_normal((64, 64), np.float32),
        to_noise,
        (SCENE_PX, SCENE_PX),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
        borderMode=cv2.BORDER_WRAP,
    )
    return warp_image(rng, 1.4 * np.asarray(streaks, np.float32), rng.uniform(0.5, 4), rng.uniform(12, 40))


def apply_soft_step(values: FloatArray) -> FloatArray:
    """An anti-aliased step from 0 to 1 where values cross zero."""
    return (values + 0.5).clip(0, 1)
