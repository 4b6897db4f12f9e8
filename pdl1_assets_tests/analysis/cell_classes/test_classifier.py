"""The bundled cell classifier, its graph and the tumour area."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics import roc_auc_score

from benchmarks import cell_classes as benchmark
from pdl1_assets.analysis.cell_classes import features
from pdl1_assets.analysis.cell_classes.graph import NEIGHBOUR_RADIUS_UM, build_cell_graph
from pdl1_assets.analysis.cell_classes.teaching import predict_cell_classes
from pdl1_assets.analysis.cell_classes.tumor_area import (
    compute_tumor_area,
    expand_tumor_area,
    is_in_tumor_area,
)
from pdl1_assets.domain.cell_classes import IMMUNE, STROMAL, TUMOR, TaughtCells
from pdl1_assets.reports.previews import render_classes_preview
from pdl1_assets.store.cell_classifiers import load_cell_classifier
from pdl1_assets_tests.classed_cells import generate_classed_cells, select_cells

SIDE_UM = 600
CELLS, CLASSES = generate_classed_cells(SIDE_UM)
WIDE_DENSITY_COLUMN = 10


def compute_features(cells):
    return features.compute_cell_features(cells, (SIDE_UM, SIDE_UM), load_cell_classifier())


def predict_classes(cells):
    return predict_cell_classes(cells, compute_features(cells), TaughtCells())


def build_graph(centres_um, side_um):
    count = len(centres_um)
    return build_cell_graph(centres_um, np.full((count, 16), 3.0), np.zeros((count, 0)), (side_um, side_um))


def test_nests_infiltrates_and_stroma_are_told_apart():
    classes = predict_classes(CELLS)
    assert np.allclose(classes.probabilities.sum(axis=1), 1, atol=1e-6)
    for index in (TUMOR, IMMUNE, STROMAL):
        assert np.mean(classes.classes[index == CLASSES] == index) > 0.8
    assert is_in_tumor_area(classes.tumor_area, CELLS.x_um, CELLS.y_um)[CLASSES == TUMOR].mean() > 0.99


def test_the_measured_stain_has_no_effect():
    is_immune = (CLASSES == IMMUNE).astype(np.float32)
    stained = replace(CELLS, brown_fraction=is_immune, membrane_dab_od=is_immune, cytoplasm_dab_od=is_immune)
    assert np.array_equal(predict_classes(stained).probabilities, predict_classes(CELLS).probabilities)


def test_neither_the_blocks_nor_the_order_of_cells_have_an_effect(monkeypatch):
    expected = compute_features(CELLS).log_odds_codes
    order = np.random.default_rng(0).permutation(len(CELLS))
    monkeypatch.setattr(features, "BLOCK_UM", 170)
    difference = compute_features(select_cells(CELLS, order)).log_odds_codes - expected[order]
    assert np.abs(difference).max() <= 1
    assert np.mean(difference != 0) < 0.002


def test_a_transposed_slide_has_the_same_classes():
    transposed = replace(
        CELLS, x_um=CELLS.y_um, y_um=CELLS.x_um, radii_um=CELLS.radii_um[:, (4 - np.arange(16)) % 16]
    )
    assert (
        np.abs(compute_features(transposed).log_odds_codes - compute_features(CELLS).log_odds_codes).max()
        <= 1
    )


@pytest.mark.parametrize("indices", [[], [0], [5, 5], [0, len(CELLS) - 1]])
def test_sparse_and_coincident_cells_get_probabilities_and_no_tumor_area(indices):
    cells = select_cells(CELLS, np.array(indices, int))
    classes = predict_classes(cells)
    assert np.allclose(classes.probabilities.sum(axis=1), np.ones(len(indices)), atol=1e-6)
    assert not classes.tumor_area.any()
    assert (render_classes_preview(cells, classes) is None) == (not indices)


@given(st.lists(st.tuples(st.integers(-1, 150), st.integers(-1, 150)), min_size=1, max_size=40))
def test_the_graph_holds_exactly_the_pairs_within_the_radius(points):
    centres_um = np.array(points, float)
    graph = build_graph(centres_um, 150)
    weights = np.zeros((len(points), len(points), 3))
    weights[np.repeat(np.arange(len(points)), np.diff(graph.row_starts)), graph.neighbours] = (
        graph.edge_weights
    )
    assert np.array_equal(weights[..., 1] > 0, cdist(centres_um, centres_um) < NEIGHBOUR_RADIUS_UM)
    assert np.allclose(weights, weights.transpose(1, 0, 2), atol=1e-5)
    assert np.isfinite(graph.inputs).all()


def test_the_edge_of_a_field_does_not_lower_the_density():
    graph = build_graph(np.mgrid[5:200:10, 5:200:10].reshape(2, -1).T.astype(float), 200)
    # The column is a logarithm. Without the correction, a corner would be about 1 lower than the centre.
    assert np.ptp(graph.inputs[:, WIDE_DENSITY_COLUMN]) < 0.2


def test_the_tumor_area_spans_close_nests_and_ignores_isolated_cells():
    nest = np.mgrid[0:100:10, 0:300:10].reshape(2, -1)
    x_um, y_um = np.hstack(
        [nest, nest + np.array([[250], [0]]), nest + np.array([[900], [0]]), [[1500], [150]]]
    )
    area = compute_tumor_area(x_um, y_um, np.ones(len(x_um), bool))
    probes_um = np.array([50, 175, 360, 620, 950, 1500, 9000])
    assert is_in_tumor_area(area, probes_um, np.array(150)).tolist() == [1, 1, 1, 0, 1, 0, 0]
    assert is_in_tumor_area(expand_tumor_area(area, 300), probes_um, np.array(150)).tolist() == [
        1,
        1,
        1,
        1,
        1,
        0,
        0,
    ]


def test_real_pdl1_is_ranked_taught_and_unmoved_by_dab(reference_data):
    (field,) = fields = list(benchmark.read_fields(reference_data / "pdl1-fields", 0.5))
    assert roc_auc_score(*benchmark.predict_marked_cells(fields)) > 0.92
    assert benchmark.measure_teaching(fields, draw_count=10) > 0.85
    painted = benchmark.paint_field(field, 0, field.select_class("non_tumor"))
    assert abs(benchmark.compute_tumor_percent([painted]) - benchmark.compute_tumor_percent(fields)) < 3
