import numpy as np
import shapely
from hypothesis import given, settings
from hypothesis.extra.numpy import array_shapes, arrays
from hypothesis.strategies import booleans, nothing

from pdl1_assets.analysis.tissue.roi_geometry import vectorize_mask


@settings(max_examples=200)
@given(arrays(bool, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=booleans(), fill=nothing()))
def test_the_outline_is_the_valid_union_of_the_squares(mask):
    rows, columns = 4 * np.array(np.nonzero(mask))
    outline = vectorize_mask(mask, 4)
    assert outline.is_valid
    assert outline.equals(shapely.union_all(shapely.box(columns, rows, columns + 4, rows + 4)))
