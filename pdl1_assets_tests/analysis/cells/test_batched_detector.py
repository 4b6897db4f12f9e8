"""Batching, on the GPU if there is one and else on the CPU."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import numpy as np
import pytest

from pdl1_assets.analysis.cells import batched_detector
from pdl1_assets.analysis.cells.batched_detector import MAX_BATCH_SIZE, BatchedDetector
from pdl1_assets.analysis.cells.detector import build_stain_tables
from pdl1_assets.analysis.learning.devices import get_device
from pdl1_assets.demo.synthetic_slides import DEFAULT_PALETTE, generate_lymphoma_slide
from pdl1_assets.store.networks import load_detector_network

TABLES = build_stain_tables(DEFAULT_PALETTE.glass, 0.6)
SHAPES = [(96, 96), (8, 96), (96, 40), (56, 72), (64, 64), (88, 16), (104, 96)]


@pytest.fixture(scope="module")
def images():
    rgb = generate_lymphoma_slide(50, seed=3, side_um=192).rgb
    return [rgb[100 + 9 * n :, 100:][:height, :width] for n, (height, width) in enumerate(SHAPES)]


@pytest.fixture
def network(monkeypatch):
    monkeypatch.setattr(batched_detector, "_SIDE_STEP_PX", 96)
    return load_detector_network().to(get_device())


def predict_all_pixels(detector, rgb):
    maps = detector.predict_maps(rgb, TABLES)
    return maps.read_pixels(np.arange(maps.centre_logits.size))


def test_padding_does_not_change_the_maps(network, images):
    detector, on_cpu = BatchedDetector(network), load_detector_network()
    for rgb in images:
        np.testing.assert_allclose(
            predict_all_pixels(detector, rgb), predict_all_pixels(on_cpu, rgb), atol=2e-3
        )


def test_concurrent_blocks_share_batches_and_give_the_same_maps(network, images):
    detector, batch_sizes, is_released = BatchedDetector(network), [], Event()
    expected = [predict_all_pixels(detector, rgb) for rgb in images]
    network.register_forward_pre_hook(lambda _, inputs: batch_sizes.append(len(inputs[0])))
    detector._executor.submit(is_released.wait, 60)
    with ThreadPoolExecutor(len(images)) as pool:
        results = pool.map(lambda rgb: predict_all_pixels(detector, rgb), images)
        while len(detector._pending) < len(images):
            is_released.wait(0.01)
        is_released.set()
        np.testing.assert_equal(list(results), expected)
    assert batch_sizes == [MAX_BATCH_SIZE] * 3


def test_a_failed_batch_raises_in_the_caller_and_later_batches_run(network, images):
    def raise_memory_error(*_):
        raise MemoryError

    detector, hook = BatchedDetector(network), network.head.register_forward_pre_hook(raise_memory_error)
    with pytest.raises(MemoryError):
        detector.predict_maps(images[1], TABLES)
    hook.remove()
    np.testing.assert_allclose(
        predict_all_pixels(detector, images[0]), predict_all_pixels(network, images[0]), atol=2e-3
    )
