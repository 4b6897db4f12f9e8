"""Both routes through `pdl1 score` on whole slides, beside the paper's method and other open tools.

The timing slide gets noisy glass. With PDL1_REFERENCE_DATA, real scans are timed and their stored size is
measured. Neither route uses bfloat16 on any CPU.
"""

import json
import os
import time
from pathlib import Path

import numpy as np
import openslide
from PIL import Image
from scipy import ndimage

from benchmarks import external_tools
from benchmarks.harness import Measurement, print_measurements, time_command, time_pdl1, use_temporary_home
from benchmarks.timing_slides import prepare_timing_slide, write_mosaic, write_with_noisy_glass
from pdl1_assets.db.slides import resolve_slide_id
from pdl1_assets.domain.slides import get_file_stem
from pdl1_assets.domain.tissue import TILE_UM, Tissue
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.store.pixel_cache import get_cache_directory
from pdl1_assets.store.results import get_slide_directory
from pdl1_assets_tests.literal_paper import BASE_BROWN, WHITE, compute_color_distance

BREAST_ASSAY, CELL_ASSAY = "sp142-breast", "22c3-dlbcl"
FIRST_BATCH_SIZE, EXTRA_SLIDE_COUNT = 2, 8
ROW_STRIDE = 8
COMPARISON_FIELD_COUNT, COMPARISON_FIELD_TILES = 4, 8
MAX_WORKER_GIB = 1.5
FALLBACK_MPP = 0.5


def main() -> None:
    with use_temporary_home() as directory:
        slide = write_with_noisy_glass(prepare_timing_slide(directory), directory / "noisy-glass.svs")
        print_section("The timing slide, with noisy glass", time_timing_slide(slide, directory))
    if not (data := os.environ.get("PDL1_REFERENCE_DATA")):
        print("Skipped the real scans: PDL1_REFERENCE_DATA does not name the public reference data.")
        return
    whole_slides = sorted(Path(data, "whole-slides").glob("*.svs"))
    for slide in whole_slides:
        with use_temporary_home() as directory:
            print_section(slide.name, time_real_slide(slide, directory))
    others = sorted(path for pattern in ("*.svs", "*.ome.tif") for path in Path(data, "slides").glob(pattern))
    for assay in (BREAST_ASSAY, CELL_ASSAY):
        with use_temporary_home():
            print_section(f"Stored size by {assay}", measure_stored_sizes([*whole_slides, *others], assay))


def print_section(title: str, measurements: list[Measurement]) -> None:
    print(f"\n{title}\n")
    print_measurements(measurements)


def time_timing_slide(slide: Path, directory: Path) -> list[Measurement]:
    breast, tissue = time_breast_route(slide, directory)
    mm2 = compute_area_mm2(tissue)
    cost = time_pdl1("score", slide, "--assay", CELL_ASSAY)
    per_mm2, segmenting = cost.cpu_seconds / mm2, time_histomicstk_per_mm2(slide, tissue)
    return [
        *breast,
        Measurement(f"Cell route: one slide of {mm2:.0f} mm2, from a cold start", cost.seconds, "s"),
        *compare_with_openslide(slide, tissue, per_mm2, at_most=2.5),
        Measurement("HistomicsTK, only segmenting nuclei: CPU", segmenting, "s/mm2"),
        Measurement("... over ours", segmenting / per_mm2, "times", at_least=7),
        Measurement("Cell route: a worker's memory", cost.peak_gib, "GiB", at_most=MAX_WORKER_GIB),
    ]


def time_real_slide(slide: Path, directory: Path) -> list[Measurement]:
    """The targets apply to the 40x timing slide, so these small 20x scans have none for speed."""
    breast, tissue = time_breast_route(slide, directory, has_targets=False)
    copies = [write_mosaic(slide, directory / f"cells-{index}.svs") for index in range(3)]
    one, two = (
        time_pdl1("score", *batch, "--assay", CELL_ASSAY, PDL1_WORKERS="1")
        for batch in (copies[:1], copies[1:])
    )
    mm2 = compute_area_mm2(tissue)
    return [
        *breast,
        Measurement(f"Cell route: one slide of {mm2:.1f} mm2, from a cold start", one.seconds, "s"),
        Measurement("Cell route: each further slide", two.seconds - one.seconds, "s"),
        *compare_with_openslide(slide, tissue, (two.cpu_seconds - one.cpu_seconds) / mm2),
    ]


