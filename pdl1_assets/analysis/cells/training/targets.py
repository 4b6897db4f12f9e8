"""Target maps and the loss function of the detector."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from pdl1_assets.analysis.cells.detector import CENTRE, INSIDE, LOG_RADII, MAP_MPP, MAP_STRIDE, STEP, UNIT_UM
from pdl1_assets.analysis.cells.outlines import trace_labels
from pdl1_assets.analysis.cells.training.specimens import IGNORE_LABEL
from pdl1_assets.domain.arrays import FloatArray, IntArray
from pdl1_assets.domain.cells import CELL_MPP, OUTLINE_RAYS

# Two channels follow the network's outputs: each pixel's weight in the detection and the outline loss.
_DETECTION_WEIGHT, _OUTLINE_WEIGHT = LOG_RADII.stop, LOG_RADII.stop + 1
_MIN_AREA_UM2 = 3
# At 4, the outlines collapse to circles of similar size, which minimises the difference within a pair.
_CONSISTENCY_WEIGHT = 1.5


def build_target_maps(labels: IntArray) -> FloatArray:
    """Targets as (y, x, channel) at MAP_MPP, for labels at CELL_MPP."""
    height, width = (side // MAP_STRIDE for side in labels.shape)
    blocks = np.stack([labels[y::MAP_STRIDE, x::MAP_STRIDE] for y, x in np.ndindex(MAP_STRIDE, MAP_STRIDE)])
    maps = np.zeros((height, width, _OUTLINE_WEIGHT + 1), np.float32)
    maps[..., INSIDE] = (blocks > 0).mean(axis=0)
    maps[..., _DETECTION_WEIGHT] = blocks.min(axis=0) != IGNORE_LABEL

    known_labels = labels.clip(0)
    nuclei = trace_labels(known_labels, CELL_MPP)
    owner = blocks.max(axis=0)
    rows, columns = np.nonzero(owner > 0)
    index = np.searchsorted(np.unique(known_labels[known_labels > 0]), owner[rows, columns])
    step = nuclei.centres_um[index] - (np.column_stack([columns, rows]) + 0.5) * MAP_MPP
    ray = np.round(np.arctan2(-step[:, 1], -step[:, 0]) / (2 * np.pi) * OUTLINE_RAYS).astype(int)
    # The peak follows the nucleus's shape but is narrower in a large one, so that it has one maximum.
    spread = 0.5 + 0.3 * nuclei.radii_um[index, ray % OUTLINE_RAYS].clip(0, 5)
    area = nuclei.area_um2[index]
    centre = np.exp(-0.5 * (np.square(step).sum(axis=1) / np.square(spread))) * (area > _MIN_AREA_UM2)
    maps[rows, columns, CENTRE] = centre
    maps[rows, columns, STEP] = step / UNIT_UM
    maps[rows, columns, LOG_RADII] = np.log(nuclei.radii_um.clip(0.5) / UNIT_UM)[index]
    maps[rows, columns, _OUTLINE_WEIGHT] = centre
    return maps


def build_consistency_targets(output: Tensor, targets: Tensor) -> Tensor:
    """Return (scene, y, x, channel) targets that equal `output`, for the other image of each stain pair.

    Painted DAB leaks the labels. A network that is trained on them detects more and larger nuclei in
    stained tissue, and DAB would then determine which cells TPS* counts.
    """
    consistency_targets = torch.cat([output.detach(), targets[..., _DETECTION_WEIGHT:]], dim=-1)
    consistency_targets[..., [CENTRE, INSIDE]] = consistency_targets[..., [CENTRE, INSIDE]].sigmoid()
    consistency_targets[..., _DETECTION_WEIGHT:] *= _CONSISTENCY_WEIGHT
    return consistency_targets


def compute_detector_loss(output: Tensor, targets: Tensor) -> Tensor:
    """`output` and `targets` are (scene, y, x, channel)."""
    detection_weight, outline_weight = targets[..., _DETECTION_WEIGHT], targets[..., _OUTLINE_WEIGHT]
    centre, inside = (
        binary_cross_entropy_with_logits(output[..., channel], targets[..., channel], detection_weight)
        for channel in (CENTRE, INSIDE)
    )
    shape = slice(STEP.start, LOG_RADII.stop)
    error = (output[..., shape] - targets[..., shape]).abs()
    per_channel = output.new_tensor([0.25, 0.25] + [1 / OUTLINE_RAYS] * OUTLINE_RAYS)
    return 4 * centre + 0.5 * inside + 5 * ((error @ per_channel) * outline_weight).mean()
