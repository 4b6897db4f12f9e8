"""Derive an int8 ONNX model from a TileEncoder."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad

from pdl1_assets.analysis.learning.devices import use_torch_threads
from pdl1_assets.analysis.learning.int8_layers import (
    GraphBuilder,
    IntegerLayer,
    choose_scales,
    quantize_layer,
)
from pdl1_assets.analysis.learning.onnx_sessions import INPUT_NAME
from pdl1_assets.analysis.weak_labels.autoencoder import TileEncoder, normalize_tiles
from pdl1_assets.analysis.weak_labels.int8_encoder import PATCH_COLUMNS, PATCH_ROWS, Int8EncoderModel
from pdl1_assets.analysis.weak_labels.tiles import MaskedTiles, iterate_shuffled_batches, sample_chunks
from pdl1_assets.domain.arrays import RgbArray

_TILE_COUNT = 1024
_DARKENED_STEP = 8


@use_torch_threads(1)
@torch.no_grad()
def quantize_encoder(
    encoder: TileEncoder, training_slides: Sequence[MaskedTiles], seed: int
) -> Int8EncoderModel:
    """`encoder` is on the CPU in float32."""
    values = normalize_tiles(
        torch.from_numpy(_sample_calibration_tiles(training_slides, seed)), torch.float32
    )
    scales = normalize_tiles(torch.full((1, 1, 1, 3), 254, dtype=torch.uint8), torch.float32).flatten()
    builder, name = GraphBuilder(), INPUT_NAME
    for module in encoder.body:
        if isinstance(module, nn.Conv2d):
            layer = quantize_layer(module.weight, module.get_parameter("bias"), values, scales)
            scales = choose_scales(values := module(values).relu_())
            if name == INPUT_NAME:
                name = builder.add_convolution(name, _pack_first_layer(layer), scales.repeat(2))
                name = builder.add_node("Reshape", name, np.array([0, 0, -1, len(scales)]))
            else:
                name = builder.add_convolution(name, layer, scales, module.stride[0], int(module.padding[0]))
        elif isinstance(module, nn.Linear):
            weight = module.weight.unflatten(1, values.shape[1:])
            layer = quantize_layer(weight, module.bias, values, scales)
            scales = choose_scales(values := conv2d(values, weight, module.bias).relu_())
            # The tiles become the pixels of one image, which a 1 x 1 convolution multiplies in one call.
            name = builder.add_node("Reshape", name, np.array([1, 1, -1, module.in_features]))
            layer = IntegerLayer(_flatten_kernel(layer.weight), layer.bias, layer.units)
            name = builder.add_convolution(name, layer, scales)
        elif not isinstance(module, nn.ReLU | nn.Flatten):
            raise NotImplementedError(f"There is no int8 form of {module}.")
    head = encoder.head
    return Int8EncoderModel(
        builder.serialize(name), (head.weight * scales).numpy(), head.bias.numpy(force=True)
    )


def _sample_calibration_tiles(slides: Sequence[MaskedTiles], seed: int) -> RgbArray:
    rng = np.random.default_rng(seed)
    tiles = next(iterate_shuffled_batches(sample_chunks(slides, _TILE_COUNT, rng), _TILE_COUNT, rng))
    # Twice the optical density leaves headroom for slides that are darker than the training slides.
    darkened = np.square(tiles[::_DARKENED_STEP], dtype=np.uint16) // 255
    return np.concatenate([tiles, darkened.astype(np.uint8)])


def _flatten_kernel(weight: Tensor) -> Tensor:
    """Return the 1 x 1 kernel for patches in (y, x, channel) order."""
    return weight.permute(0, 2, 3, 1).flatten(1)[..., None, None]


def _pack_first_layer(layer: IntegerLayer) -> IntegerLayer:
    """Compute two adjacent outputs, whose inputs are 2 columns apart, from one patch."""
    kernels = [pad(layer.weight, (left, PATCH_COLUMNS - PATCH_ROWS - left)) for left in (0, 2)]
    return IntegerLayer(_flatten_kernel(torch.cat(kernels)), layer.bias.repeat(2), layer.units.repeat(2))
