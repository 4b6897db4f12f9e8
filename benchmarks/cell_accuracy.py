"""Measure the nucleus detector and TPS* for docs/cell-finder.md.

python -m benchmarks.cell_accuracy [SECTION ...] [--weights FILE], with PDL1_REFERENCE_DATA set.
"""

import argparse
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from scipy import ndimage

from benchmarks.cell_scoring import score_cells
from pdl1_assets.analysis.cells.detector import Detector
from pdl1_assets.analysis.cells.matching import DetectionCounts, match_centres
from pdl1_assets.analysis.cells.nuclei import find_nuclei
from pdl1_assets.analysis.cells.outlines import Nuclei, draw_labels, trace_labels
from pdl1_assets.analysis.cells.pipeline import CellPipeline, run_cell_pipeline
from pdl1_assets.analysis.cells.tps import is_positive
from pdl1_assets.analysis.tissue.mask import find_tissue
from pdl1_assets.analysis.tissue.stain_model import estimate_stain_model
from pdl1_assets.analysis.tissue.stains import DAB, HAEMATOXYLIN, compute_haematoxylin_density
from pdl1_assets.demo.synthetic_slides import generate_lymphoma_slide
from pdl1_assets.domain.arrays import Color, FloatArray, IntArray, RgbArray
from pdl1_assets.domain.cells import CELL_MPP, Cells, LabelledField, MembraneConfig, TpsConfig
from pdl1_assets.domain.tissue import (
    OVERVIEW_MPP,
    TILE_STORE_MPP,
    DabConfig,
    SlidePixels,
    Tissue,
    TissueConfig,
)
from pdl1_assets.formats.nucleus_sets import list_image_paths, read_labelled_fields, read_rgb
from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets.store.networks import BUNDLED_DETECTOR_PATH, load_nucleus_detector

FIELD_MPP = 0.25
Row = dict[str, object]


def resample_image(rgb: RgbArray, mpp: float, target_mpp: float = CELL_MPP) -> RgbArray:
    scale = mpp / target_mpp
    return np.asarray(cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA), np.uint8)


def find_image_tissue(rgb: RgbArray) -> Tissue:
    pixels = SlidePixels(
        resample_image(rgb, CELL_MPP, TILE_STORE_MPP), resample_image(rgb, CELL_MPP, OVERVIEW_MPP)
    )
    return find_tissue(pixels, TissueConfig())


def detect_image_cells(rgb: RgbArray, detector: Detector) -> Cells:
    tissue = find_image_tissue(rgb)
    stain_model = estimate_stain_model(resample_image(rgb, CELL_MPP, TILE_STORE_MPP), tissue)
    return run_cell_pipeline(
        rgb, rgb, tissue, stain_model, CellPipeline(detector), MembraneConfig(), DabConfig()
    )


def compute_tps_star(cells: Cells) -> float:
    score = score_cells(cells).value
    return np.nan if score is None else score


def find_field_nuclei(field_rgb: RgbArray, detector: Detector) -> Nuclei:
    rgb = resample_image(field_rgb, FIELD_MPP)
    return find_nuclei(rgb, find_image_tissue(rgb).glass, detector)


def add_stain(rgb: RgbArray, density: FloatArray, stain: Color) -> RgbArray:
    return np.asarray(rgb * 10 ** (-density[..., None] * stain)).round().clip(0, 255).astype(np.uint8)


def summarize_counts(counts: DetectionCounts) -> Row:
    return {
        "labelled": counts.labelled,
        "precision": counts.precision,
        "recall": counts.recall,
        "F1": counts.f1,
    }


