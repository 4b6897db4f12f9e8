import numpy as np

from pdl1_assets.analysis.cells.matching import DetectionCounts, count_matches


def make_collinear_points(*xs):
    return np.column_stack([xs, np.zeros(len(xs))])


def test_one_label_matches_one_nucleus_within_4_um():
    counts = count_matches(make_collinear_points(0, 1, 20, 50), make_collinear_points(0, 24.1))
    assert (counts, counts.precision, counts.recall, counts.f1) == (
        DetectionCounts(1, 4, 2),
        0.25,
        0.5,
        1 / 3,
    )


def test_matching_maximises_the_pair_count():
    assert count_matches(make_collinear_points(0, 3.5), make_collinear_points(3, 7)).matched == 2


def test_nothing_found_scores_zero():
    assert count_matches(make_collinear_points(), make_collinear_points(1)).f1 == 0
