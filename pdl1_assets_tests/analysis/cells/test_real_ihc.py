"""Detection by the shipped weights on real IHC that they were not trained on."""

import cv2
import numpy as np
import pytest

from benchmarks.cell_accuracy import FIELD_MPP, compute_tps_star, detect_image_cells, resample_image
from benchmarks.ihc_detection import evaluate_ki67_fields, measure_selection_regions
from pdl1_assets.analysis.cells.nuclei import find_nuclei
from pdl1_assets.formats.nucleus_sets import read_rgb
from pdl1_assets.store.networks import BUNDLED_DETECTOR_PATH, load_detector_network, load_int8_detector


def test_ringed_nuclei_are_found_and_dab_clumps_are_not(reference_data):
    lymphoma, gastric = measure_selection_regions(reference_data, BUNDLED_DETECTOR_PATH)
    assert lymphoma["ringed found"] >= 0.9 * lymphoma["ringed"]
    for counts in (lymphoma, gastric):
        assert counts["unstained found"] >= 0.9 * counts["unstained"]
        assert counts["on dark DAB"] < 0.02 * counts["detections"]


@pytest.mark.parametrize(("interior", "expected_count"), [((218, 217, 228), 1), ((245, 245, 245), 0)])
def test_a_dab_ring_holds_a_nucleus_only_if_it_holds_counterstain(nucleus_detector, interior, expected_count):
    rgb = np.full((96, 96, 3), 245, np.uint8)
    cv2.circle(rgb, (48, 48), 15, (85, 52, 38), -1, cv2.LINE_AA)
    cv2.circle(rgb, (48, 48), 11, interior, -1, cv2.LINE_AA)
    assert (
        len(
            find_nuclei(
                cv2.GaussianBlur(rgb, (0, 0), 1), (245, 245, 245), nucleus_detector, counterstain=0.25
            )
        )
        == expected_count
    )


def test_int8_keeps_the_score_and_f1_of_float32(reference_data):
    rgb = resample_image(read_rgb(reference_data / "membrane-her2" / "score2-b.jpg"), FIELD_MPP)
    detectors = load_int8_detector(), load_detector_network()
    actual, expected = (compute_tps_star(detect_image_cells(rgb, detector)) for detector in detectors)
    assert 5 < expected < 95
    assert actual == pytest.approx(expected, abs=1)
    actual, expected = (
        [row["F1"] for row in evaluate_ki67_fields(reference_data, each)] for each in detectors
    )
    assert actual == pytest.approx(expected, abs=0.005)
