"""Measure TPS* on real IHC, and its stability under changes of gamma and counterstain.

python -m benchmarks.membrane_stain, with PDL1_REFERENCE_DATA set. All figures are development checks.
"""

import os
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.cell_accuracy import (
    FIELD_MPP,
    add_stain,
    detect_image_cells,
    find_image_tissue,
    read_her2_cores,
    resample_image,
)
from benchmarks.cell_scoring import score_cells
from pdl1_assets.analysis.tissue.stain_model import estimate_stain_model
from pdl1_assets.analysis.tissue.stains import separate_stains
from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.cells import CELL_MPP
from pdl1_assets.domain.scores import Score
from pdl1_assets.domain.tissue import TILE_STORE_MPP
from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets.store.networks import load_nucleus_detector


def alter_colours(rgb: RgbArray) -> Iterator[tuple[str, RgbArray]]:
    for gamma in (0.7, 1.4):
        yield f"gamma {gamma}", (255 * (np.arange(256) / 255) ** gamma).round().astype(np.uint8)[rgb]
    model = estimate_stain_model(resample_image(rgb, CELL_MPP, TILE_STORE_MPP), find_image_tissue(rgb))
    haematoxylin_od = separate_stains(rgb, model)[0].clip(0)
    for factor in (0.5, 3):
        yield f"counterstain x {factor}", add_stain(rgb, (factor - 1) * haematoxylin_od, model.haematoxylin)


def print_score(name: str, score: Score) -> None:
    if score.value is None:
        print(f"{name:32}{score.reason}", flush=True)
        return
    flag = "borderline" if score.borderline else ""
    print(f"{name:32}{score.value:5.1f} ({score.ci_low:.1f} to {score.ci_high:.1f}) {flag}", flush=True)


def main() -> None:
    if not (data_directory := os.environ.get("PDL1_REFERENCE_DATA")):
        print("Skipped: PDL1_REFERENCE_DATA is not set.")
        return
    nucleus_detector, borderline_count, unflagged_count = load_nucleus_detector(), 0, 0
    for name, at_40x in read_her2_cores(Path(data_directory)):
        rgb = resample_image(at_40x, FIELD_MPP)
        unaltered = score_cells(detect_image_cells(rgb, nucleus_detector))
        print_score(name, unaltered)
        borderline_count += bool(unaltered.borderline)
        for change, altered_rgb in alter_colours(rgb):
            score = score_cells(detect_image_cells(altered_rgb, nucleus_detector))
            print_score(f"  {change}", score)
            unflagged_count += score.category not in (None, unaltered.category) and not score.borderline
    print(f"Unaltered cores that are borderline: {borderline_count} (target: at most 1)")
    print(f"Changes of category that are not borderline: {unflagged_count} (target: 0)")
    with open_slide_image(Path(data_directory, "whole-slides", "gastric-diffuse-brown.svs")) as scan:
        assert scan.stated_mpp is not None
        rgb = scan.resample_to_mpp(scan.stated_mpp[0], CELL_MPP)[:, :]
    print_score("gastric-diffuse-brown", score_cells(detect_image_cells(rgb, nucleus_detector)))


if __name__ == "__main__":
    main()
