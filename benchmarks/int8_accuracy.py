"""The shipped detector in int8 against float32, on the real images of PDL1_REFERENCE_DATA."""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.cell_accuracy import (
    compute_tps_star,
    detect_image_cells,
    evaluate_outlines,
    read_real_images,
)
from benchmarks.harness import Measurement, print_measurements
from benchmarks.ihc_detection import evaluate_ki67_fields
from pdl1_assets.analysis.cell_classes.features import compute_cell_features
from pdl1_assets.analysis.cell_review.population import find_stained_cells
from pdl1_assets.analysis.cells.detector import Detector
from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.cell_classes import (
    IMMUNE,
    LOG_ODDS_STEP,
    TUMOR,
    compute_probabilities,
    dequantize_values,
    select_classes,
)
from pdl1_assets.domain.cells import CELL_MPP, TpsConfig
from pdl1_assets.domain.tissue import DabConfig
from pdl1_assets.formats.nucleus_sets import list_image_paths, read_labelled_fields, read_rgb
from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets.store.cell_classifiers import load_cell_classifier
from pdl1_assets.store.networks import load_detector_network, load_int8_detector

MAX_SCORE_CHANGE, MAX_F1_CHANGE = 1, 0.005
MIN_TUMOR_CELL_COUNT = 100


def compute_scores(rgb: RgbArray, detector: Detector) -> dict[str, float]:
    """TPS and CPS use the shipped classifier's classes, without a review."""
    cells, size_um = detect_image_cells(rgb, detector), (rgb.shape[1] * CELL_MPP, rgb.shape[0] * CELL_MPP)
    codes = compute_cell_features(cells, size_um, load_cell_classifier()).log_odds_codes
    classes = select_classes(compute_probabilities(dequantize_values(codes, LOG_ODDS_STEP)))
    stained = find_stained_cells(cells, TpsConfig(), DabConfig())
    tumor, immune = (np.sum(stained[each] & (classes == each)) for each in (TUMOR, IMMUNE))
    tumor_count = np.sum(classes == TUMOR)
    percent = 100 / tumor_count if tumor_count >= MIN_TUMOR_CELL_COUNT else np.nan
    return {
        "cells": len(cells),
        "TPS*": compute_tps_star(cells),
        "TPS": tumor * percent,
        "CPS": np.minimum((tumor + immune) * percent, 100),
    }


def compare_scores(rgb: RgbArray) -> pd.DataFrame:
    """The last column shows how much a score depends on the position of the pixel grid alone."""
    float32, shifted = load_detector_network(), np.pad(rgb, ((1, 0), (1, 0), (0, 0)), "edge")[:-1, :-1]
    return pd.DataFrame(
        {
            "float32": compute_scores(rgb, float32),
            "int8": compute_scores(rgb, load_int8_detector()),
            "shifted": compute_scores(shifted, float32),
        }
    )


def compute_f1_scores(data: Path, detector: Detector) -> dict[str, float]:
    monuseg = evaluate_outlines(read_labelled_fields(data / "nuclei-monuseg"), detector)
    return {"nuclei-monuseg": monuseg["F1"]} | {
        row["set"]: row["F1"] for row in evaluate_ki67_fields(data, detector)
    }


def read_images(data: Path) -> Iterator[tuple[str, RgbArray]]:
    yield from read_real_images(data)
    for path in list_image_paths(data / "pdl1-fields"):
        yield path.stem, read_rgb(path)
    for path in sorted((data / "whole-slides").glob("*.svs")):
        with open_slide_image(path) as scan:
            assert scan.stated_mpp is not None
            yield path.stem, scan.resample_to_mpp(scan.stated_mpp[0], CELL_MPP)[:, :]


def main() -> None:
    if not (directory := os.environ.get("PDL1_REFERENCE_DATA")):
        print("Skipped: PDL1_REFERENCE_DATA does not name the public reference data.")
        return
    data = Path(directory)
    scores = pd.concat({name: compare_scores(rgb) for name, rgb in read_images(data)})
    float32, int8 = (compute_f1_scores(data, load()) for load in (load_detector_network, load_int8_detector))
    print(scores.unstack(sort=False).round(1).to_string(na_rep="-"), "\n")
    changes = scores.sub(scores["float32"], axis=0).abs().dropna().swaplevel()
    measurements = []
    for name in ("TPS*", "TPS", "CPS"):
        largest, label = changes.loc[name].max(), f"{name}: largest change on {len(changes.loc[name])} images"
        measurements += [
            Measurement(label, largest["int8"], "points", at_most=MAX_SCORE_CHANGE),
            Measurement("... in float32, with the image shifted by one pixel", largest["shifted"], "points"),
        ]
    for name, f1 in float32.items():
        measurements.append(
            Measurement(
                f"F1 on {name}: change from {f1:.3f}", abs(int8[name] - f1), "", at_most=MAX_F1_CHANGE
            )
        )
    print_measurements(measurements)
