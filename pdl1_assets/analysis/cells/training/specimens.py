"""Separate real tissue into stain channels, and augment them."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from pdl1_assets.analysis.cells.detector import UNMIXING_MATRIX
from pdl1_assets.analysis.cells.training.textures import SCENE_PX, blur_image, sample_log_uniform
from pdl1_assets.domain.arrays import Color, FloatArray, IntArray, RgbArray
from pdl1_assets.domain.cells import CELL_MPP
from pdl1_assets.domain.tissue import StainModel

HAEMATOXYLIN, EOSIN, DAB = range(3)
IGNORE_LABEL = -1
RELATIVE_COUNTERSTAIN = 1.4
"""StainModel.counterstain as a multiple of a typical nucleus's haematoxylin."""


@dataclass(frozen=True)
class Specimen:
    """Amounts of HAEMATOXYLIN, EOSIN and DAB as (y, x, 3), with labels that may be IGNORE_LABEL.

    A typical nucleus has 1 of haematoxylin, and eosin is on the same scale. DAB is in optical density.
    Real IHC has a `counterstain`. All its channels are optical densities, and EOSIN holds the residual.
    """

    stains: FloatArray
    labels: IntArray
    mpp: float
    counterstain: float | None = None


def compute_optical_density(rgb: RgbArray, glass: Color | FloatArray) -> FloatArray:
    density: FloatArray = np.log10((np.asarray(glass) + 4) / (rgb + np.float32(4))).astype(np.float32)
    return density


def separate_ihc(rgb: RgbArray, labels: IntArray, stain_model: StainModel) -> Specimen:
    """Separate a (y, x, 3) image at CELL_MPP without clipping, so that its colours can be restored."""
    stains = cv2.transform(compute_optical_density(rgb, stain_model.glass), UNMIXING_MATRIX[[0, 2, 1]])
    return Specimen(np.asarray(stains, np.float32), labels, CELL_MPP, stain_model.counterstain)


def separate_h_and_e(rgb: RgbArray, labels: IntArray, mpp: float) -> Specimen:
    """Estimate haematoxylin from the red density of a (y, x, 3) image, and eosin from the excess green."""
    density = compute_optical_density(rgb, np.percentile(rgb, 99.5, axis=(0, 1)))
    red, green = density[..., 0], density[..., 1]
    nuclear = labels > 0
    typical_red, typical_green = np.median(red[nuclear]), np.median(green[nuclear])
    haematoxylin = (0.8 * red / typical_red + 0.2 * green / typical_green).clip(0)
    eosin = (green / typical_green - 0.7 * red / typical_red).clip(0)
    stains = np.dstack([haematoxylin, eosin, np.zeros_like(red)])
    return Specimen(stains, labels.astype(np.int32), mpp)


def crop_scene(rng: Generator, specimen: Specimen) -> Specimen:
    """Return a randomly positioned, rotated, mirrored and scaled square at CELL_MPP, padded with glass."""
    step = CELL_MPP / specimen.mpp / sample_log_uniform(rng, 0.75, 1.9 if specimen.mpp < CELL_MPP else 1.35)
    angle, stretch = rng.uniform(0, 2 * math.pi), sample_log_uniform(rng, 0.87, 1.15)
    rotation = np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])
    linear = rotation * step * [stretch * rng.choice([-1, 1]), 1 / stretch]
    size = np.array(specimen.labels.shape[::-1])
    margin = np.minimum(0.4 * SCENE_PX * step, size / 2)
    # Sampled twice as finely and then averaged, as when a 40x scan is resampled to CELL_MPP.
    origin = rng.uniform(margin, size - margin) - linear @ [SCENE_PX / 2, SCENE_PX / 2]
    fine = cv2.warpAffine(
        specimen.stains,
        np.column_stack([linear / 2, origin - linear @ [0.25, 0.25]]),
        (2 * SCENE_PX, 2 * SCENE_PX),
        flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
    )
    labels = cv2.warpAffine(
        specimen.labels,
        np.column_stack([linear, origin]),
        (SCENE_PX, SCENE_PX),
        flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP,
    )
    stains = np.asarray(cv2.resize(fine, (SCENE_PX, SCENE_PX), interpolation=cv2.INTER_AREA), np.float32)
    return Specimen(stains, np.asarray(labels, np.int32), CELL_MPP, specimen.counterstain)


def vary_counterstain(rng: Generator, scene: Specimen) -> Specimen:
    """Vary how nuclei differ from each other and from their surroundings."""
    nuclear = blur_image((scene.labels != 0).astype(np.float32), 0.7)
    stains = scene.stains.copy()
    haematoxylin = stains[..., HAEMATOXYLIN].clip(0) ** sample_log_uniform(rng, 0.7, 1.4)
    by_nucleus = rng.lognormal(0, rng.uniform(0, 0.3), 256).astype(np.float32)[scene.labels % 256]
    surroundings = sample_log_uniform(rng, 0.4, 1) if rng.random() < 0.4 else 1
    stains[..., HAEMATOXYLIN] = haematoxylin * (nuclear * by_nucleus + (1 - nuclear) * surroundings)
    return replace(scene, stains=stains)


def vary_ihc(rng: Generator, scene: Specimen) -> Specimen:
    """Scale the counterstain and the DAB of a real IHC scene independently."""
    assert scene.counterstain is not None
    counterstain = float(np.clip(scene.counterstain * sample_log_uniform(rng, 0.3, 2.6), 0.09, 1.5))
    gain, dab_gain = counterstain / scene.counterstain, sample_log_uniform(rng, 0.6, 1.5)
    haematoxylin, residual, dab = np.moveaxis(scene.stains, -1, 0)
    # Dense DAB is almost neutral, so part of it separates as haematoxylin. That part scales with the DAB.
    crosstalk = np.minimum(haematoxylin, 0.8 * (dab - 0.3)).clip(0) * (rng.random() < 0.75)
    stains = np.dstack(
        [
            gain * (haematoxylin - crosstalk) + dab_gain * rng.uniform(0.5, 1.3) * crosstalk,
            rng.uniform(0.5, 1.3) * min(gain, 1.5) * residual,
            np.where(dab < 0, gain, dab_gain) * dab,
        ]
    )
    return replace(scene, stains=stains.astype(np.float32), counterstain=counterstain)
