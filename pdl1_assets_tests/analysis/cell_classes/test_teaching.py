"""Refitting a slide's classes to taught cells, and storing the result."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdl1_assets.analysis.cell_classes.features import compute_cell_features
from pdl1_assets.analysis.cell_classes.teaching import predict_cell_classes
from pdl1_assets.domain.cell_classes import IMMUNE, LOG_ODDS_STEP, NOT_A_CELL, STROMAL, TUMOR, TaughtCells
from pdl1_assets.store.cell_classes import read_cell_classes, write_cell_classes
from pdl1_assets.store.cell_classifiers import load_cell_classifier
from pdl1_assets_tests.classed_cells import generate_classed_cells

SIDE_UM = 900
CELLS, CLASSES = generate_classed_cells(SIDE_UM)


@pytest.fixture(scope="module")
def features():
    return compute_cell_features(CELLS, (SIDE_UM, SIDE_UM), load_cell_classifier())


def teach(features, indices, classes):
    taught = TaughtCells(CELLS.x_um[indices], CELLS.y_um[indices], np.broadcast_to(classes, len(indices)))
    return predict_cell_classes(CELLS, features, taught)


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(TUMOR, NOT_A_CELL)), max_size=12))
def test_taught_cells_keep_their_last_class_through_storage(features, tmp_path_factory, labels):
    classes = teach(features, *np.array(labels, int).reshape(-1, 2).T)
    write_cell_classes(path := tmp_path_factory.getbasetemp() / "classes.npz", classes)
    stored = read_cell_classes(path)
    for index, expected in dict(labels).items():
        assert stored.classes[index] == expected
        assert stored.probabilities[index].tolist() == [expected == column for column in range(3)]
    assert np.array_equal(stored.classes, classes.classes)
    assert np.array_equal(stored.tumor_area, classes.tumor_area)
    assert np.allclose(stored.probabilities, classes.probabilities, atol=LOG_ODDS_STEP / 4)
    assert np.array_equal(stored.untaught_probabilities, teach(features, [], 0).probabilities)


def test_ten_examples_of_each_class_correct_a_classifier_that_knows_nothing(features):
    ignorant = replace(features, log_odds_codes=np.full_like(features.log_odds_codes, 16))
    rng = np.random.default_rng(0)
    indices = np.concatenate(
        [rng.choice(np.flatnonzero(index == CLASSES), 10) for index in (TUMOR, IMMUNE, STROMAL)]
    )
    assert np.mean(teach(ignorant, [], 0).classes == CLASSES) < 0.6
    assert np.mean(teach(ignorant, indices, CLASSES[indices]).classes == CLASSES) > 0.8


@pytest.mark.parametrize(("true_class", "taught_class"), [(IMMUNE, TUMOR), (TUMOR, STROMAL)])
def test_a_lasso_of_one_class_spreads_to_its_neighbours_and_not_to_the_whole_slide(
    features, true_class, taught_class
):
    is_inside = (CELLS.x_um < 320) & (CELLS.y_um < 320) & (true_class == CLASSES)
    before = teach(features, [], 0).classes
    after = teach(features, np.flatnonzero(is_inside)[::2], taught_class).classes
    assert np.mean(after[is_inside][1::2] == taught_class) > 0.9
    is_distant_other = (CELLS.x_um > 500) & ((STROMAL if taught_class == TUMOR else TUMOR) == CLASSES)
    assert np.mean(after[is_distant_other] == before[is_distant_other]) > 0.8


def test_a_refit_ends_the_validation_of_a_slide(features):
    validated = replace(features, is_validated=True)
    assert teach(validated, [0], NOT_A_CELL).is_validated
    assert not teach(validated, [0], TUMOR).is_validated


def test_a_census_is_kept_whole(features):
    assert np.array_equal(teach(features, np.arange(len(CELLS)), CLASSES).classes, CLASSES)


def test_a_position_without_a_cell_changes_nothing(features):
    taught = TaughtCells(np.array([5000.0]), np.array([5000.0]), np.array([TUMOR]))
    assert np.array_equal(
        predict_cell_classes(CELLS, features, taught).probabilities, teach(features, [], 0).probabilities
    )