def evaluate_outlines(fields: Sequence[LabelledField], detector: Detector) -> Row:
    counts, pixel_dice = DetectionCounts(), []
    nucleus_dice: list[float] = []
    areas: list[float] = []
    for field in fields:
        found, labelled = find_field_nuclei(field.rgb, detector), trace_labels(field.labels, FIELD_MPP)
        ours, theirs = match_centres(found.centres_um, labelled.centres_um)
        counts += DetectionCounts(len(ours), len(found), len(labelled))
        drawn = draw_labels(found, field.labels.shape, FIELD_MPP)
        inside, truly_inside = drawn > 0, field.labels > 0
        pixel_dice.append(2 * (inside & truly_inside).sum() / (inside.sum() + truly_inside.sum()))
        label = np.unique(field.labels[truly_inside])[theirs]
        partner = np.full(len(found) + 1, -1)
        partner[ours + 1] = label
        shared = np.bincount(drawn[partner[drawn] == field.labels], minlength=len(partner))[ours + 1]
        sizes = np.bincount(drawn.ravel(), minlength=len(partner))[ours + 1]
        nucleus_dice.extend(2 * shared / (sizes + np.bincount(field.labels.ravel())[label]))
        areas.extend(found.area_um2)
    dice = {"Dice, all pixels": np.mean(pixel_dice), "Dice, matched nuclei": np.mean(nucleus_dice)}
    return {**summarize_counts(counts), **dice, "median area": np.median(areas)}


def measure_detection(data: Path, weights: Path) -> Iterator[Row]:
    """Detection within 4 um, and outlines, on H&E that was not used in training."""
    fields = read_labelled_fields(data / "nuclei-monuseg")
    yield {"set": "nuclei-monuseg", **evaluate_outlines(fields, load_nucleus_detector(weights))}


def restain_as_counterstain(field: LabelledField) -> RgbArray:
    """Eosin hardly absorbs red, so the red channel approximates haematoxylin."""
    red = np.log10(np.percentile(field.rgb[..., 0], 99.5) / field.rgb[..., 0].clip(1)).clip(0)
    return add_stain(np.full_like(field.rgb, 240), 0.5 * red / np.median(red[field.labels > 0]), HAEMATOXYLIN)


def draw_stain_pattern(labels: IntArray, pattern: str) -> FloatArray:
    """Cells extend 2 um beyond their nuclei. This shares no code with the restaining used in training."""
    distance, nearest = ndimage.distance_transform_edt(labels == 0, FIELD_MPP, return_indices=True)
    cell = np.where(distance <= 2, labels[tuple(nearest)], 0)
    painted = (cell > 0) & (labels == 0)
    if pattern == "membrane":
        painted &= ndimage.morphological_gradient(cell, size=7) > 0
    return np.asarray(ndimage.gaussian_filter(painted.astype(np.float32), 1))


def measure_stain_bias(fields: Sequence[LabelledField], detector: Detector) -> Iterator[Row]:
    plain = [LabelledField(field.name, restain_as_counterstain(field), field.labels) for field in fields]
    rows = [{"stain": "none", "density": 0.0, **evaluate_outlines(plain, detector)}]
    for pattern in ("membrane", "cytoplasm"):
        patterns = [draw_stain_pattern(field.labels, pattern) for field in plain]
        for density in (0.2, 0.5, 1.0, 2.0):
            stained = [
                LabelledField(field.name, add_stain(field.rgb, density * painted, DAB), field.labels)
                for field, painted in zip(plain, patterns, strict=True)
            ]
            rows.append({"stain": pattern, "density": density, **evaluate_outlines(stained, detector)})
    table = pd.DataFrame(rows)[["stain", "density", "precision", "recall", "median area"]]
    table["recall, points moved"] = 100 * (table["recall"] - table["recall"][0])
    table["area, % moved"] = 100 * (table["median area"] / table["median area"][0] - 1)
    yield from table.to_dict("records")


def measure_painted_stain(data: Path, weights: Path) -> Iterator[Row]:
    """Synthetic DAB around MoNuSeg's labelled nuclei."""
    return measure_stain_bias(read_labelled_fields(data / "nuclei-monuseg"), load_nucleus_detector(weights))


def read_her2_cores(data: Path) -> Iterator[tuple[str, RgbArray]]:
    for path in list_image_paths(data / "membrane-her2"):
        yield path.stem, read_rgb(path)


def read_real_images(data: Path) -> Iterator[tuple[str, RgbArray]]:
    """Yield unlabelled IHC at CELL_MPP, by name."""
    for name, rgb in read_her2_cores(data):
        yield name, resample_image(rgb, FIELD_MPP)
    for path in list_image_paths(data / "ihc-fields"):
        yield path.stem, resample_image(read_rgb(path), FIELD_MPP)
    for path in sorted((data / "slides").glob("ki67-*.ome.tif")):
        with open_slide_image(path) as scan:
            assert scan.stated_mpp is not None
            yield path.name, scan.resample_to_mpp(scan.stated_mpp[0], CELL_MPP)[:, :]


