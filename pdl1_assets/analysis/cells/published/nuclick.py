"""Stage 3: NuClick segments the nucleus at one point, given the points of its neighbours."""

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from numpy.random import Generator
from scipy.ndimage import find_objects
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool2d, relu

from pdl1_assets.analysis.cells.published.masks import MASK_PX, get_mask_corner
from pdl1_assets.analysis.learning import patches
from pdl1_assets.analysis.learning.devices import move_to_model_device
from pdl1_assets.analysis.learning.epochs import EpochTrainingTask
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray, RgbArray
from pdl1_assets.domain.cells import NUCLICK_WIDTH, LabelledField
from pdl1_assets.domain.training import Schedule

_BATCH_SIZE = 16
_CLICK_ERROR_PX = 2
_NEIGHBOUR_DROP_PROBABILITY = 0.1


def _build_conv_norm(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, 1, dilation * (kernel // 2), dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


def _build_layer(inputs: int, outputs: int, kernel: int = 3, dilation: int = 1) -> nn.Sequential:
    return _build_conv_norm(inputs, outputs, kernel, dilation).append(nn.ReLU(inplace=True))


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.first, self.second = _build_conv_norm(inputs, outputs), _build_conv_norm(outputs, outputs)

    def forward(self, features: Tensor) -> Tensor:
        features = self.first(features)
        return relu(features + self.second(features))


class _MultiScale(nn.Module):
    """Four parallel convolutions with different receptive fields."""

    def __init__(self, channels: int, kernels: Sequence[int], dilations: Sequence[int]) -> None:
        super().__init__()
        self.scales = nn.ModuleList(
            _build_layer(channels, channels // 4, *scale) for scale in zip(kernels, dilations, strict=True)
        )

    def forward(self, features: Tensor) -> Tensor:
        return torch.cat([scale(features) for scale in self.scales], dim=1)


def _build_residuals(*channels: int) -> nn.Sequential:
    return nn.Sequential(*map(_Residual, channels, channels[1:]))


def _build_multi_scale_stage(
    inputs: int, outputs: int, kernels: Sequence[int], dilations: Sequence[int]
) -> nn.Sequential:
    multi_scale = _MultiScale(outputs, kernels, dilations)
    return nn.Sequential(_Residual(inputs, outputs), multi_scale, _Residual(outputs, outputs))


class NuClick(nn.Module):
    """A six-level U-Net of residual and multi-scale blocks, with `width` channels at the finest level."""

    def __init__(self, width: int = NUCLICK_WIDTH) -> None:
        super().__init__()
        c1, c2, c3, c4, c5, c6 = (width * 2**level for level in range(6))
        self.down = nn.ModuleList(
            [
                nn.Sequential(_build_layer(5, c2, 7), _build_layer(c2, c1, 5), _build_layer(c1, c1)),
                _build_residuals(c1, c2, c2),
                _build_multi_scale_stage(c2, c3, (3, 3, 5, 5), (1, 3, 3, 6)),
                _build_residuals(c3, c4, c4, c4),
                _build_residuals(c4, c5, c5, c5),
            ]
        )
        self.bottom = _build_residuals(c5, c6, c6)
        self.enlarge = nn.ModuleList(
            nn.ConvTranspose2d(inputs, outputs, 2, stride=2)
            for inputs, outputs in ((c6, c5), (c4, c4), (c4, c3), (c3, c2), (c2, c1))
        )
        self.up = nn.ModuleList(
            [
                _build_residuals(c6, c5, c4),
                _build_multi_scale_stage(c5, c4, (3, 3, 5, 5), (1, 3, 2, 3)),
                _build_residuals(c4, c3, c3),
                _build_multi_scale_stage(c3, c2, (3, 3, 5, 7), (1, 3, 2, 6)),
                nn.Sequential(
                    _build_layer(c2, c2), _build_layer(c2, c1), _build_layer(c1, c1), nn.Conv2d(c1, 1, 1)
                ),
            ]
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, guided: Tensor) -> Tensor:
        """From RGB, the point to include and the points to exclude, to each pixel's logit."""
        skips = []
        for level in self.down:
            skips.append(level(guided))
            guided = max_pool2d(skips[-1], 2)
        features: Tensor = self.bottom(guided)
        for enlarge, level in zip(self.enlarge, self.up, strict=True):
            features = level(torch.cat([enlarge(features), skips.pop()], dim=1))
        return features[:, 0]

    def predict_masks(self, rgb: RgbArray, points_px: FloatArray) -> Iterator[tuple[int, BoolArray]]:
        for first in range(0, len(points_px), _BATCH_SIZE):
            indices = range(first, min(first + _BATCH_SIZE, len(points_px)))
            guided = [
                _build_guided_patch(rgb, points_px[index], np.delete(points_px, index, axis=0))
                for index in indices
            ]
            with torch.inference_mode():
                inside = (self(_build_input(self, guided)) > 0).cpu().numpy()
            yield from zip(indices, inside, strict=True)


def _build_guided_patch(rgb: RgbArray, point: FloatArray, neighbours: FloatArray) -> patches.ImageArray:
    top, left = get_mask_corner(point)
    guides = np.zeros((MASK_PX, MASK_PX, 2), np.uint8)
    for channel, points in enumerate((point[None], neighbours)):
        offsets = np.floor(points).astype(int) - [left, top]
        columns, rows = offsets[((offsets >= 0) & (offsets < MASK_PX)).all(axis=1)].T
        guides[rows, columns, channel] = 255
    return np.dstack([patches.crop_patch(rgb, top, left, MASK_PX, fill_value=255), guides])


def _build_input(network: NuClick, guided: Sequence[patches.ImageArray]) -> Tensor:
    """Scale the guide channels to 0 and 20, so that a single pixel is significant beside the image."""
    batch = patches.build_batch(network, guided)
    batch[:, 3:] = 10 * (batch[:, 3:] + 1)
    return batch


def _compute_loss(logits: Tensor, target: Tensor, others: Tensor) -> Tensor:
    """Soft Dice, and a cross-entropy that weighs the nucleus and its neighbours above the background."""
    inside = logits.sigmoid()
    dice = (2 * (inside * target).sum((1, 2)) + 1) / ((inside + target).sum((1, 2)) + 1)
    neighbour_ratio = (others.sum((1, 2), keepdim=True) / target.sum((1, 2), keepdim=True).clip(1)).clip(1, 3)
    weights = 1 + neighbour_ratio**2 * target + neighbour_ratio * others
    return 1 - dice.mean() + binary_cross_entropy_with_logits(logits, target, weights)


def compute_label_centres(labels: IntArray) -> tuple[IntArray, FloatArray]:
    """The labels that are present, and each one's centre of mass as x and y in pixels."""
    boxes = {label: box for label, box in enumerate(find_objects(labels), start=1) if box}
    centres = [
        np.argwhere(labels[box] == label).mean(axis=0) + [span.start + 0.5 for span in box]
        for label, box in boxes.items()
    ]
    return np.array(list(boxes), int), np.reshape(centres, (-1, 2))[:, ::-1]


def create_nuclick_task(
    network: NuClick, fields: Sequence[LabelledField], schedule: Schedule
) -> EpochTrainingTask:
    """Each nucleus of the fields, which are at PUBLISHED_PIPELINE_MPP, is one example."""
    nuclei = [compute_label_centres(field.labels) for field in fields]
    examples = [
        (image_index, index)
        for image_index, (present, _) in enumerate(nuclei)
        for index in range(len(present))
    ]

    def sample_example(rng: Generator, image_index: int, index: int) -> list[patches.ImageArray]:
        field, (present, centres) = fields[image_index], nuclei[image_index]
        clicks = centres + rng.normal(0, _CLICK_ERROR_PX, centres.shape)
        is_neighbour = (rng.random(len(clicks)) > _NEIGHBOUR_DROP_PROBABILITY) & (present != present[index])
        guided = _build_guided_patch(field.rgb, clicks[index], clicks[is_neighbour])
        guided[..., :3] = patches.jitter_colors(rng, guided[..., :3].copy())
        labels = patches.crop_patch(field.labels, *get_mask_corner(clicks[index]), MASK_PX)
        return patches.randomize_orientation(
            rng, guided, labels == present[index], (labels > 0) & (labels != present[index])
        )

    def compute_loss(rng: Generator, indices: IntArray) -> Tensor:
        guided, *masks = zip(
            *(sample_example(rng, *examples[example_index]) for example_index in indices), strict=True
        )
        target, others = move_to_model_device(network, torch.from_numpy(np.array(masks)))
        return _compute_loss(network(_build_input(network, guided)).float(), target, others)

    return EpochTrainingTask(network, len(examples), compute_loss, schedule)
