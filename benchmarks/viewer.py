"""The viewer in real Chromium, which shares the machine's cores with it and has no graphics card."""

import statistics
import time
from dataclasses import replace

import numpy as np
from playwright.sync_api import Page, expect

from benchmarks.harness import Measurement, print_measurements, time_pdl1, use_temporary_home
from benchmarks.large_database import LYMPHOMA, fill_database, vacuum_database, write_labels
from benchmarks.timing_slides import prepare_timing_slide
from pdl1_assets.db.slides import resolve_slide_id
from pdl1_assets.demo.synthetic_slides import generate_carcinoma_slide
from pdl1_assets.domain.cell_classes import CELL_CLASS_STEPS
from pdl1_assets.domain.cell_review import DEFAULT_SAMPLE_SIZE
from pdl1_assets.domain.cells import Cells
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.pipeline.graph import STEPS
from pdl1_assets.pipeline.runner import get_stored_result
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.slides.writing import write_svs
from pdl1_assets_tests.browser import draw_box, launch_chromium, open_browser_page, start_viewer

LARGE_CELL_COUNT = 1_000_000
IS_RESCORED_SCRIPT = "() => document.getElementById('message').textContent.startsWith('Scored again')"
PAN_SCRIPT = """async () => {
    const { viewport } = (await import("/static/slide.js")).stage.viewer;
    const frames = [];
    for (let frame = 0; frame < 240; frame++) {
        viewport.panBy(viewport.deltaPointsFromPixels(new OpenSeadragon.Point(8, 3)));
        frames.push(await new Promise(requestAnimationFrame));
    }
    return frames;
}"""
# The pause between keys is under half that of a one-minute review.
ANSWER_SCRIPT = """async (count) => {
    const main = document.querySelector("main"), milliseconds = [];
    for (let index = 0; index < count; index++) {
        await new Promise((resolve) => setTimeout(resolve, 400));
        const start = performance.now(), { cellId } = main.dataset;
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key: "qaas"[index % 4], bubbles: true }));
        do await new Promise(requestAnimationFrame); while (main.dataset.cellId === cellId);
        await new Promise(requestAnimationFrame);
        milliseconds.push(performance.now() - start);
    }
    return milliseconds;
}"""


def main() -> None:
    with use_temporary_home() as directory:
        # A timing slide may be tiled from Ki-67 fields, and a held slide shows no score to wait for.
        (assay_directory := directory / "home/assays").mkdir(parents=True)
        (assay_directory / "timing.toml").write_text(
            f'extends = "{LYMPHOMA}"\n'
            "[staining_limits]\nmax_nuclear_dab_fraction = 1\nmax_stain_reversal = 10\n"
        )
        time_pdl1("score", slide := prepare_timing_slide(directory), "--assay", "timing")
        slide_id = resolve_slide_id(slide.stem)
        with open_stored_slide(slide_id) as stored:
            scan, cells = stored.load("slide_metadata", SlideMetadata), stored.load("cell_table", Cells)
        lung = generate_carcinoma_slide(30, seed=0)
        write_svs(directory / "lung.svs", lung.rgb, lung.mpp)
        time_pdl1("score", directory / "lung.svs", "--assay", "22c3-lung")
        fill_database(directory)
        for assay, sheet in write_labels(directory).items():
            time_pdl1("labels", "import", sheet, "--assay", assay)
        vacuum_database()
        with (
            start_viewer() as base_url,
            launch_chromium() as browser,
            open_browser_page(browser, base_url) as page,
        ):
            page.context.add_cookies([{"name": "pdl1_name", "value": "Timing", "url": base_url}])
            page.goto("/data-docs/")
            measurements = [
                time_worklist(page),
                time_first_image(page, slide_id),
                *time_tiles(page, slide_id, scan),
            ]
            measurements.append(time_exclusion(page, scan, 0.4, f"{len(cells):,} cells"))
            replicate_cells(slide_id, cells)
            measurements.append(time_exclusion(page, scan, 0.5, f"{LARGE_CELL_COUNT:,} cells"))
            measurements += time_panning(page)
            for name, count in (("lung", len(lung.cells)), (slide_id, LARGE_CELL_COUNT)):
                url, size = f"/slides/{resolve_slide_id(name)}", f"{count:,} cells"
                measurements += [*time_gallery(page, url, size), *time_teaching(page, url, size)]
            print_measurements(measurements)


def time_gallery(page: Page, slide_url: str, size: str) -> list[Measurement]:
    page.goto(f"{slide_url}/gallery")
    start = time.perf_counter()
    page.keyboard.press("Enter")
    page.wait_for_function("() => document.querySelector('main').dataset.state === 'cell'")
    first_seconds = time.perf_counter() - start
    milliseconds = page.evaluate(ANSWER_SCRIPT, DEFAULT_SAMPLE_SIZE - 1)
    start = time.perf_counter()
    page.keyboard.press("a")
    page.wait_for_function("() => document.querySelector('main').dataset.state === 'result'")
    return [
        Measurement(f"The gallery's first cell, {size}", first_seconds, "s"),
        Measurement("... the next cell, 95th percentile", np.percentile(milliseconds, 95), "ms", at_most=100),
        Measurement("... the score after the last key", time.perf_counter() - start, "s"),
    ]


