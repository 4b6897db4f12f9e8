"""Measure nucleus detection on real IHC for docs/cell-finder.md.

python -m benchmarks.ihc_detection [SECTION ...] [--weights FILE], with PDL1_REFERENCE_DATA set.
ihc_points.csv holds model-labelled points in the slides' own pixels. It marks clear cases only.
"""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from benchmarks.cell_accuracy import (
    FIELD_MPP,
    Row,
    add_stain,
    compress_jpeg,
    detect_image_cells,
    find_field_nuclei,
    find_image_tissue,
    read_her2_cores,
    resample_image,
    run_sections,
    summarize_counts,
)
from pdl1_assets.analysis.cells.detector import Detector
from pdl1_assets.analysis.cells.matching import MATCH_UM, DetectionCounts, match_centres
from pdl1_assets.analysis.cells.tps import is_positive
from pdl1_assets.analysis.tissue.stains import HAEMATOXYLIN, compute_dab_density, compute_haematoxylin_density
from pdl1_assets.domain.arrays import FloatArray, RgbArray
from pdl1_assets.domain.cells import CELL_MPP, Cells, TpsConfig
from pdl1_assets.formats.nucleus_sets import read_rgb
from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets.store.networks import load_nucleus_detector

# (left, top, right, bottom) in slide pixels. None overlaps detector_datasets.TRAINING_REGIONS_PX.
REGIONS_PX = {
    "report": {
        "cd20-core": [(3700, 5800, 4700, 6900), (5700, 9200, 6900, 10400)],
        "gastric-diffuse-brown": [(4600, 3800, 5600, 4800)],
    },
    "selection": {
        "cd20-core": [(7000, 12050, 8000, 12850)],
        "gastric-diffuse-brown": [(3900, 3900, 4460, 4700)],
    },
}
DARK_DAB_DENSITY = 0.6
PDL1_MATCH_UM = 5


def get_centres(cells: Cells) -> FloatArray:
    return np.column_stack([cells.x_um, cells.y_um])


def count_on_dark_dab(rgb: RgbArray, cells: Cells) -> int:
    density = cv2.blur(compute_dab_density(rgb, find_image_tissue(rgb).glass), (3, 3))
    columns, rows = (get_centres(cells) / CELL_MPP).astype(int).T
    return int((density[rows, columns] > DARK_DAB_DENSITY).sum())


def measure_regions(data: Path, weights: Path, split: str) -> Iterator[Row]:
    detector, points = load_nucleus_detector(weights), pd.read_csv(Path(__file__).with_name("ihc_points.csv"))
    for slide, regions in REGIONS_PX[split].items():
        counts: Counter[str] = Counter()
        for left, top, right, bottom in regions:
            with open_slide_image(data / "whole-slides" / f"{slide}.svs") as scan:
                assert scan.stated_mpp is not None
                mpp = scan.stated_mpp[0]
                x0, y0, x1, y1 = (round(value * mpp / CELL_MPP) for value in (left, top, right, bottom))
                rgb = scan.resample_to_mpp(mpp, CELL_MPP)[y0:y1, x0:x1]
            cells = detect_image_cells(rgb, detector)
            counts.update({"detections": len(cells), "on dark DAB": count_on_dark_dab(rgb, cells)})
            inside = (
                (points.slide == slide) & points.x_px.between(left, right) & points.y_px.between(top, bottom)
            )
            for kind, rows in points[inside].groupby("kind"):
                points_um = rows[["x_px", "y_px"]].to_numpy() * mpp - np.array([x0, y0]) * CELL_MPP
                found, _ = match_centres(get_centres(cells), points_um)
                counts.update({str(kind): len(rows), f"{kind} found": len(found)})
                if kind == "ringed":
                    counts["ringed positive"] += int(
                        is_positive(cells.brown_fraction[found], TpsConfig()).sum()
                    )
        yield {"slide": slide, **counts}


def measure_report_regions(data: Path, weights: Path) -> Iterator[Row]:
    """Model-labelled points in regions that were used neither for training nor for model selection."""
    return measure_regions(data, weights, "report")


