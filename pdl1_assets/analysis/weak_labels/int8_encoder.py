"""Run a quantized tile encoder in ONNX Runtime."""

from dataclasses import dataclass

import numpy as np
from numba import njit

from pdl1_assets.analysis.learning.onnx_sessions import ByteArray, load_onnx_model
from pdl1_assets.analysis.tissue.grid import TILE_PX
from pdl1_assets.domain.arrays import FloatArray, RgbArray

PATCH_ROWS, PATCH_COLUMNS = 5, 8
"""A patch holds the inputs of two adjacent outputs of the first convolution, and one spare column."""
_MARGIN_PX = 2
_PATCH_WORDS = PATCH_COLUMNS * 3 // 8
_PATCHES_PER_ROW, _ROW_WORDS = TILE_PX // 4, (TILE_PX + PATCH_COLUMNS) * 3 // 8
_BATCH_SIZE = 16


@dataclass(frozen=True)
class Int8EncoderModel:
    """What `quantize_encoder` derives from a TileEncoder."""

    graph: ByteArray
    """An ONNX model, from the output of `_extract_patches` to the input of the head."""
    head_weight: FloatArray
    head_bias: FloatArray


class Int8Encoder:
    def __init__(self, model: Int8EncoderModel) -> None:
        self._model, self._run_graph = model, load_onnx_model(model.graph)

    def __call__(self, tiles: RgbArray) -> FloatArray:
        """Return the embeddings of (tile, y, x, 3) `tiles`."""
        batches = np.split(np.ascontiguousarray(tiles), range(_BATCH_SIZE, len(tiles), _BATCH_SIZE))
        hidden = np.concatenate([self._run_graph(_extract_patches(batch))[0, 0] for batch in batches])
        # Unlike a matrix product, this starts no BLAS threads, and its rounding is the same for any batch.
        product = np.einsum("th,eh->te", hidden.astype(np.float32), self._model.head_weight)
        return np.asarray(product + self._model.head_bias)


@njit(nogil=True, cache=True)
def _extract_patches(tiles: RgbArray) -> ByteArray:
    """Return (tile, y / 2, x / 4, patch) bytes, with white as 0.

    As a 1 x 1 convolution of these patches, the first layer is three times as fast.
    """
    source = tiles.reshape(-1, 3 * TILE_PX)
    patches = np.empty((len(tiles), TILE_PX // 2, _PATCHES_PER_ROW, PATCH_ROWS * _PATCH_WORDS), np.uint64)
    # Each row is stored once for the even and once for the odd patches, so that all start on a word.
    padded = np.zeros((TILE_PX + 2 * _MARGIN_PX, 2, 8 * _ROW_WORDS), np.uint8)
    words, target = padded.reshape(-1).view(np.uint64), patches.reshape(-1)
    # With unsigned indices, numba omits the wraparound check for negative indices.
    position = np.uint64(0)
    for tile in range(len(tiles)):
        for y in range(TILE_PX):
            for parity in range(2):
                source_row, start = np.uint64(tile * TILE_PX + y), 3 * (_MARGIN_PX + 4 * parity)
                for x in range(3 * TILE_PX):
                    padded[y + _MARGIN_PX, parity, start + x] = ~source[source_row, x]
        for y in range(0, TILE_PX, 2):
            for column in range(_PATCHES_PER_ROW):
                start = (2 * y + column % 2) * _ROW_WORDS + (column + 1) // 2 * _PATCH_WORDS
                for row in range(PATCH_ROWS):
                    for word in range(_PATCH_WORDS):
                        target[position] = words[np.uint64(start + 2 * row * _ROW_WORDS + word)]
                        position += np.uint64(1)
    return patches.view(np.uint8)
