import numpy as np

from pdl1_assets.analysis.blocks import ExecutionOptions, use_execution_options
from pdl1_assets.analysis.weak_labels.histogram import compute_color_histogram, log_normalize
from pdl1_assets_tests.literal_paper import compute_paper_histogram, create_tile_reader


def test_equals_the_literal_paper_across_blocks_and_partial_tiles():
    rng = np.random.default_rng(0)
    rgb = rng.integers(0, 256, (150, 1300, 3), np.uint8)
    read_tile, grid = create_tile_reader(rgb)
    roi = rng.random(grid) < 0.6
    with use_execution_options(ExecutionOptions(threads=2)):
        np.testing.assert_array_equal(
            compute_color_histogram(rgb, roi), compute_paper_histogram(read_tile, roi)
        )


def test_an_empty_roi_has_no_histogram():
    assert np.isnan(compute_color_histogram(np.zeros((64, 64, 3), np.uint8), np.zeros((1, 1), bool))).all()


def test_log_normalize():
    np.testing.assert_allclose(log_normalize(np.array([100, 1, 0.001, 0])), [10, 8, 5, 0])
