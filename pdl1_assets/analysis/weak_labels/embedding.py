"""Run an encoder over a slide's tiles."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from pdl1_assets.analysis.blocks import map_blocks
from pdl1_assets.analysis.tissue.grid import list_mask_blocks
from pdl1_assets.analysis.weak_labels.int8_encoder import Int8Encoder
from pdl1_assets.analysis.weak_labels.tiles import MaskedTiles
from pdl1_assets.domain.arrays import FloatArray, RgbArray
from pdl1_assets.domain.embeddings import TileEmbeddings

if TYPE_CHECKING:
    from torch import nn

Encoder: TypeAlias = "Int8Encoder | nn.Module"
BATCH_SIZE = 128


def embed_tiles(tiles: MaskedTiles, encoder: Encoder) -> TileEmbeddings:
    blocks = list_mask_blocks(tiles.mask)
    if not blocks:
        return TileEmbeddings.create_empty(tiles.mask)
    with _open_encoder(encoder) as embed:
        by_block = np.concatenate(
            list(map_blocks(lambda block: embed(tiles.read_block_tiles(block)), blocks))
        )
    indices = np.cumsum(tiles.mask).reshape(tiles.mask.shape)
    order = np.concatenate([indices[block.tiles][tiles.mask[block.tiles]] for block in blocks])
    return TileEmbeddings(tiles.mask, by_block[np.argsort(order)])


@contextmanager
def _open_encoder(encoder: Encoder) -> Iterator[Callable[[RgbArray], FloatArray]]:
    """Yield a function from tiles to embeddings that runs on the calling thread."""
    if isinstance(encoder, Int8Encoder):
        yield encoder
        return
    import torch

    from pdl1_assets.analysis.learning.devices import use_torch_threads

    device = next(encoder.parameters()).device

    def embed(tiles: RgbArray) -> FloatArray:
        with torch.inference_mode():
            batches = torch.from_numpy(tiles).to(device).split(BATCH_SIZE)
            return torch.cat([encoder(batch) for batch in batches]).numpy(force=True)

    with use_torch_threads(1):
        yield embed
