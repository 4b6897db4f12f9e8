"""The network that finds and outlines nuclei in one pass."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate
from torch.nn.utils import fuse_conv_bn_eval

from pdl1_assets.analysis.cells.detector import (
    CENTRE,
    LOG_RADII,
    DetectorConfig,
    DetectorMaps,
    build_stain_image,
    build_stain_tables,
)
from pdl1_assets.analysis.learning.devices import move_to_model_device
from pdl1_assets.domain.arrays import Color, FloatArray, IntArray, RgbArray


def _build_layer(inputs: int, outputs: int, kernel: int = 3, stride: int = 1) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding=(kernel - stride) // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class NucleusDetector(nn.Module):
    """A three-level U-Net from an image at CELL_MPP to maps at MAP_MPP.

    The receptive field extends about 32 pixels in each direction, so a slide can be processed in blocks.
    """

    def __init__(self, config: DetectorConfig) -> None:
        super().__init__()
        self.config = config
        fine, middle, coarse = config.widths
        self.fine = nn.Sequential(_build_layer(3, fine, 4, 2), _build_layer(fine, fine))
        self.middle = nn.Sequential(_build_layer(fine, middle, 2, 2), _build_layer(middle, middle))
        self.coarse = nn.Sequential(
            _build_layer(middle, coarse, 2, 2),
            _build_layer(coarse, coarse),
            _build_layer(coarse, coarse),
            _build_layer(coarse, middle, 1),
        )
        self.middle_up = nn.Sequential(_build_layer(middle, middle), _build_layer(middle, fine, 1))
        self.fine_up = _build_layer(fine, fine)
        self.head = nn.Conv2d(fine, LOG_RADII.stop, 1)
        self.to(memory_format=torch.channels_last)

    def forward(self, image: Tensor) -> Tensor:
        fine = self.fine(image)
        middle = self.middle(fine)
        middle = self.middle_up(interpolate(self.coarse(middle), scale_factor=2).add_(middle))
        fine = interpolate(middle, scale_factor=2).add_(fine)
        maps: Tensor = self.head(self.fine_up(fine))
        return maps

    def predict_maps(self, rgb: RgbArray, stain_tables: FloatArray) -> DetectorMaps:
        with torch.inference_mode():
            return wrap_maps(self(move_to_model_device(self, build_stain_tensor(rgb, stain_tables)))[0])

    def fold_batch_norm(self) -> "NucleusDetector":
        """Merge batch normalisation into the convolutions, which ends training."""
        for layer in list(self.eval().modules()):
            if isinstance(layer, nn.Sequential) and isinstance(layer[1], nn.BatchNorm2d):
                assert isinstance(layer[0], nn.Conv2d)
                layer[0], layer[1] = fuse_conv_bn_eval(layer[0], layer[1]), nn.Identity()
        return self.requires_grad_(False)


def build_stain_tensor(rgb: RgbArray, stain_tables: FloatArray) -> Tensor:
    """Return `build_stain_image` of a (y, x, 3) image as (1, 3, y, x)."""
    return torch.from_numpy(build_stain_image(np.ascontiguousarray(rgb), stain_tables))[None].permute(
        0, 3, 1, 2
    )


def build_input(rgb: RgbArray, glass: Color, counterstain: float, dtype: torch.dtype) -> Tensor:
    return build_stain_tensor(rgb, build_stain_tables(glass, counterstain)).to(dtype)


def wrap_maps(maps: Tensor) -> DetectorMaps:
    """The (channel, y, x) `maps` stay on their device, except for the values that are read."""

    def read_pixels(indices: IntArray) -> FloatArray:
        pixels = maps.permute(1, 2, 0).flatten(0, 1)
        return pixels.index_select(0, torch.as_tensor(indices, device=maps.device)).float().numpy(force=True)

    return DetectorMaps(maps[CENTRE].float().contiguous().numpy(force=True), read_pixels)
