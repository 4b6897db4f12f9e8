import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdl1_assets.analysis.cells.outlines import Nuclei, draw_labels, trace_labels


def make_discs(centres, radius):
    return Nuclei(np.array(centres, np.float32), np.full((len(centres), 16), radius, np.float32), np.ones(1))


def test_radii_run_from_x_towards_y():
    labels = np.zeros((60, 60), np.int32)
    labels[20:40, 10:50] = 7
    nuclei = trace_labels(labels, 0.5)
    assert nuclei.centres_um.tolist() == [[15, 15]]
    assert nuclei.radii_um[0, ::4] == pytest.approx([10, 5, 10, 5], abs=0.15)

    nuclei.radii_um[0] = [12 if ray == 4 else 3 for ray in range(16)]
    drawn = draw_labels(nuclei, labels.shape, 0.5)
    assert (drawn[50, 30], drawn[10, 30], drawn[30, 50]) == (1, 0, 0)


@given(st.floats(2, 12), st.floats(14, 16), st.floats(14, 16))
def test_trace_labels_inverts_draw_labels(radius, x, y):
    traced = trace_labels(draw_labels(make_discs([[x, y]], radius), (120, 120), 0.25), 0.25)
    assert traced.centres_um[0] == pytest.approx([x, y], abs=0.1)
    assert traced.area_um2[0] == pytest.approx(np.pi * radius**2, rel=0.06)


def test_grown_cells_meet_half_way():
    labels = draw_labels(make_discs([[10, 10], [18, 10]], 3), (20, 30), 1, grown_um=4)
    assert labels[10].tolist() == [0] * 3 + [1] * 11 + [2] * 11 + [0] * 5


def test_outlines_may_leave_the_image():
    labels = draw_labels(make_discs([[-1, -1], [11, 11], [50, 5], [-50, 5]], 4), (10, 10), 1)
    assert (labels[0, 0], labels[9, 9], set(labels.ravel())) == (1, 2, {0, 1, 2})


def test_empty_labels_give_no_nuclei():
    assert len(trace_labels(np.zeros((8, 8), np.int32), 1)) == 0
