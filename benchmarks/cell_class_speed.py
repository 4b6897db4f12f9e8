"""Time the cell classifier against cell detection, and a refit of a million cells, on synthetic tissue."""

import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.cell_accuracy import detect_image_cells
from benchmarks.cell_classes import predict_image_classes
from benchmarks.harness import Measurement, print_measurements
from pdl1_assets.analysis.cell_classes.features import compute_cell_features
from pdl1_assets.demo.synthetic_slides import generate_carcinoma_slide
from pdl1_assets.domain.cell_classes import CellClasses, CellFeatures, TaughtCells
from pdl1_assets.domain.cells import Cells
from pdl1_assets.reports.previews import encode_preview_jpeg
from pdl1_assets.steps.cell_classes import cell_classes
from pdl1_assets.store.cell_classifiers import load_cell_classifier
from pdl1_assets.store.networks import load_nucleus_detector
from pdl1_assets.store.results import StoredResult

SIDE_UM, CELL_COUNT = 1024, 1_000_000
TAUGHT_COUNTS = (0, 30, 5000)


def time_call(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    start = time.perf_counter()
    return function(*arguments), time.perf_counter() - start


def tile_cells(cells: Cells) -> tuple[Cells, float]:
    """Repeat `cells` on a square grid up to CELL_COUNT. Return them, and the grid's side in micrometres."""
    copies_per_side = math.ceil(math.sqrt(CELL_COUNT / len(cells)))
    copies, indices = np.divmod(np.arange(CELL_COUNT), len(cells))
    tiled = Cells(**{name: column[indices] for name, column in vars(cells).items()})
    y_um, x_um = np.float32(SIDE_UM) * np.array(np.divmod(copies, copies_per_side), np.float32)
    # Exact copies would compress, and so be read and written, far better than real cells.
    radii_um = tiled.radii_um * np.random.default_rng(0).uniform(0.9, 1.1, tiled.radii_um.shape).astype(
        np.float32
    )
    return replace(
        tiled, x_um=tiled.x_um + x_um, y_um=tiled.y_um + y_um, radii_um=radii_um
    ), copies_per_side * SIDE_UM


def refit_stored_cells(stored: dict[type, StoredResult], taught: TaughtCells) -> None:
    """Do what a run does for the step: read its inputs, compute, and write its value and preview."""
    output = cell_classes.compute(stored[Cells].load(), stored[CellFeatures].load(), taught)
    stored[CellClasses].save(output.value)
    stored[CellClasses].save_preview(encode_preview_jpeg(output.preview))


def main() -> None:
    rgb, detector = generate_carcinoma_slide(30, seed=0, side_um=SIDE_UM).rgb, load_nucleus_detector()
    predict_image_classes(rgb, detect_image_cells(rgb[512:1024, 512:1024].copy(), detector))
    field, detection_seconds = time_call(detect_image_cells, rgb, detector)
    field_seconds = time_call(predict_image_classes, rgb, field)[1]
    cells, side_um = tile_cells(field)
    features, feature_seconds = time_call(
        compute_cell_features, cells, (side_um, side_um), load_cell_classifier()
    )
    measurements = []
    with tempfile.TemporaryDirectory() as directory:
        stored = {
            kind: StoredResult(Path(directory), kind.__name__, "0", kind)
            for kind in (Cells, CellFeatures, CellClasses)
        }
        stored[Cells].save(cells)
        feature_seconds += time_call(stored[CellFeatures].save, features)[1]
        for count in TAUGHT_COUNTS:
            rng = np.random.default_rng(0)
            indices = rng.choice(CELL_COUNT, count)
            taught = TaughtCells(cells.x_um[indices], cells.y_um[indices], rng.integers(0, 3, count))
            seconds = time_call(refit_stored_cells, stored, taught)[1]
            measurements.append(
                Measurement(f"Refit a million cells to {count:,} taught", seconds, "s", at_most=3)
            )
        size_bytes = sum(stored[kind].path.stat().st_size for kind in (CellFeatures, CellClasses))
    slide_seconds = (feature_seconds + measurements[0].value) * len(field) / CELL_COUNT
    print_measurements(
        [
            Measurement(
                f"Classing {len(field):,} cells, relative to detection",
                100 * field_seconds / detection_seconds,
                "%",
                at_most=15,
            ),
            Measurement(
                "Classing a million cells, relative to detection",
                100 * slide_seconds / detection_seconds,
                "%",
                at_most=15,
            ),
            Measurement("Classifier on a million cells, one thread", feature_seconds, "s"),
            *measurements,
            Measurement("Stored features and classes", size_bytes / CELL_COUNT, "bytes a cell"),
        ]
    )
