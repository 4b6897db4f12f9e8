"""Read the tiles of a slide's mask: all in order, or a random sample for training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import cv2
import numpy as np
from numpy.random import Generator

from pdl1_assets.analysis.blocks import map_blocks
from pdl1_assets.analysis.tissue.grid import TILE_PX, Block, list_mask_blocks
from pdl1_assets.domain.arrays import BoolArray, LazyImage, RgbArray

CHUNK_TILES = 8
"""The side of a tile store chunk, which is decoded whole even to read one tile."""
SHUFFLE_BUFFER_CHUNKS = 128


@dataclass(frozen=True)
class MaskedTiles:
    image: LazyImage
    mask: BoolArray

    def read_block_tiles(self, block: Block) -> RgbArray:
        """The block's marked tiles, row by row, as (tile, y, x, 3). A partial tile is filled by mirroring."""
        marked, rgb = self.mask[block.tiles], self.image[block.get_pixel_window(self.image.shape)]
        bottom_px, right_px = (
            tiles * TILE_PX - side for tiles, side in zip(marked.shape, rgb.shape, strict=False)
        )
        if bottom_px or right_px:
            rgb = np.asarray(cv2.copyMakeBorder(rgb, 0, bottom_px, 0, right_px, cv2.BORDER_REFLECT), np.uint8)
        return rgb.reshape(len(marked), TILE_PX, -1, TILE_PX, 3).swapaxes(1, 2)[marked]

    def read_tile(self, index: int) -> RgbArray:
        """Return the [y, x, 3] tile at `index` among the mask's tiles in row order."""
        row, column = map(int, np.argwhere(self.mask)[index])
        return np.asarray(self.read_block_tiles(Block((slice(row, row + 1), slice(column, column + 1))))[0])


Sample = list[tuple[MaskedTiles, Block]]


def sample_chunks(
    slides: Sequence[MaskedTiles], tiles_per_slide: int | Literal["all"], rng: Generator
) -> Sample:
    """Return shuffled random chunks of each slide, taken until they hold `tiles_per_slide` tiles."""
    sample: Sample = []
    for slide in slides:
        chunks = list_mask_blocks(slide.mask, CHUNK_TILES)
        remaining_count = slide.mask.size if tiles_per_slide == "all" else tiles_per_slide
        for index in rng.permutation(len(chunks)):
            sample.append((slide, chunks[index]))
            if (remaining_count := remaining_count - int(slide.mask[chunks[index].tiles].sum())) <= 0:
                break
    return [sample[index] for index in rng.permutation(len(sample))]


def iterate_shuffled_batches(sample: Sample, batch_size: int, rng: Generator) -> Iterator[RgbArray]:
    """Each tile once, in batches of nearly equal size that mix many slides, in bounded memory."""
    groups = np.array_split(np.arange(len(sample)), -(-len(sample) // SHUFFLE_BUFFER_CHUNKS))
    chunks = map_blocks(lambda chunk: chunk[0].read_block_tiles(chunk[1]), sample)
    for group in groups:
        tiles = np.concatenate([next(chunks) for _ in group])
        for batch in np.array_split(rng.permutation(len(tiles)), -(-len(tiles) // batch_size)):
            yield tiles[batch]


def randomize_orientations(tiles: RgbArray, rng: Generator) -> RgbArray:
    """Return each of the (tile, y, x, 3) `tiles` in a random one of its eight orientations."""
    orientations, result = rng.integers(8, size=len(tiles)), np.empty_like(tiles)
    for orientation in range(8):
        is_selected = orientations == orientation
        rotated = np.rot90(tiles[is_selected], orientation % 4, axes=(1, 2))
        result[is_selected] = rotated[:, ::-1] if orientation >= 4 else rotated
    return result
