"""Synthetic images that span the range of the detector's inputs, for choosing its int8 scales."""

import numpy as np
import torch
from torch import Tensor

from pdl1_assets.analysis.cells.network import build_input
from pdl1_assets.analysis.cells.training.procedural import generate_scene
from pdl1_assets.analysis.cells.training.restaining import add_cell_dab, add_dense_dab, add_other_dab
from pdl1_assets.analysis.cells.training.scanning import render_scan
from pdl1_assets.analysis.cells.training.specimens import DAB

_IMAGE_COUNT, _SIDE_PX = 48, 96


def generate_calibration_images() -> Tensor:
    """Return the same (image, 3, y, x) network inputs in every call."""
    rng, images = np.random.default_rng(0), []
    for index in range(_IMAGE_COUNT):
        scene = add_other_dab(rng, generate_scene(rng), nuclear_probability=0.15)
        if index % 4:
            scene = (add_cell_dab if index % 4 < 3 else add_dense_dab)(rng, scene, scene.stains[..., DAB])
        rgb, stain_model = render_scan(rng, scene.stains[:_SIDE_PX, :_SIDE_PX], with_eosin=index % 12 == 0)
        images.append(build_input(rgb, stain_model.glass, stain_model.counterstain, torch.float32))
    return torch.cat(images)
