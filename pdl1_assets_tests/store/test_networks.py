import json
from dataclasses import asdict

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch.utils.flop_counter import FlopCounterMode

from pdl1_assets.analysis.cells.detector import DetectorConfig
from pdl1_assets.analysis.cells.network import NucleusDetector
from pdl1_assets.analysis.cells.nuclei import find_nuclei
from pdl1_assets.demo.synthetic_slides import DEFAULT_PALETTE, generate_lymphoma_slide
from pdl1_assets.domain.errors import InputError
from pdl1_assets.services.training.nucleus_detector import SHIPPED_CONFIG, SHIPPED_STAGES
from pdl1_assets.store.networks import (
    BASE_DETECTOR_PATH,
    BUNDLED_DETECTOR_PATH,
    load_nucleus_detector,
    save_nucleus_detector,
)
from pdl1_assets.store.weights_file import write_weights


def test_bundled_weights_are_small_and_record_their_training_arguments():
    assert BUNDLED_DETECTOR_PATH.stat().st_size < 5e6
    with safe_open(BUNDLED_DETECTOR_PATH, "pt") as weights:
        about = json.loads(weights.metadata()["about"])
    recipe = {"config": asdict(SHIPPED_CONFIG), "stages": [asdict(stage) for stage in SHIPPED_STAGES]}
    assert about == {"mpp": 0.5, "arguments": json.loads(json.dumps(recipe))}


def test_the_shipped_network_needs_fewer_operations_than_the_previous_one():
    counts = []
    for detector in (
        load_nucleus_detector(full_precision=True),
        load_nucleus_detector(BASE_DETECTOR_PATH, full_precision=True),
    ):
        with FlopCounterMode(display=False) as counter:
            detector(torch.zeros(1, 3, 32, 32))
        counts.append(counter.get_total_flops())
    assert counts[0] < 0.85 * counts[1]


def test_weights_without_a_config_keep_their_architecture_and_their_unscaled_input(tmp_path):
    write_weights(
        tmp_path / "fine-tuned.safetensors",
        load_nucleus_detector(BASE_DETECTOR_PATH, full_precision=True),
        mpp=0.5,
    )
    detector, slide = (
        load_nucleus_detector(tmp_path / "fine-tuned.safetensors"),
        generate_lymphoma_slide(50, seed=1, side_um=128),
    )
    pale, dark = (
        find_nuclei(slide.rgb, DEFAULT_PALETTE.glass, detector, counterstain=value) for value in (0.1, 1)
    )
    assert len(pale) == pytest.approx(len(slide.cells), rel=0.05)
    np.testing.assert_equal(vars(pale), vars(dark))


def test_folding_saving_and_loading_keep_the_output(tmp_path):
    torch.manual_seed(0)
    detector, image = NucleusDetector(DetectorConfig((8, 16, 24))), torch.randn(2, 3, 32, 32)
    detector(image)
    expected = detector.eval()(image)
    save_nucleus_detector(detector.fold_batch_norm(), tmp_path / "detector.safetensors", {})
    loaded = load_nucleus_detector(tmp_path / "detector.safetensors", full_precision=True)
    torch.testing.assert_close(loaded(image), expected)


def test_weights_for_another_pixel_size_are_refused(tmp_path):
    write_weights(
        tmp_path / "fine.safetensors",
        load_nucleus_detector(BASE_DETECTOR_PATH, full_precision=True),
        mpp=0.25,
    )
    with pytest.raises(InputError, match=r"pixel size of 0\.25"):
        load_nucleus_detector(tmp_path / "fine.safetensors")


@pytest.mark.parametrize("name", ["missing", "text", "other"])
def test_other_files_are_refused_by_name(tmp_path, name):
    (tmp_path / "text").write_text("not weights")
    save_file({"weight": torch.ones(1)}, tmp_path / "other", {"mpp": "0.5"})
    with pytest.raises(InputError, match=f"{name} does not hold"):
        load_nucleus_detector(tmp_path / name)
