"""Measure the error and the interval coverage of reviewed scores for docs/cell-measures.md.

python -m benchmarks.cell_review [--split selection] [--draws N], with PDL1_REFERENCE_DATA set.
The cells, their classes and the classifier are real. The stain is synthetic, and the reader makes no errors.
"""

import argparse
import os
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.random import Generator

from benchmarks.cell_accuracy import Row, detect_image_cells, resample_image
from benchmarks.cell_classes import Field, restain_field
from benchmarks.harness import Measurement, print_measurements
from benchmarks.review_simulation import Simulation, Specimen, degrade_classifier, sample_patchy_stain
from pdl1_assets.domain.cell_classes import CLASS_NAMES, STROMAL, TUMOR
from pdl1_assets.domain.cell_review import ReviewAnswers
from pdl1_assets.formats.nucleus_sets import read_rgb
from pdl1_assets.store.networks import load_nucleus_detector

# The name, pixel size and `split` column of each set. The design was chosen on the sets of "selection".
DATASETS = {
    "report": [("typed-crchisto", 0.5, None), ("typed-brca-m2c", 0.5, "test")],
    "selection": [("typed-consep", 0.25, None), ("typed-brca-m2c", 0.5, "val")],
}
MEASURES = ("tps", "cps", "tap", "ic")
STAINED_PERCENTS = (0, 1, *range(10, 101, 10))
CLASSIFIERS = ("shipped", "random", "inverted", "follows the stain")
FIELD_UM = 250
MOSAIC_SIDE = 4


def read_specimens(directory: Path, mpp: float, split: str | None) -> Iterator[Specimen]:
    """Yield the detected cells that have a marked point, in FIELD_UM of each image restained as IHC."""
    points, detector = pd.read_csv(directory / "points.csv"), load_nucleus_detector()
    class_indices = {name: index for index, name in enumerate(CLASS_NAMES)}
    for seed, (image, rows) in enumerate(
        (points[points.split == split] if split else points).groupby("image")
    ):
        rgb = resample_image(read_rgb(directory / str(image)), mpp)
        points_um = rows[["x_px", "y_px"]].to_numpy() * mpp
        field = Field(rgb, points_um, rows.cell_class.to_numpy(), detect_image_cells(rgb, detector))
        field = restain_field(field, seed, np.zeros(len(field.cells), bool))
        cells, (indices, names) = field.cells, field.match_points()
        classes = np.array([class_indices.get(name, STROMAL) for name in names], np.intp)
        is_inside = np.maximum(cells.x_um, cells.y_um)[indices] < FIELD_UM
        indices, probabilities = indices[is_inside], field.predict_classes().probabilities
        columns = (column[indices] for column in (cells.x_um, cells.y_um, cells.area_um2))
        yield Specimen(*columns, classes[is_inside], probabilities[indices])


def build_mosaic(rng: Generator, fields: Sequence[Specimen]) -> Specimen:
    """Tile a square with random fields, of which a fifth of the cells or more are tumour."""
    while True:
        parts = [
            replace(
                fields[index],
                x_um=fields[index].x_um + FIELD_UM * (position % MOSAIC_SIDE),
                y_um=fields[index].y_um + FIELD_UM * (position // MOSAIC_SIDE),
            )
            for position, index in enumerate(rng.integers(len(fields), size=MOSAIC_SIDE**2))
        ]
        mosaic = Specimen(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))
        if np.mean(mosaic.true_classes == TUMOR) >= 0.2:
            return mosaic


def simulate_reviews(
    field_sets: Sequence[Sequence[Specimen]],
    measure: str,
    classifier: str,
    draw_count: int,
    counts: tuple[int, ...] = (60,),
) -> Iterator[Row]:
    """Every draw has its own mosaic and stain. For IC, `percent` applies to the immune cells."""
    rng = np.random.default_rng(0)
    for percent in STAINED_PERCENTS:
        for seed in range(draw_count):
            specimen = build_mosaic(rng, field_sets[seed % len(field_sets)])
            other = 0.4 * rng.random() ** 2
            fractions = (other, percent / 100) if measure == "ic" else (percent / 100, other)
            is_stained = sample_patchy_stain(rng, specimen, (*fractions, 0.02))
            specimen = replace(
                specimen, probabilities=degrade_classifier(rng, specimen, is_stained, classifier)
            )
            simulation = Simulation.create(specimen, is_stained, measure)
            truth, automatic = simulation.compute_true_score(), simulation.compute_score(ReviewAnswers())
            score = simulation.compute_score(simulation.review_sample(seed, counts))
            value, low, high = np.array([score.value, score.ci_low, score.ci_high], float)
            assert truth.value is not None
            yield {
                "percent": percent,
                "truth": truth.value,
                "automatic error": abs(np.array(automatic.value, float) - truth.value),
                "error": abs(value - truth.value),
                "bias": value - truth.value,
                "covered": 100 * (low - 1e-6 <= truth.value <= high + 1e-6),
                "width": high - low,
                "usable": 100 * (score.category is not None),
                "usable unreviewed": 100 * (automatic.category is not None),
                "wrong unreviewed": 100 * (automatic.category not in (None, truth.category)),
            }


def time_large_slide(cell_count: int = 1_000_000) -> Iterator[Measurement]:
    rng = np.random.default_rng(0)
    x_um, y_um = rng.uniform(0, np.sqrt(150 * cell_count), (2, cell_count)).astype(np.float32)
    probabilities = rng.dirichlet([0.3] * 3, cell_count).astype(np.float32)
    specimen = Specimen(x_um, y_um, np.full_like(x_um, 40), probabilities.argmax(axis=1), probabilities)
    for measure in ("tps", "tap"):
        simulation = Simulation.create(specimen, rng.random(cell_count) < 0.3, measure)
        times = [time.process_time()]
        simulation.compute_score(ReviewAnswers())
        times.append(time.process_time())
        answers = simulation.review_sample(0)
        times.append(time.process_time())
        simulation.compute_score(answers)
        tasks = ("automatic score", "draw", "reviewed score")
        for task, seconds in zip(tasks, np.diff([*times, time.process_time()]), strict=True):
            yield Measurement(f"{measure}, {cell_count:,} cells: {task}", seconds, "CPU s")


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--split", choices=DATASETS, default="report")
    parser.add_argument("--draws", type=int, default=6, help="per measure, classifier and stained percentage")
    arguments = parser.parse_args()
    print_measurements(list(time_large_slide()))
    if "PDL1_REFERENCE_DATA" not in os.environ:
        print("Skipped: set PDL1_REFERENCE_DATA.")
        return
    data = Path(os.environ["PDL1_REFERENCE_DATA"])
    field_sets = [list(read_specimens(data / name, *options)) for name, *options in DATASETS[arguments.split]]
    table = pd.DataFrame(
        {"measure": measure, "classifier": classifier, **row}
        for measure in MEASURES
        for classifier in CLASSIFIERS
        for row in simulate_reviews(field_sets, measure, classifier, arguments.draws)
    )
    means = table.drop(columns="percent").groupby(["measure", "classifier"], sort=False).mean()
    print(means.round(1).to_string(), end="\n\n")
    print(table.pivot_table("covered", "measure", "percent", sort=False).round().to_string(), end="\n\n")
    print_measurements(
        [
            Measurement(
                "TPS, shipped classifier: mean error", means.error["tps", "shipped"], "points", at_most=4
            ),
            Measurement("Lowest coverage of a measure and classifier", means.covered.min(), "%", at_least=93),
        ]
    )


if __name__ == "__main__":
    main()
