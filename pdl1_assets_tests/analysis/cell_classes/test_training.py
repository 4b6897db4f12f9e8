"""Training the bundled cell classifier, adapting it to a lab, and the rules of its validation."""

import numpy as np
import pytest

from pdl1_assets.analysis.cell_classes.adaptation import SlideExamples, adapt_classifier, extract_head_inputs
from pdl1_assets.analysis.cell_classes.features import compute_cell_features
from pdl1_assets.analysis.cell_classes.teaching import predict_cell_classes
from pdl1_assets.analysis.cell_classes.training import labels
from pdl1_assets.analysis.cell_classes.training.fields import LabelledNuclei
from pdl1_assets.analysis.cell_classes.training.fitting import fit_cell_classifier
from pdl1_assets.analysis.cell_classes.validation import ScorePair, list_requirements
from pdl1_assets.analysis.cells.outlines import Nuclei
from pdl1_assets.analysis.learning.devices import use_torch_threads
from pdl1_assets.analysis.learning.loop import TrainingCallbacks
from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.cell_classes import IMMUNE, STROMAL, TUMOR, CellClassifier, TaughtCells
from pdl1_assets.store.cell_classifiers import load_cell_classifier, save_cell_classifier
from pdl1_assets_tests.classed_cells import generate_classed_cells

SIZE_UM = (320, 320)
SCALE = Scale(cutoffs=(1, 50), categories=("low", "middle", "high"))
# A labelling that the bundled classifier contradicts, so that only learning can reproduce it.
SWAPPED_CLASSES = np.array([IMMUNE, TUMOR, STROMAL])


def measure_swapped_accuracy(classifier):
    cells, classes = generate_classed_cells(SIZE_UM[0], seed=9)
    predicted = predict_cell_classes(cells, compute_cell_features(cells, SIZE_UM, classifier), TaughtCells())
    return np.mean(predicted.classes == SWAPPED_CLASSES[classes])


def test_training_learns_its_labels_and_repeats_exactly(tmp_path):
    cells, classes = generate_classed_cells(SIZE_UM[0])
    nuclei = Nuclei(np.column_stack([cells.x_um, cells.y_um]), cells.radii_um, np.ones(len(cells)))
    fields = [LabelledNuclei("set", nuclei, 1 << SWAPPED_CLASSES[classes], SIZE_UM)]
    for name in "ab":
        with use_torch_threads(1):
            weights = fit_cell_classifier(fields, {"set": 1}, 40, 0, TrainingCallbacks())
        save_cell_classifier(CellClassifier(weights), tmp_path / name, {})
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert measure_swapped_accuracy(load_cell_classifier(tmp_path / "a")) > 0.9


def test_labels_come_from_points_and_from_a_marker():
    point_map = labels.draw_point_labels(np.array([[20.0, 20.0]]), np.array([2]), (80, 80), unmarked_label=6)
    assert point_map[40, [40, 52, 70]].tolist() == [2, labels.UNLABELLED, 6]
    marker_map = labels.draw_marker_labels(np.tile(np.float32(np.arange(100) < 40), (9, 1)), 0.5, 6)
    assert marker_map[4, [20, 50, 90]].tolist() == [labels.TUMOR_LABEL, labels.UNLABELLED, 6]


def test_adaptation_learns_the_labs_labels():
    base, slides = load_cell_classifier(), []
    for seed in range(5):
        cells, classes = generate_classed_cells(SIZE_UM[0], seed)
        indices = np.random.default_rng(seed).choice(len(cells), 100, replace=False)
        slides.append(
            SlideExamples(
                extract_head_inputs(cells, SIZE_UM, base, indices), SWAPPED_CLASSES[classes[indices]]
            )
        )
    assert measure_swapped_accuracy(base) < 0.4
    assert measure_swapped_accuracy(adapt_classifier(base, slides)) > 0.9


def create_pairs(name, count, reviewed, automatic=None, interval=None):
    automatic = reviewed if automatic is None else automatic
    return [
        ScorePair(f"{name}{index}", automatic, reviewed, interval or (reviewed, reviewed))
        for index in range(count)
    ]


LOW, MIDDLE, HIGH = create_pairs("l", 20, 0), create_pairs("m", 5, 20), create_pairs("h", 20, 50)


@pytest.mark.parametrize(
    ("pairs", "expected_failures"),
    [
        (LOW + MIDDLE + HIGH, []),
        (LOW + MIDDLE + HIGH + create_pairs("x", 2, 0, automatic=3), []),
        (LOW + MIDDLE + HIGH + create_pairs("x", 3, 0, automatic=3), ["TPS under 1"]),
        (LOW + MIDDLE + HIGH + create_pairs("h", 3, 80, automatic=40), ["TPS 50 and over"]),
        (LOW + HIGH, ["TPS middle"]),
        (LOW[:10] * 2 + MIDDLE + HIGH, ["TPS under 1", "TPS under 50"]),
        (LOW + MIDDLE + create_pairs("h", 20, 55, interval=(45, 65)), ["TPS 50 and over"]),
    ],
)
def test_validation_needs_agreement_of_distinct_patients_on_both_sides_of_every_cutoff(
    pairs, expected_failures
):
    assert [
        r.description for r in list_requirements("TPS", SCALE, pairs) if not r.is_met
    ] == expected_failures
