"""Stage 2: C-FCRN regresses a density map, whose peaks are the cells' centres."""

from collections.abc import Sequence

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, interpolate, max_pool2d

from pdl1_assets.analysis.blocks import list_windows
from pdl1_assets.analysis.learning import patches
from pdl1_assets.analysis.learning.devices import move_to_model_device
from pdl1_assets.analysis.learning.epochs import EpochTrainingTask
from pdl1_assets.domain.arrays import FloatArray, IntArray, RgbArray
from pdl1_assets.domain.training import PointField, Schedule

STRIDE = 8
_WINDOW_PX, _HALO_PX = 576, 32
_SIGMA_PX = 3
_CELL_MASS = 100
_MIN_PEAK = 0.4
_PEAK_NEIGHBOURHOOD = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (13, 13))
_SCALE_WEIGHTS = (1 / 64, 1 / 16, 1 / 4, 1)


def _build_layer(inputs: int, outputs: int) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, 3, padding=1)
    nn.init.kaiming_normal_(convolution.weight)
    return nn.Sequential(convolution, nn.ReLU(inplace=True))


def _build_density_head(inputs: int) -> nn.Conv2d:
    convolution = nn.Conv2d(inputs, 1, 1)
    nn.init.zeros_(convolution.weight)
    return convolution


class Cfcrn(nn.Module):
    """The concatenated fully convolutional regression network, with an auxiliary one at each coarse scale."""

    def __init__(self) -> None:
        super().__init__()
        self.down = nn.ModuleList([_build_layer(3, 32), _build_layer(32, 64), _build_layer(64, 128)])
        self.bottom = _build_layer(128, 512)
        self.up = nn.ModuleList(
            [_build_layer(512 + 128, 128), _build_layer(128 + 64, 64), _build_layer(64 + 32, 32)]
        )
        self.head = _build_density_head(32)
        self.auxiliary = nn.ModuleList(
            nn.Sequential(_build_layer(channels, 32), _build_density_head(32)) for channels in (512, 128, 64)
        )
        self.to(memory_format=torch.channels_last)

    def forward(self, image: Tensor) -> list[Tensor]:
        """Density maps from the coarsest scale to the finest. Outside training, only the finest."""
        skips, maps = [], []
        for layer in self.down:
            skips.append(layer(image))
            image = max_pool2d(skips[-1], 2)
        features = self.bottom(image)
        for layer, auxiliary in zip(self.up, self.auxiliary, strict=True):
            if self.training:
                maps.append(auxiliary(features))
            features = layer(torch.cat([interpolate(features, scale_factor=2), skips.pop()], dim=1))
        return [*maps, self.head(features)]


def build_density_map(points_px: FloatArray, shape: Sequence[int]) -> FloatArray:
    marks = np.zeros(shape[:2], np.float32)
    columns, rows = np.floor(points_px).astype(int).clip(0, [shape[1] - 1, shape[0] - 1]).T
    marks[rows, columns] = _CELL_MASS
    return np.asarray(cv2.GaussianBlur(marks, (0, 0), _SIGMA_PX, borderType=cv2.BORDER_CONSTANT), np.float32)


def find_density_peaks(density: FloatArray) -> FloatArray:
    """Return the (n, 2) peaks as x and y in pixels. A plateau is one peak."""
    is_peak = (density >= cv2.dilate(density, _PEAK_NEIGHBOURHOOD)) & (density > _MIN_PEAK)
    centres = cv2.connectedComponentsWithStats(is_peak.view(np.uint8))[3]
    return np.asarray(centres[1:] + 0.5, np.float32)


def detect_centres(rgb: RgbArray, network: Cfcrn) -> FloatArray:
    """Return the cells' (n, 2) centres in pixels, for `rgb` at PUBLISHED_PIPELINE_MPP."""
    density = np.empty(rgb.shape[:2], np.float32)
    for rows, columns in list_windows(rgb.shape, _WINDOW_PX):
        top, left = max(rows.start - _HALO_PX, 0), max(columns.start - _HALO_PX, 0)
        view = rgb[top : rows.stop + _HALO_PX, left : columns.stop + _HALO_PX]
        padded = np.pad(view, [(0, -len(view) % STRIDE), (0, -view.shape[1] % STRIDE), (0, 0)], "edge")
        with torch.inference_mode():
            predicted = network(patches.build_batch(network, [padded]))[-1][0, 0].float().cpu().numpy()
        density[rows, columns] = predicted[
            rows.start - top : rows.stop - top, columns.start - left : columns.stop - left
        ]
    # Smoothing breaks the ties that bfloat16 rounding leaves at a peak.
    return find_density_peaks(np.asarray(cv2.GaussianBlur(density, (0, 0), 1), np.float32))


def compute_deep_supervision_loss(maps: Sequence[Tensor], density: Tensor) -> Tensor:
    """The target of each pixel in `maps` is the sum of the pixels of `density` that it covers."""
    total = density.new_zeros(())
    for predicted, weight in zip(maps, _SCALE_WEIGHTS, strict=True):
        summed = avg_pool2d(density, density.shape[-1] // predicted.shape[-1], divisor_override=1)
        total = total + weight * (predicted.float() - summed).square().sum()
    return total / density.numel()


def create_cfcrn_task(
    network: Cfcrn, fields: Sequence[PointField], patch_px: int, schedule: Schedule
) -> EpochTrainingTask:
    """The fields are at PUBLISHED_PIPELINE_MPP, and patch_px is a multiple of STRIDE."""
    densities = [build_density_map(field.points_px, field.rgb.shape) for field in fields]
    image_indices = patches.get_patch_image_indices(densities, patch_px)

    def sample_example(rng: Generator, image_index: int) -> list[patches.ImageArray]:
        corner = patches.sample_corner(rng, densities[image_index].shape, patch_px)
        rgb = patches.jitter_colors(
            rng, patches.crop_patch(fields[image_index].rgb, *corner, patch_px, fill_value=255)
        )
        return patches.randomize_orientation(
            rng, rgb, patches.crop_patch(densities[image_index], *corner, patch_px)
        )

    def compute_loss(rng: Generator, indices: IntArray) -> Tensor:
        images, targets = zip(
            *(sample_example(rng, image_index) for image_index in image_indices[indices]), strict=True
        )
        density = move_to_model_device(network, torch.from_numpy(np.stack(targets)[:, None]))
        return compute_deep_supervision_loss(network(patches.build_batch(network, images)), density)

    return EpochTrainingTask(network, len(image_indices), compute_loss, schedule)
