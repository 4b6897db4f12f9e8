import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from pdl1_assets.analysis.cells.detector import LOG_RADII, STEP, DetectorConfig, build_stain_tables
from pdl1_assets.analysis.cells.matching import count_matches
from pdl1_assets.analysis.cells.network import NucleusDetector
from pdl1_assets.analysis.cells.nuclei import find_nuclei
from pdl1_assets.analysis.cells.training.self_labels import estimate_field_glass
from pdl1_assets.demo import synthetic_slides
from pdl1_assets.domain.cells import CELL_MPP
from pdl1_assets.formats.nucleus_sets import read_rgb
from pdl1_assets.store.networks import (
    BUNDLED_DETECTOR_PATH,
    load_detector_network,
    load_int8_detector,
    load_nucleus_detector,
    save_nucleus_detector,
)
from pdl1_assets.store.weights_file import read_derived_arrays


@pytest.fixture(scope="module")
def rgb():
    """Real IHC, which calibration does not use."""
    return read_rgb(Path(synthetic_slides.__file__).with_name("colon-ihc.png"))[:448, :384].copy()


def compute_errors(path, rgb):
    """Return the int8 maps minus the float32 maps, at the tenth of the pixels that is most like a centre."""
    tables = build_stain_tables(estimate_field_glass(rgb), 0.4)
    actual, expected = (
        load(path).predict_maps(rgb, tables) for load in (load_int8_detector, load_detector_network)
    )
    indices = np.flatnonzero(expected.centre_logits > np.quantile(expected.centre_logits, 0.9))
    np.testing.assert_allclose(
        actual.centre_logits.flat[indices], actual.read_pixels(indices)[:, 0], atol=1e-4
    )
    return actual.read_pixels(indices) - expected.read_pixels(indices)


def assert_errors_are_small(errors):
    assert errors[:, 0].std() < 0.1
    assert errors[:, STEP].std() < 0.03
    assert errors[:, LOG_RADII].std() < 0.02
    assert np.abs(errors.mean(axis=0)).max() < 0.03


def test_the_shipped_int8_model_matches_the_torch_network(rgb):
    assert_errors_are_small(compute_errors(BUNDLED_DETECTOR_PATH, rgb))
    actual, expected = (
        find_nuclei(rgb, estimate_field_glass(rgb), load())
        for load in (load_int8_detector, load_detector_network)
    )
    assert count_matches(actual.centres_um, expected.centres_um).f1 > 0.97


def test_saving_quantizes_the_current_weights(tmp_path, rgb):
    network = load_detector_network().requires_grad_(False)
    network.fine_up[0].bias += 0.1
    network.middle[0][0].weight[:4] = network.middle[0][0].bias[:4] = 0
    for name in ("first", "second"):
        save_nucleus_detector(network, tmp_path / name, {})
    assert_errors_are_small(compute_errors(tmp_path / "first", rgb))
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()


def test_an_int8_model_of_other_weights_is_not_used(tmp_path):
    arrays = load_file(BUNDLED_DETECTOR_PATH)
    with safe_open(BUNDLED_DETECTOR_PATH, "np") as file:
        save_file(arrays | {"head.bias": arrays["head.bias"] - 100}, tmp_path / "edited", file.metadata())
    assert load_int8_detector(tmp_path / "edited") is None
    slide = synthetic_slides.generate_lymphoma_slide(50, seed=1, side_um=64)
    assert not len(find_nuclei(slide.rgb, (245, 245, 245), load_nucleus_detector(tmp_path / "edited")))


def test_no_pair_of_products_can_saturate_16_bits():
    graph = onnx.load_from_string(
        read_derived_arrays(BUNDLED_DETECTOR_PATH, CELL_MPP)[1]["graph"].tobytes()
    ).graph
    kernels = [onnx.numpy_helper.to_array(each) for each in graph.initializer if len(each.dims) == 4]
    assert len(kernels) == 11
    assert 2 * 255 * max(np.abs(kernel.astype(int)).max() for kernel in kernels) < 2**15


def test_a_layer_without_an_int8_form_is_refused(tmp_path):
    network = NucleusDetector(DetectorConfig((8, 8, 8))).fold_batch_norm()
    network.fine_up[2] = torch.nn.Tanh()
    with pytest.raises(NotImplementedError, match="fine_up"):
        save_nucleus_detector(network, tmp_path / "detector.safetensors", {})


def test_detection_imports_no_torch_and_turns_telemetry_off():
    script = """
import os, sys
import numpy as np
from pdl1_assets.analysis.cells.pipeline import CellPipeline, run_cell_pipeline
from pdl1_assets.domain.cells import MembraneConfig
from pdl1_assets.domain.tissue import DabConfig, StainModel, Tissue
from pdl1_assets.store.networks import load_nucleus_detector

assert "onnxruntime" not in sys.modules
rgb = np.full((64, 64, 3), 240, np.uint8)
tissue = Tissue(np.ones((1, 1), bool), np.zeros((1, 1), bool), (240,) * 3)
pipeline = CellPipeline(load_nucleus_detector())
run_cell_pipeline(rgb, rgb, tissue, StainModel(tissue.glass), pipeline, MembraneConfig(), DabConfig())
assert "torch" not in sys.modules and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "ORT_DISABLE_TELEMETRY": "0"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)
