"""Fine-tune a detector on a lab's nucleus centres, with its own predictions as the outlines."""

import copy
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from pdl1_assets.analysis.cells.detector import LOG_RADII
from pdl1_assets.analysis.cells.network import NucleusDetector, build_input
from pdl1_assets.analysis.cells.nuclei import find_nuclei
from pdl1_assets.analysis.cells.training.self_labels import MIN_OUTLINE_CONFIDENCE, label_points
from pdl1_assets.analysis.cells.training.specimens import IGNORE_LABEL
from pdl1_assets.analysis.cells.training.targets import build_target_maps, compute_detector_loss
from pdl1_assets.analysis.learning import patches
from pdl1_assets.analysis.learning.devices import move_to_model_device
from pdl1_assets.analysis.learning.epochs import EpochTrainingTask
from pdl1_assets.analysis.tissue.mask import find_tissue
from pdl1_assets.analysis.tissue.stain_model import fit_stain_model
from pdl1_assets.domain.arrays import Color, IntArray, RgbArray
from pdl1_assets.domain.cells import CELL_MPP
from pdl1_assets.domain.tissue import OVERVIEW_MPP, TILE_STORE_MPP, SlidePixels, TissueConfig
from pdl1_assets.domain.training import PointField, Schedule

_PATCH_PX = 96


def estimate_glass(rgb: RgbArray) -> Color:
    """Return the glass colour of a (y, x, 3) image at CELL_MPP, estimated as in scoring."""
    tiles, overview = (
        np.asarray(cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA), np.uint8)
        for zoom in (CELL_MPP / TILE_STORE_MPP, CELL_MPP / OVERVIEW_MPP)
    )
    return find_tissue(SlidePixels(tiles, overview), TissueConfig()).glass


def create_fine_tuning_task(
    nucleus_detector: NucleusDetector, fields: Sequence[PointField], schedule: Schedule
) -> EpochTrainingTask:
    """The fields are at CELL_MPP. The detector is changed in place."""
    glasses = [estimate_glass(field.rgb) for field in fields]
    stains = [fit_stain_model([field.rgb], glass) for field, glass in zip(fields, glasses, strict=True)]
    labels = [
        label_points(
            field.points_px,
            find_nuclei(field.rgb, glass, nucleus_detector, MIN_OUTLINE_CONFIDENCE),
            field.rgb.shape,
        )
        for field, glass in zip(fields, glasses, strict=True)
    ]
    original = copy.deepcopy(nucleus_detector).requires_grad_(False)
    owners = patches.get_patch_image_indices(labels, _PATCH_PX)

    def build_example(rng: Generator, owner: int) -> tuple[Tensor, Tensor]:
        corner, glass = patches.sample_corner(rng, labels[owner].shape, _PATCH_PX), glasses[owner]
        rgb, own = patches.randomize_orientation(
            rng,
            patches.jitter_colors(
                rng, patches.crop_patch(fields[owner].rgb, *corner, _PATCH_PX, fill_value=glass)
            ),
            patches.crop_patch(labels[owner], *corner, _PATCH_PX, fill_value=IGNORE_LABEL),
        )
        image = build_input(rgb, glass, stains[owner].counterstain, torch.float32)
        return image, torch.from_numpy(build_target_maps(own))

    def compute_mean_loss(rng: Generator, indices: IntArray) -> Tensor:
        images, targets = zip(*(build_example(rng, owner) for owner in owners[indices]), strict=True)
        batch = move_to_model_device(nucleus_detector, torch.cat(images))
        output = nucleus_detector(batch).permute(0, 2, 3, 1).float()
        target_maps = torch.stack(targets).to(output)
        # Points carry no sizes, and TPS* selects cells by size, so the radii must not drift.
        target_maps[..., LOG_RADII] = original(batch)[:, LOG_RADII].permute(0, 2, 3, 1)
        return compute_detector_loss(output, target_maps)

    return EpochTrainingTask(nucleus_detector.requires_grad_(True), len(owners), compute_mean_loss, schedule)