def time_teaching(page: Page, slide_url: str, size: str) -> list[Measurement]:
    page.goto(slide_url)
    image = page.evaluate("JSON.parse(document.querySelector('main').dataset.image)")
    page.get_by_role("button", name="Teach: immune").click()
    page.wait_for_load_state("networkidle")
    draw_box(page, *(fraction * image[side] for fraction in (0.3, 0.35) for side in ("width", "height")))
    start = time.perf_counter()
    with page.expect_response("**/cells/counts"):
        page.wait_for_function(IS_RESCORED_SCRIPT)
        refit_seconds = time.perf_counter() - start
    return [
        Measurement(f"The refit and the new score after teaching, {size}", refit_seconds, "s", at_most=3),
        Measurement("... until the overlay has the new classes", time.perf_counter() - start, "s"),
    ]


def time_worklist(page: Page) -> Measurement:
    seconds = []
    for _ in range(5):
        page.goto("/")
        seconds.append(page.evaluate("performance.getEntriesByType('navigation')[0].domInteractive") / 1000)
    return Measurement("The worklist opens, with 10,000 slides", statistics.median(seconds), "s", at_most=0.5)


def time_first_image(page: Page, slide_id: str) -> Measurement:
    page.goto(f"/slides/{slide_id}")
    start_time = page.wait_for_function("() => performance.getEntriesByName('first picture')[0]?.startTime")
    page.wait_for_load_state("networkidle")
    return Measurement("A slide's first image", start_time.json_value() / 1000, "s", at_most=1)


def time_tiles(page: Page, slide_id: str, scan: SlideMetadata) -> list[Measurement]:
    fetch = """async (url) => {
        const start = performance.now();
        const response = await fetch(url, { cache: "no-store" });
        await response.blob();
        return response.ok ? performance.now() - start : NaN;
    }"""
    image = page.evaluate("JSON.parse(document.querySelector('main').dataset.image)")
    layers = {
        "picture": ("jpg", scan.width_px),
        "cells": ("png?kind=positive&kind=negative&kind=uncounted", image["overlaySize"][0]),
    }
    rng, measurements = np.random.default_rng(0), []
    for layer, (suffix, width) in layers.items():
        times = []
        for level in rng.integers(7, size=200):
            column, row = (rng.uniform(0.3, 0.7, 2) * (width >> level) / image["tileSize"]).astype(int)
            times.append(page.evaluate(fetch, f"/slides/{slide_id}/{layer}/{level}/{column}/{row}.{suffix}"))
        measurements.append(
            Measurement(f"A tile of the {layer}, 95th percentile", np.percentile(times, 95), "ms", 50)
        )
    return measurements


def time_exclusion(page: Page, scan: SlideMetadata, offset: float, cells: str) -> Measurement:
    page.get_by_role("button", name="Exclude").click()
    draw_box(
        page,
        *(
            fraction * side
            for fraction in (offset, offset + 0.08)
            for side in (scan.width_px, scan.height_px)
        ),
    )
    start = time.perf_counter()
    page.wait_for_function(IS_RESCORED_SCRIPT)
    seconds = time.perf_counter() - start
    expect(page.locator("#score")).to_be_visible()
    page.wait_for_load_state("networkidle")
    return Measurement(f"The new score after an exclusion, {cells}", seconds, "s", at_most=3)


def replicate_cells(slide_id: str, cells: Cells) -> None:
    """Overwrite the stored cells, and their features and classes, with shifted copies of themselves."""
    copies, indices = np.divmod(np.arange(LARGE_CELL_COUNT), len(cells))
    with open_stored_slide(slide_id) as stored:
        for asset in CELL_CLASS_STEPS:
            result = get_stored_result(STEPS[asset], slide_id, stored.results[asset])
            value = result.load()
            columns = {
                name: column[indices]
                for name, column in vars(value).items()
                if isinstance(column, np.ndarray) and len(column) == len(cells)
            }
            if asset == "cell_table":
                columns["x_um"] += 3 * copies
            result.save(replace(value, **columns))


def time_panning(page: Page) -> list[Measurement]:
    page.locator("[data-zoom='10']").click()
    page.wait_for_timeout(2000)
    frame_intervals = np.diff(page.evaluate(PAN_SCRIPT))
    return [
        Measurement(f"Panning over {LARGE_CELL_COUNT:,} cells", 1000 / frame_intervals.mean(), "frames/s"),
        Measurement("... a frame, 95th percentile", np.percentile(frame_intervals, 95), "ms"),
    ]