def measure_real_images(data: Path, weights: Path) -> Iterator[Row]:
    """Cells and their positive fraction. HER2 stains membranes, Ki-67 only nuclei."""
    detector = load_nucleus_detector(weights)
    for name, rgb in read_real_images(data):
        cells = detect_image_cells(rgb, detector)
        positive = 100 * is_positive(cells.brown_fraction, TpsConfig()).mean()
        yield {"image": name, "cells": len(cells), "positive %": positive, "TPS*": compute_tps_star(cells)}


def measure_synthetic(data: Path, weights: Path) -> Iterator[Row]:
    """TPS* of synthetic slides."""
    detector = load_nucleus_detector(weights)
    for seed, tps in enumerate((0, 1, 5, 20, 35, 50, 65, 80, 95, 100), start=7000):
        at_20x, at_40x = (generate_lymphoma_slide(tps, seed, mpp) for mpp in (0.5, 0.25))
        yield {
            "truth": at_20x.truth,
            "20x": compute_tps_star(detect_image_cells(at_20x.rgb, detector)),
            "40x": compute_tps_star(detect_image_cells(resample_image(at_40x.rgb, at_40x.mpp), detector)),
        }


def compress_jpeg(rgb: RgbArray) -> RgbArray:
    _, jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 50])
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB), np.uint8)


def perturb_scan(at_40x: RgbArray) -> Iterator[tuple[str, RgbArray]]:
    rgb = resample_image(at_40x, FIELD_MPP)
    haematoxylin = compute_haematoxylin_density(rgb, find_image_tissue(rgb).glass).clip(0)
    yield "half counterstain", add_stain(rgb, -0.5 * haematoxylin, HAEMATOXYLIN)
    yield "double counterstain", add_stain(rgb, haematoxylin, HAEMATOXYLIN)
    yield "JPEG 50 at 40x", resample_image(compress_jpeg(at_40x), FIELD_MPP)
    yield "JPEG 50 at 20x", compress_jpeg(rgb)
    yield "turned", np.ascontiguousarray(np.rot90(rgb))
    yield "shifted grid", np.pad(rgb, ((37, 0), (61, 0), (0, 0)), mode="edge")


def measure_perturbations(data: Path, weights: Path) -> Iterator[Row]:
    """The change in TPS* under each perturbation, in percentage points."""
    detector, exact = load_nucleus_detector(weights), load_nucleus_detector(weights, full_precision=True)
    painted = [
        (f"synthetic {tps}%", generate_lymphoma_slide(tps, 7100 + tps, FIELD_MPP).rgb) for tps in (5, 50, 90)
    ]
    for name, at_40x in [*painted, *read_her2_cores(data)]:
        rgb = resample_image(at_40x, FIELD_MPP)
        score = compute_tps_star(detect_image_cells(rgb, detector))
        moves = {
            change: compute_tps_star(detect_image_cells(image, detector)) - score
            for change, image in perturb_scan(at_40x)
        }
        yield {
            "slide": name,
            "TPS*": score,
            **moves,
            "float32": compute_tps_star(detect_image_cells(rgb, exact)) - score,
        }


def run_sections(functions: Sequence[Callable[[Path, Path], Iterator[Row]]], description: str | None) -> None:
    """Print a table for each of `functions` that the command line names, or for all."""
    sections = {function.__name__.removeprefix("measure_"): function for function in functions}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", metavar="SECTION", help=", ".join(sections))
    parser.add_argument("--weights", type=Path, default=BUNDLED_DETECTOR_PATH)
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no such section: {', '.join(sorted(unknown))}")
    if not (data := os.environ.get("PDL1_REFERENCE_DATA")):
        print("Skipped: PDL1_REFERENCE_DATA does not name the public reference data.")
        return
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    for name in arguments.sections or sections:
        table = pd.DataFrame(sections[name](Path(data), arguments.weights))
        print(f"\n{sections[name].__doc__}\n{table.round(3).to_string(index=False, na_rep='-')}", flush=True)


def main() -> None:
    run_sections(
        [
            measure_detection,
            measure_painted_stain,
            measure_real_images,
            measure_synthetic,
            measure_perturbations,
        ],
        __doc__,
    )


if __name__ == "__main__":
    main()
