"""The convolutional autoencoder of Cignoni et al. (section 4.3), with strides as in their code."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad, pixel_unshuffle
from torch.nn.utils import fuse_conv_bn_eval, fuse_linear_bn_eval

EMBEDDING_SIZE = 32
HIDDEN_SIZE = 256
BOTTLENECK_SHAPE = (32, 8, 8)


def normalize_tiles(tiles: Tensor, dtype: torch.dtype) -> Tensor:
    """Convert 8-bit (tile, y, x, 3) to (tile, 3, y, x), with white as 0 to keep pale tissue in bfloat16."""
    return (~tiles).permute(0, 3, 1, 2).to(dtype).mul_(1 / 256)


def _build_conv_block(convolution: nn.Conv2d | nn.ConvTranspose2d) -> list[nn.Module]:
    return [convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)]


class Autoencoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        flat = int(np.prod(BOTTLENECK_SHAPE))
        self.encoder = nn.Sequential(
            *_build_conv_block(nn.Conv2d(3, 8, 5, stride=2, padding=2, bias=False)),
            *_build_conv_block(nn.Conv2d(8, 16, 3, stride=2, padding=1, bias=False)),
            *_build_conv_block(nn.Conv2d(16, 32, 3, stride=2, padding=1, bias=False)),
            nn.Flatten(),
            nn.Linear(flat, HIDDEN_SIZE),
            nn.BatchNorm1d(HIDDEN_SIZE),
            nn.ReLU(inplace=True),
            nn.Linear(HIDDEN_SIZE, EMBEDDING_SIZE),
        )
        self.decoder = nn.Sequential(
            nn.Linear(EMBEDDING_SIZE, HIDDEN_SIZE),
            nn.ReLU(inplace=True),
            nn.Linear(HIDDEN_SIZE, flat),
            nn.ReLU(inplace=True),
            nn.Unflatten(1, BOTTLENECK_SHAPE),
            *_build_conv_block(
                nn.ConvTranspose2d(32, 16, 3, stride=2, padding=1, output_padding=1, bias=False)
            ),
            *_build_conv_block(
                nn.ConvTranspose2d(16, 8, 3, stride=2, padding=1, output_padding=1, bias=False)
            ),
            nn.ConvTranspose2d(8, 3, 5, stride=2, padding=2, output_padding=1),
        )

    def forward(self, image: Tensor) -> Tensor:
        """The logits of the reconstruction."""
        logits: Tensor = self.decoder(self.encoder(image))
        return logits

    def forward_packed(self, packed: Tensor) -> Tensor:
        """Equivalent to `forward`, for images whose 2 x 2 pixels are packed into 12 channels.

        CPUs convolve 3 channels slowly. With packing, the outer layers are plain 3 x 3 convolutions.
        """
        first, last = self.encoder[0], self.decoder[-1]
        assert isinstance(first, nn.Conv2d)
        assert isinstance(last, nn.ConvTranspose2d)
        assert last.bias is not None
        inner = self.encoder[1:](conv2d(packed, _pack_kernel(first.weight), padding=1))
        transposed = _pack_kernel(last.weight).transpose(0, 1).flip(2, 3)
        return conv2d(self.decoder[:-1](inner), transposed, last.bias.repeat_interleave(4), padding=1)


def _pack_kernel(weight: Tensor) -> Tensor:
    return pixel_unshuffle(pad(weight, (0, 1, 0, 1)), 2)


class TileEncoder(nn.Module):
    """An autoencoder's first half, with batch normalisation folded in: from 8-bit tiles to embeddings."""

    def __init__(self, trained: Autoencoder | None = None) -> None:
        super().__init__()
        layers: list[Any] = []
        for layer in (trained or Autoencoder()).encoder.eval():
            if isinstance(layer, nn.BatchNorm2d):
                layer = fuse_conv_bn_eval(layers.pop(), layer)
            elif isinstance(layer, nn.BatchNorm1d):
                layer = fuse_linear_bn_eval(layers.pop(), layer)
            layers.append(layer)
        self.body, self.head = nn.Sequential(*layers[:-1]), layers[-1]

    def forward(self, tiles: Tensor) -> Tensor:
        hidden = self.body(normalize_tiles(tiles, next(self.body.parameters()).dtype))
        embeddings: Tensor = self.head(hidden.float())
        return embeddings
