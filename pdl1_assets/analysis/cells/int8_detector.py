"""Run a quantized nucleus detector in ONNX Runtime."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from pdl1_assets.analysis.cells.detector import CENTRE, DetectorConfig, DetectorMaps, unmix_row
from pdl1_assets.analysis.learning.onnx_sessions import ByteArray, load_onnx_model
from pdl1_assets.domain.arrays import FloatArray, IntArray, RgbArray

PACKED_STAINS = [0, 1, 2, 0]
"""The stain in each byte of a pixel. The rounding of haematoxylin is the largest source of error."""


@dataclass(frozen=True)
class Int8Model:
    """What `quantize_detector` derives from a NucleusDetector."""

    input_scales: FloatArray
    input_zero_points: FloatArray
    """A stain's value is `scale * (byte - zero_point)`."""
    graph: ByteArray
    """An ONNX model, from the output of `pack_stains` to the (1, y, x, feature) input of the head."""
    head_weight: FloatArray
    head_bias: FloatArray
    """The last layer stays in float32, so that positions and radii are continuous."""


class Int8Detector:
    def __init__(self, config: DetectorConfig, model: Int8Model) -> None:
        self.config, self._model = config, model
        self._run_graph = load_onnx_model(model.graph)

    def predict_maps(self, rgb: RgbArray, stain_tables: FloatArray) -> DetectorMaps:
        model = self._model
        packed = pack_stains(rgb, stain_tables, model.input_scales, model.input_zero_points)
        features = self._run_graph(packed[None])
        pixels = features.reshape(-1, features.shape[-1])

        def read_pixels(indices: IntArray) -> FloatArray:
            return np.asarray(pixels[indices] @ model.head_weight.T + model.head_bias)

        centre_logits = _apply_linear(pixels, model.head_weight[CENTRE], model.head_bias[CENTRE])
        return DetectorMaps(centre_logits.reshape(features.shape[1:3]), read_pixels)


@njit(nogil=True, cache=True, fastmath=True)
def pack_stains(
    rgb: RgbArray, stain_tables: FloatArray, scales: FloatArray, zero_points: FloatArray
) -> ByteArray:
    """Quantize `build_stain_image`, pad it by one pixel of 0, and pack each 2 x 2 pixels into 16 channels.

    The first convolution is nearly twice as fast on packed pixels. A pixel's bytes are PACKED_STAINS.
    """
    height, width = rgb.shape[:2]
    packed = np.empty((height // 2 + 1, width // 2 + 1, 2), np.uint64)
    # Haematoxylin is rounded a quarter step down and a quarter step up, so the mean of its bytes has 9 bits.
    (gain0, gain1, gain2), (zero0, zero1, zero2) = np.float32(1) / scales, zero_points
    offset0, offset1, offset2, offset3 = np.array(
        [zero0 + 0.25, zero1 + 0.5, zero2 + 0.5, zero0 + 0.75], np.float32
    )
    stains, pixels = np.zeros(3 * (width + 2), np.float32), np.empty(width + 2, np.uint32)
    pairs = pixels.view(np.uint64)
    for row in range(height + 2):
        if 0 < row <= height:
            unmix_row(rgb[row - 1].reshape(-1), stain_tables, stains[3:-3])
        else:
            stains[:] = 0
        for x in range(width + 2):
            pixels[x] = (
                _convert_to_byte(stains[3 * x] * gain0 + offset0)
                | _convert_to_byte(stains[3 * x + 1] * gain1 + offset1) << 8
                | _convert_to_byte(stains[3 * x + 2] * gain2 + offset2) << 16
                | _convert_to_byte(stains[3 * x] * gain0 + offset3) << 24
            )
        for column in range(len(pairs)):
            packed[row // 2, column, row % 2] = pairs[column]
    return packed.view(np.uint8)


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _convert_to_byte(value: np.float32) -> int:
    return int(np.int32(min(max(value, np.float32(0)), np.float32(255))))


@njit(nogil=True, cache=True, fastmath=True)
def _apply_linear(pixels: ByteArray, weights: FloatArray, bias: float) -> FloatArray:
    result = np.empty(len(pixels), np.float32)
    for pixel in range(len(pixels)):
        total = np.float32(bias)
        for feature in range(len(weights)):
            total += np.float32(pixels[pixel, feature]) * weights[feature]
        result[pixel] = total
    return result
