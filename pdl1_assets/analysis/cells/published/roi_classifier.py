"""Stage 1: a timm network classifies each 64 um tile as ROI or not."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import timm
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from pdl1_assets.analysis.blocks import map_blocks
from pdl1_assets.analysis.learning import patches
from pdl1_assets.analysis.learning.devices import move_to_model_device, use_torch_threads
from pdl1_assets.analysis.learning.epochs import EpochTrainingTask
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray, LazyImage, RgbArray
from pdl1_assets.domain.tissue import TILE_UM
from pdl1_assets.domain.training import Backbone, Schedule

_TIMM_NAMES = {"vit-tiny": "vit_tiny_patch16_224", "resnet18": "resnet18", "densenet121": "densenet121"}
_BATCH_SIZE = 32


class RoiClassifier(nn.Module):
    """From tiles of `input_px` a side to the logit of being ROI."""

    def __init__(self, backbone: Backbone, input_px: int, pretrained: bool | Path = False) -> None:
        """`pretrained` fetches timm's ImageNet weights, or names a file that holds them."""
        super().__init__()
        self.input_px = input_px
        self.body = timm.create_model(
            _TIMM_NAMES[backbone],
            pretrained=bool(pretrained),
            pretrained_cfg_overlay={"file": str(pretrained)} if isinstance(pretrained, Path) else None,
            num_classes=1,
            img_size=input_px if backbone == "vit-tiny" else None,
        )
        pretrained_config = vars(self.body)["pretrained_cfg"]
        self.mean, self.deviation = (
            torch.tensor(pretrained_config[key])[:, None, None] for key in ("mean", "std")
        )

    @property
    def mpp(self) -> float:
        return TILE_UM / self.input_px

    def forward(self, tiles: Tensor) -> Tensor:
        logits: Tensor = self.body(((tiles + 1) / 2 - self.mean.to(tiles)) / self.deviation.to(tiles))
        return logits[:, 0].float()

    def predict_probabilities(self, tiles: Sequence[RgbArray]) -> FloatArray:
        with torch.inference_mode():
            return self.forward(patches.build_batch(self, tiles)).sigmoid().numpy(force=True)


def read_tile(image: LazyImage, row: int, column: int, side: int) -> RgbArray:
    """Return a (side, side, 3) tile, with mirror padding outside `image`."""
    top, left = min(row * side, image.shape[0] - 1), min(column * side, image.shape[1] - 1)
    tile = image[top : top + side, left : left + side]
    return np.pad(tile, [(0, side - tile.shape[0]), (0, side - tile.shape[1]), (0, 0)], "symmetric")


def split_into_batches(items: IntArray) -> list[IntArray]:
    return [items[first : first + _BATCH_SIZE] for first in range(0, len(items), _BATCH_SIZE)]


def predict_roi(image: LazyImage, tissue: BoolArray, classifier: RoiClassifier) -> FloatArray:
    """Return each tile's ROI probability, and 1 outside `tissue`. `image` is at `classifier.mpp`."""

    def classify_batch(positions: IntArray) -> FloatArray:
        return classifier.predict_probabilities(
            [read_tile(image, row, column, classifier.input_px) for row, column in positions.tolist()]
        )

    probabilities = np.ones(tissue.shape, np.float32)
    with use_torch_threads(1):
        probabilities[tissue] = np.concatenate(
            [[], *map_blocks(classify_batch, split_into_batches(np.argwhere(tissue)))]
        )
    return probabilities


def create_roi_task(
    classifier: RoiClassifier, tiles: RgbArray, is_roi: BoolArray, examples: IntArray, schedule: Schedule
) -> EpochTrainingTask:
    """Train on the `tiles` at the indices in `examples`, with equal weight for both classes."""
    roi_fraction = is_roi[examples].mean()

    def compute_loss(rng: Generator, indices: IntArray) -> Tensor:
        augmented = [
            patches.randomize_orientation(rng, patches.jitter_colors(rng, tiles[index]))[0]
            for index in examples[indices]
        ]
        targets = move_to_model_device(classifier, torch.from_numpy(is_roi[examples[indices]]))
        weights = 0.5 * (targets / roi_fraction + (1 - targets) / (1 - roi_fraction))
        return binary_cross_entropy_with_logits(
            classifier(patches.build_batch(classifier, augmented)), targets, weights
        )

    return EpochTrainingTask(classifier, len(examples), compute_loss, schedule)