def measure_selection_regions(data: Path, weights: Path) -> Iterator[Row]:
    """Model-labelled points in the regions for choosing between candidates."""
    return measure_regions(data, weights, "selection")


def measure_pdl1_field(data: Path, weights: Path) -> Iterator[Row]:
    """Published points on real PD-L1, matched within 5 um."""
    points = pd.read_csv(data / "pdl1-fields" / "points.csv")
    cells = detect_image_cells(
        read_rgb(data / "pdl1-fields" / "lung-positive.png"), load_nucleus_detector(weights)
    )
    points_um = points[["x_px", "y_px"]].to_numpy() * CELL_MPP
    found, marked = match_centres(get_centres(cells), points_um, PDL1_MATCH_UM)
    tumour = found[points.cell_class.to_numpy()[marked] == "tumor_positive"]
    yield {
        **summarize_counts(DetectionCounts(len(found), len(cells), len(points))),
        "tumour cells found": len(tumour),
        "of them positive": is_positive(cells.brown_fraction[tumour], TpsConfig()).mean(),
    }


def measure_ki67_fields(data: Path, weights: Path) -> Iterator[Row]:
    """Unstained nuclei in Ki-67 fields. Stained nuclei, and the detections on them, count neither way."""
    return evaluate_ki67_fields(data, load_nucleus_detector(weights))


def evaluate_ki67_fields(data: Path, detector: Detector) -> Iterator[Row]:
    for name in ("cells-bcdata", "cells-deepliif"):
        unstained, stained = DetectionCounts(), DetectionCounts()
        for image, points in pd.read_csv(data / name / "points.csv").groupby("image"):
            nuclei = find_field_nuclei(read_rgb(data / name / str(image)), detector)
            _, marked = match_centres(nuclei.centres_um, points[["x_px", "y_px"]].to_numpy() * FIELD_MPP)
            is_stained = points.positive.to_numpy(bool)
            ignored = int(is_stained[marked].sum())
            unstained += DetectionCounts(
                len(marked) - ignored, len(nuclei) - ignored, int((~is_stained).sum())
            )
            stained += DetectionCounts(ignored, ignored, int(is_stained.sum()))
        yield {"set": name, **summarize_counts(unstained), "stained nuclei found": stained.recall}


def perturb_image(rgb: RgbArray) -> Iterator[tuple[str, RgbArray]]:
    haematoxylin = compute_haematoxylin_density(rgb, find_image_tissue(rgb).glass).clip(0)
    for factor in (0.5, 3):
        yield f"counterstain x {factor}", add_stain(rgb, (factor - 1) * haematoxylin, HAEMATOXYLIN)
    for gamma in (0.7, 1.4):
        yield f"gamma {gamma}", (255 * (np.arange(256) / 255) ** gamma).round().astype(np.uint8)[rgb]
    yield "JPEG 50", compress_jpeg(rgb)


def measure_her2_stability(data: Path, weights: Path) -> Iterator[Row]:
    """The central 0.26 mm2 of each HER2 core: change in the count, and the fraction of nuclei found again."""
    detector = load_nucleus_detector(weights)
    for name, at_40x in read_her2_cores(data):
        rgb = resample_image(at_40x[1700:3748, 1700:3748], FIELD_MPP)
        reference = get_centres(detect_image_cells(rgb, detector))
        for change, image in perturb_image(rgb):
            found = get_centres(detect_image_cells(image, detector))
            yield {
                "core": name,
                "change": change,
                "nuclei": len(reference),
                "count, % moved": 100 * (len(found) / len(reference) - 1),
                "found again": np.mean(KDTree(found).query(reference)[0] <= MATCH_UM),
            }


def main() -> None:
    run_sections(
        [
            measure_report_regions,
            measure_selection_regions,
            measure_pdl1_field,
            measure_ki67_fields,
            measure_her2_stability,
        ],
        __doc__,
    )


if __name__ == "__main__":
    main()
