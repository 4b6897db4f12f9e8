import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pdl1_assets.analysis.cell_review.cell_ids import MAX_MATCH_DISTANCE_UM, UNMATCHED, match_positions


@given(st.integers(0, 1000), st.integers(1, 20), st.integers(1, 200))
def test_a_position_matches_its_nearest_target_within_the_limit(seed, count, target_count):
    rng = np.random.default_rng(seed)
    positions, targets = rng.uniform(-10, 70, (2, count)), rng.uniform(0, 60, (2, target_count))
    distances = np.hypot(*(positions[:, :, None] - targets[:, None]))
    expected = np.where(distances.min(axis=1) < MAX_MATCH_DISTANCE_UM, distances.argmin(axis=1), UNMATCHED)
    np.testing.assert_array_equal(match_positions(*positions, *targets), expected)
