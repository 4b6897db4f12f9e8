"""Crop, augment and batch training patches."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor, nn

from pdl1_assets.analysis.learning.devices import move_to_model_device
from pdl1_assets.domain.arrays import IntArray, RgbArray

ImageArray = NDArray[Any]


def crop_patch(image: ImageArray, top: int, left: int, side: int, fill_value: Any = 0) -> ImageArray:
    """Return a square of `side` pixels, with `fill_value` outside `image`."""
    patch = np.full((side, side, *image.shape[2:]), fill_value, image.dtype)
    overlap = image[max(top, 0) : max(top + side, 0), max(left, 0) : max(left + side, 0)]
    patch[max(-top, 0) :, max(-left, 0) :][: overlap.shape[0], : overlap.shape[1]] = overlap
    return patch


def get_patch_image_indices(images: Sequence[ImageArray], side: int) -> IntArray:
    """Return one epoch's examples: each image's index, repeated once per patch needed to cover it."""
    counts = [math.ceil(image.shape[0] / side) * math.ceil(image.shape[1] / side) for image in images]
    return np.repeat(np.arange(len(images)), counts)


def sample_corner(rng: Generator, shape: Sequence[int], side: int) -> tuple[int, int]:
    return int(rng.integers(max(shape[0] - side, 0) + 1)), int(rng.integers(max(shape[1] - side, 0) + 1))


def randomize_orientation(rng: Generator, *images: ImageArray) -> list[ImageArray]:
    """Apply the same random rotation and flip to all `images`."""
    turns, direction = int(rng.integers(4)), int(rng.choice([-1, 1]))
    return [np.ascontiguousarray(np.rot90(image, turns)[::direction]) for image in images]


def jitter_colors(rng: Generator, rgb: RgbArray) -> RgbArray:
    """Randomly vary the stain strength, hue and illumination of a [y, x, 3] image."""
    gamma = rng.lognormal(0, 0.25) * rng.lognormal(0, 0.1, 3)
    table = 255 * rng.uniform(0.92, 1.04, 3) * (np.arange(256)[:, None, None] / 255) ** gamma
    return np.asarray(cv2.LUT(rgb, table.clip(0, 255).round().astype(np.uint8)), np.uint8)


def build_batch(network: nn.Module, images: Sequence[ImageArray]) -> Tensor:
    """Convert (y, x, channel) `images` from 0 to 255 into (n, channel, y, x) from -1 to 1."""
    return move_to_model_device(network, torch.from_numpy(np.stack(images))).permute(0, 3, 1, 2) / 127.5 - 1
