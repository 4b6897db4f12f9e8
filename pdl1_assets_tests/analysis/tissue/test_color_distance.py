import numpy as np
import pytest

from pdl1_assets.analysis.tissue.color_distance import DistanceTable
from pdl1_assets_tests.literal_paper import BASE_BROWN, WHITE, compute_color_distance


@pytest.mark.parametrize("reference", [WHITE, BASE_BROWN])
def test_distances_equal_scikit_images(reference):
    rgb = np.random.default_rng(0).integers(0, 256, (400, 256, 3), np.uint8)
    rgb[0] = np.arange(256)[:, None]
    expected = compute_color_distance(reference, rgb)
    np.testing.assert_allclose(DistanceTable(reference, np.float64).get_distances(rgb), expected, atol=1e-9)
    np.testing.assert_array_equal(DistanceTable(reference, np.uint8).get_distances(rgb), np.floor(expected))
