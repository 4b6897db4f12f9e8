import math

from hypothesis import example, given, settings
from hypothesis import strategies as st

from pdl1_assets.quality.expectations import find_failed_rows

bounds = st.none() | st.integers(-2, 2)
observations = bounds | st.sampled_from([math.nan, math.inf, -math.inf, 1 + 1e-12])


@settings(max_examples=15)
@example([(None, math.nan, None), (None, None, None), (1, 1, 1)])
@example([(0, 1, None)] * 300 + [(2, 1, None)] * 300)
@given(st.lists(st.tuples(bounds, observations, bounds), max_size=30))
def test_a_row_fails_unless_it_is_a_number_within_its_inclusive_bounds(rows):
    def is_within(low, value, high):
        return value is not None and (-math.inf if low is None else low) <= value <= (
            math.inf if high is None else high
        )

    assert find_failed_rows("test", rows) == {index for index, row in enumerate(rows) if not is_within(*row)}