def time_breast_route(
    slide: Path, directory: Path, *, has_targets: bool = True
) -> tuple[list[Measurement], np.ndarray]:
    """Return the measurements and the tissue mask."""
    warm_up, *copies = (
        write_mosaic(slide, directory / f"copy-{index}.svs")
        for index in range(2 * FIRST_BATCH_SIZE + EXTRA_SLIDE_COUNT + 1)
    )
    time_pdl1("score", warm_up, "--assay", BREAST_ASSAY)
    with open_stored_slide(resolve_slide_id(warm_up.stem)) as stored:
        tissue = stored.load("tissue_mask", Tissue).mask
    os.sync()  # so that writing the copies is not timed
    first, larger = (
        time_pdl1("score", *batch, "--assay", BREAST_ASSAY)
        for batch in (copies[:FIRST_BATCH_SIZE], copies[FIRST_BATCH_SIZE:])
    )
    marginal_seconds = (larger.seconds - first.seconds) / EXTRA_SLIDE_COUNT
    marginal_cpu_seconds = (larger.cpu_seconds - first.cpu_seconds) / EXTRA_SLIDE_COUNT
    rerun = time_pdl1("score", *copies, "--assay", BREAST_ASSAY)
    paper_seconds = time_paper_method(slide, tissue)
    tiling = json.loads(
        time_command(*external_tools.build_tool_command("tiatoolbox"), slide).output.splitlines()[-1]
    )
    paper_target, tiling_target = (100, 5) if has_targets else (None, None)
    return [
        Measurement(f"Breast route: {FIRST_BATCH_SIZE} slides, from a cold start", first.seconds, "s"),
        Measurement("Breast route: each further slide", marginal_seconds, "s"),
        Measurement("Breast route: each further slide, CPU", marginal_cpu_seconds, "s"),
        Measurement(f"Breast route: {len(copies)} unchanged slides again", rerun.seconds, "s", at_most=2),
        Measurement("The paper's tile-by-tile method", paper_seconds, "s"),
        Measurement(
            "... over our further slide", paper_seconds / marginal_seconds, "times", at_least=paper_target
        ),
        Measurement(f"TIAToolbox, only cutting {tiling['tiles']:,} tiles", tiling["seconds"], "s"),
        Measurement(
            "... over our further slide",
            tiling["seconds"] / marginal_seconds,
            "times",
            at_least=tiling_target,
        ),
        Measurement("Breast route: a worker's memory", larger.peak_gib, "GiB", at_most=MAX_WORKER_GIB),
    ], tissue


def compare_with_openslide(
    slide: Path, tissue: np.ndarray, cpu_seconds_per_mm2: float, at_most: float | None = None
) -> list[Measurement]:
    reading = time_openslide_read(slide, tissue) / compute_area_mm2(tissue)
    return [
        Measurement("Cell route: CPU", cpu_seconds_per_mm2, "s/mm2"),
        Measurement("OpenSlide, only reading the tissue: CPU", reading, "s/mm2"),
        Measurement("... ours over that", cpu_seconds_per_mm2 / reading, "times", at_most=at_most),
    ]


def measure_stored_sizes(scans: list[Path], assay: str) -> list[Measurement]:
    """Count every file of each slide in the data directory, as a multiple of its scan's size."""

    def measure_ratio(scan: Path) -> float:
        slide_id = resolve_slide_id(get_file_stem(scan))
        paths = (*get_slide_directory(slide_id).rglob("*"), *get_cache_directory(slide_id).rglob("*"))
        return sum(path.stat().st_size for path in paths if path.is_file()) / scan.stat().st_size

    time_pdl1("score", *scans, "--assay", assay, "--mpp", FALLBACK_MPP)
    before = list(map(measure_ratio, scans))
    time_pdl1("prune", "--all", "--yes")
    return [
        measurement
        for scan, ratio in zip(scans, before, strict=True)
        for measurement in (
            Measurement(f"{scan.name}, {scan.stat().st_size / 1e6:.1f} MB", ratio, "times", at_most=1.5),
            Measurement("... after pruning", measure_ratio(scan), "times", at_most=0.4),
        )
    ]


def compute_area_mm2(tissue: np.ndarray) -> float:
    return tissue.sum() * (TILE_UM / 1000) ** 2


def time_paper_method(path: Path, tissue: np.ndarray) -> float:
    """Time the paper's ROI pass (all tiles) and histogram pass (ROI), extrapolated from sampled rows."""
    slide, side = open_with_tile_side(path)
    start = time.perf_counter()
    for color, tiles in ((WHITE, np.ones_like(tissue)), (BASE_BROWN, tissue)):
        for row, column in np.argwhere(tiles[::ROW_STRIDE]).tolist():
            tile = slide.read_region((column * side, row * ROW_STRIDE * side), 0, (side, side))
            compute_color_distance(
                color, np.asarray(tile.convert("RGB").resize((64, 64), Image.Resampling.BOX))
            )
    return (time.perf_counter() - start) * ROW_STRIDE


def time_openslide_read(path: Path, tissue: np.ndarray) -> float:
    slide, side = open_with_tile_side(path)
    start = time.process_time()
    for row, tiles in enumerate(tissue):
        for (run,) in ndimage.find_objects(ndimage.label(tiles)[0]):
            slide.read_region((run.start * side, row * side), 0, ((run.stop - run.start) * side, side))
    return time.process_time() - start


def time_histomicstk_per_mm2(path: Path, tissue: np.ndarray) -> float:
    _, side = open_with_tile_side(path)
    centres = np.argwhere(ndimage.minimum_filter(tissue, COMPARISON_FIELD_TILES + 1))
    corners = (
        np.random.default_rng(0).choice(centres, COMPARISON_FIELD_COUNT)[:, ::-1]
        - COMPARISON_FIELD_TILES // 2
    ) * side
    run = time_command(
        *external_tools.build_tool_command("histomicstk"),
        path,
        COMPARISON_FIELD_TILES * side,
        corners.tolist(),
    )
    mm2 = COMPARISON_FIELD_COUNT * (COMPARISON_FIELD_TILES * TILE_UM / 1000) ** 2
    return json.loads(run.output.splitlines()[-1])["cpu_seconds"] / mm2


def open_with_tile_side(path: Path) -> tuple[openslide.OpenSlide, int]:
    """Return the open slide and the tile side in level 0 pixels."""
    slide = openslide.OpenSlide(path)
    return slide, round(TILE_UM / float(slide.properties[openslide.PROPERTY_NAME_MPP_X]))
