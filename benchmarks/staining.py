"""The staining checks and the IC interval on real images, unaltered and with synthetic faults.

These are development checks: the limits were chosen on the same images. Needs PDL1_REFERENCE_DATA.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Measurement, print_measurements
from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.tissue import TILE_STORE_MPP
from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets_tests import stain_cases as cases
from pdl1_assets_tests.sections import read_sp142_fields

Field = tuple[str, RgbArray, float]
Alteration = Callable[[RgbArray], RgbArray]

FAULTS: dict[str, Alteration] = {
    "0.1 OD of background": cases.add_background,
    "Red and blue swapped": cases.swap_red_and_blue,
    "YCbCr read as RGB": cases.convert_to_ycbcr,
    "Fast red for DAB": partial(cases.replace_chromogen, vector=cases.FAST_RED),
    "AEC for DAB": partial(cases.replace_chromogen, vector=cases.AEC),
}
VARIATIONS: dict[str, Alteration] = {
    "gamma 0.7": partial(cases.apply_gamma, gamma=0.7),
    "gamma 1.4": partial(cases.apply_gamma, gamma=1.4),
    "half the counterstain": partial(cases.multiply_counterstain, factor=0.5),
    "triple the counterstain": partial(cases.multiply_counterstain, factor=3),
}


def main() -> None:
    if not os.environ.get("PDL1_REFERENCE_DATA"):
        print("Skipped: PDL1_REFERENCE_DATA is not set.")
        return
    data_directory = Path(os.environ["PDL1_REFERENCE_DATA"])
    print_measurements([*evaluate_checks(data_directory), *evaluate_interval(data_directory)])


def evaluate_checks(data_directory: Path) -> Iterator[Measurement]:
    fields = list(cases.read_non_nuclear_fields(data_directory))
    slides = [read_slide(data_directory / "whole-slides/cd20-core.svs", 0.526)]
    slides.append(read_slide(data_directory / "whole-slides/gastric-diffuse-brown.svs", 0.5))
    yield count_held("Membrane or cytoplasmic IHC", fields + slides, expect_held=False)
    he_sets = [("nuclei-tnbc", 0.25), ("nuclei-monuseg", 0.25)]
    yield count_held(
        "H&E", (field for name, mpp in he_sets for field in cases.read_fields(data_directory / name, mpp))
    )
    ki67 = list(cases.read_fields(data_directory / "cells-bcdata", 0.25))
    yield count_held("Ki-67 fields of 160 um", ki67)
    mosaic = np.vstack([np.hstack([rgb for _, rgb, _ in ki67[row::5][:5]]) for row in range(5)])
    yield count_held("A mosaic of those", [("mosaic", mosaic, 0.25)])
    yield count_held("p63", cases.read_atlas_fields(data_directory, nuclear=True))
    positive = [field for field in fields if cases.score_image(field[1]).category == "positive"]
    for label, alter in FAULTS.items():
        inputs = positive if "for DAB" in label else fields
        yield count_held(label, ((name, alter(rgb), mpp) for name, rgb, mpp in inputs))


def evaluate_interval(data_directory: Path) -> Iterator[Measurement]:
    fields = list(read_sp142_fields(data_directory))
    scores = [cases.score_image(rgb) for _, rgb, _, _ in fields]
    for (name, *_), score in zip(fields, scores, strict=True):
        print(f"{name}: {score.value:.2f}% ({score.ci_low:.2f} to {score.ci_high:.2f})")
    wrong_count = sum(
        (score.category == "positive") != field[3] for score, field in zip(scores, fields, strict=True)
    )
    yield Measurement("SP142 fields on the wrong side of 1%", wrong_count, "of 10", at_most=0)
    yield Measurement(
        "SP142 fields, borderline", sum(score.borderline for score in scores), "of 10", at_most=2
    )
    for label, alter in VARIATIONS.items():
        altered = [cases.score_image(alter(rgb)) for _, rgb, _, _ in fields]
        change_count = sum(
            after.category != before.category and not after.borderline
            for before, after in zip(scores, altered, strict=True)
        )
        yield Measurement(f"... with {label}: changed and not borderline", change_count, "of 10", at_most=0)


def count_held(label: str, fields: Iterable[Field], *, expect_held: bool = True) -> Measurement:
    """Count held fields. Print unexpected results, and each measure's range unless `expect_held`."""
    stainings = {name: cases.measure_image(rgb, mpp) for name, rgb, mpp in fields}
    failed = {name: cases.find_failed_measures(staining) for name, staining in stainings.items()}
    for name, measures in failed.items():
        if bool(measures) != expect_held:
            print(f"{label}, {name}: {', '.join(sorted(measures)) or 'not held'}")
    if not expect_held:
        rows = [asdict(staining) for staining in stainings.values()]
        for measure in rows[0]:
            values = [row[measure] for row in rows]
            print(f"{label}, {measure}: {min(values):.3f} to {max(values):.3f}")
    held_count = sum(map(bool, failed.values()))
    return Measurement(f"{label}: held", held_count, f"of {len(failed)}", at_most=None if expect_held else 0)


def read_slide(path: Path, mpp: float) -> Field:
    with open_slide_image(path) as scan:
        image = scan.resample_to_mpp(mpp, TILE_STORE_MPP)
        return path.name, image[0 : image.shape[0], 0 : image.shape[1]], mpp
