"""Cell detection and measurement in each runtime of the detector, on synthetic pixels in memory."""

import os
import time
from collections.abc import Iterator

import numpy as np

from benchmarks.harness import Measurement, print_measurements
from pdl1_assets.analysis.blocks import use_thread_count
from pdl1_assets.analysis.cells.block_layout import TILE_PX
from pdl1_assets.analysis.cells.detector import Detector
from pdl1_assets.analysis.cells.pipeline import CellPipeline, run_cell_pipeline
from pdl1_assets.analysis.learning.devices import prepare_for_inference
from pdl1_assets.analysis.learning.gpu_driver import has_gpu
from pdl1_assets.analysis.tissue.grid import UM2_PER_MM2
from pdl1_assets.demo.synthetic_slides import DEFAULT_PALETTE, generate_lymphoma_slide
from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.cells import MembraneConfig
from pdl1_assets.domain.tissue import TILE_UM, DabConfig, StainModel, Tissue
from pdl1_assets.store.networks import load_detector_network, load_int8_detector, load_nucleus_detector

SIDE_TILES, GPU_SIDE_TILES = 50, 160


def main() -> None:
    side = GPU_SIDE_TILES if has_gpu() else SIDE_TILES
    texture = generate_lymphoma_slide(30, seed=77).rgb[512:1536, 512:1536]
    rgb = np.pad(texture, [(0, side * TILE_PX - len(texture))] * 2 + [(0, 0)], "symmetric")
    disc = np.hypot(*(np.indices((side, side)) + 0.5 - side / 2)) < side / 2
    tissue = Tissue(disc, np.zeros_like(disc), DEFAULT_PALETTE.glass)
    detectors = {"CPU, float32": load_detector_network(), "CPU, int8": load_int8_detector()}
    if has_gpu():
        detectors["GPU, block by block"] = prepare_for_inference(load_detector_network())
        detectors["GPU, in batches"] = load_nucleus_detector()
    with use_thread_count(len(os.sched_getaffinity(0))):
        print_measurements(
            [row for name, detector in detectors.items() for row in time_runtime(name, detector, rgb, tissue)]
        )


def time_runtime(name: str, detector: Detector, rgb: RgbArray, tissue: Tissue) -> Iterator[Measurement]:
    """The first run includes the runtime's setup for each new shape."""
    mm2 = tissue.mask.sum() * TILE_UM**2 / UM2_PER_MM2
    for run in ("first run", "second run"):
        start, cpu_start = time.perf_counter(), time.process_time()
        cells = run_cell_pipeline(
            rgb, rgb, tissue, StainModel(tissue.glass), CellPipeline(detector), MembraneConfig(), DabConfig()
        )
        yield Measurement(f"{name}: {mm2:.0f} mm2, {run}", mm2 / (time.perf_counter() - start), "mm2/s")
    yield Measurement(
        f"... CPU time, for {len(cells):,} cells", (time.process_time() - cpu_start) / mm2, "s/mm2"
    )
