import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from pdl1_assets.analysis.cells.block_layout import HALO_PX, TILE_PX, add_halo, list_blocks
from pdl1_assets.analysis.cells.detector import COARSEST_STRIDE


@given(
    mask=arrays(
        bool, array_shapes(min_dims=2, max_dims=2, max_side=12), elements=st.booleans(), fill=st.nothing()
    ),
    excess_px=st.tuples(*[st.integers(1 - TILE_PX, 3)] * 2),
    side_px=st.sampled_from([128, 768, 1280]),
)
def test_blocks_cover_each_tissue_pixel_once_and_are_aligned(mask, excess_px, side_px):
    is_tissue = mask.repeat(TILE_PX, axis=0).repeat(TILE_PX, axis=1)
    shape = tuple(np.add(is_tissue.shape, excess_px).tolist())
    counts = np.zeros(is_tissue.shape, np.uint8)
    for block in list_blocks(shape, mask, side_px):
        counts[block] += 1
        assert is_tissue[block].any()
        for span, length in zip(block, np.minimum(shape, is_tissue.shape), strict=True):
            assert span.start < span.stop <= min(length, span.start + side_px + HALO_PX)
        assert all(span.start % COARSEST_STRIDE == 0 for span in add_halo(block, shape))
    assert counts.max() <= 1
    assert (counts >= is_tissue)[: shape[0], : shape[1]].all()


def test_glass_inside_a_ring_of_tissue_is_skipped():
    mask = np.ones((10, 10), bool)
    mask[2:8, 2:8] = False
    blocks = list_blocks((10 * TILE_PX, 10 * TILE_PX), mask, 1280)
    assert len(blocks) == 4
    assert sum(np.empty((1280, 1280), bool)[block].size for block in blocks) == mask.sum() * TILE_PX**2
