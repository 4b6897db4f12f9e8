"""A deterministic sample of a slide's tiles."""

import numpy as np

from pdl1_assets.analysis.blocks import map_blocks
from pdl1_assets.analysis.tissue.grid import TILE_PX, Block, list_mask_blocks
from pdl1_assets.domain.arrays import BoolArray, LazyImage, RgbArray

_SAMPLE_SITES, _TILES_PER_SITE, _SITE_TILES = 48, 4, 8


def sample_tiles(image: LazyImage, mask: BoolArray) -> list[RgbArray]:
    """Return [y, x, 3] tiles spread evenly over `mask`, several per site, since each site costs one read."""
    ys, xs = np.nonzero(mask)
    if len(ys) > _SAMPLE_SITES * _TILES_PER_SITE:
        shuffled = np.random.default_rng(0).random(len(ys))
        by_site = np.lexsort((shuffled, xs // _SITE_TILES, ys // _SITE_TILES))
        start_indices = np.linspace(0, len(ys) - _TILES_PER_SITE, _SAMPLE_SITES).astype(int)
        sample_indices = by_site[(start_indices[:, None] + np.arange(_TILES_PER_SITE)).ravel()]
        ys, xs = ys[sample_indices], xs[sample_indices]
    is_sampled = np.zeros_like(mask)
    is_sampled[ys, xs] = True

    def read_block(block: Block) -> list[RgbArray]:
        rgb = image[block.get_pixel_window(image.shape)]
        corners = np.argwhere(is_sampled[block.tiles]) * TILE_PX
        return [rgb[y : y + TILE_PX, x : x + TILE_PX].copy() for y, x in corners]

    return [
        tile for site in map_blocks(read_block, list_mask_blocks(is_sampled, _SITE_TILES)) for tile in site
    ]
