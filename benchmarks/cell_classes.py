"""Measure the bundled cell classifier on data that it was not trained on, for docs/cell-classifier.md."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from benchmarks.cell_accuracy import detect_image_cells, resample_image
from benchmarks.harness import Measurement, print_measurements
from pdl1_assets.analysis.cell_classes.features import compute_cell_features
from pdl1_assets.analysis.cell_classes.teaching import predict_cell_classes
from pdl1_assets.analysis.cell_classes.training.fields import generate_class_dab, paint_dab, restain_as_ihc
from pdl1_assets.analysis.cells.matching import match_centres
from pdl1_assets.analysis.cells.outlines import Nuclei
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray, RgbArray
from pdl1_assets.domain.cell_classes import CLASS_NAMES, STROMAL, TUMOR, CellClasses, TaughtCells
from pdl1_assets.domain.cells import CELL_MPP, Cells
from pdl1_assets.formats.nucleus_sets import read_rgb
from pdl1_assets.store.cell_classifiers import load_cell_classifier
from pdl1_assets.store.networks import load_nucleus_detector

EXAMPLES_PER_CLASS, TEACHING_DRAWS = 10, 30
PAINTED_PEAK_OD = 1.0
_load_detector = cache(load_nucleus_detector)


@dataclass(frozen=True)
class Field:
    """An image at CELL_MPP with its marked points, and the cells detected in it."""

    rgb: RgbArray
    points_um: FloatArray
    point_classes: np.ndarray
    cells: Cells

    @property
    def nuclei(self) -> Nuclei:
        centres_um = np.column_stack([self.cells.x_um, self.cells.y_um])
        return Nuclei(centres_um, self.cells.radii_um, np.ones(len(centres_um), np.float32))

    def replace_image(self, rgb: RgbArray) -> "Field":
        return Field(rgb, self.points_um, self.point_classes, detect_image_cells(rgb, _load_detector()))

    def match_points(self) -> tuple[IntArray, np.ndarray]:
        """Return the indices of the cells that have a point, and the points' classes."""
        cell_indices, point_indices = match_centres(self.nuclei.centres_um, self.points_um)
        return cell_indices, self.point_classes[point_indices]

    def select_class(self, name: str) -> BoolArray:
        indices, classes = self.match_points()
        return np.isin(np.arange(len(self.cells)), indices[classes == name])

    def predict_classes(self, taught: TaughtCells | None = None) -> CellClasses:
        return predict_image_classes(self.rgb, self.cells, taught)


def predict_image_classes(rgb: RgbArray, cells: Cells, taught: TaughtCells | None = None) -> CellClasses:
    size_um = rgb.shape[1] * CELL_MPP, rgb.shape[0] * CELL_MPP
    features = compute_cell_features(cells, size_um, load_cell_classifier())
    return predict_cell_classes(cells, features, taught or TaughtCells())


def read_fields(directory: Path, mpp: float) -> Iterator[Field]:
    for name, rows in pd.read_csv(directory / "points.csv").groupby("image"):
        rgb = resample_image(read_rgb(directory / str(name)), mpp)
        classes = rows["cell_class"].replace("tumor_positive", "tumor").to_numpy(str)
        yield Field(
            rgb, rows[["x_px", "y_px"]].to_numpy() * mpp, classes, detect_image_cells(rgb, _load_detector())
        )


def restain_field(field: Field, seed: int, is_stained: BoolArray) -> Field:
    """The counterstain and the scanner depend on `seed` alone."""
    dab_od = _generate_dab(field, seed, is_stained)
    return field.replace_image(restain_as_ihc(np.random.default_rng(seed), field.rgb, field.nuclei, dab_od))


def paint_field(field: Field, seed: int, is_stained: BoolArray) -> Field:
    return field.replace_image(paint_dab(field.rgb, _generate_dab(field, seed, is_stained)))


def _generate_dab(field: Field, seed: int, is_stained: BoolArray) -> FloatArray:
    rng = np.random.default_rng([seed, 1])
    return generate_class_dab(rng, field.nuclei, is_stained, field.rgb.shape[:2], PAINTED_PEAK_OD)


def predict_marked_cells(fields: Sequence[Field]) -> tuple[BoolArray, FloatArray]:
    """Return whether each matched cell is marked as tumour, and its tumour probability."""
    is_tumor, probabilities = [], []
    for field in fields:
        indices, classes = field.match_points()
        is_tumor.append(classes == "tumor")
        probabilities.append(field.predict_classes().tumor_probability[indices])
    return np.concatenate(is_tumor), np.concatenate(probabilities)


def measure_teaching(fields: Sequence[Field], draw_count: int = TEACHING_DRAWS) -> float:
    """Return the mean balanced accuracy on the untaught cells, after random examples from each field."""
    rng, accuracies = np.random.default_rng(0), []
    for _ in range(draw_count):
        expected, predicted = [], []
        for field in fields:
            indices, classes = field.match_points()
            is_tumor = classes == "tumor"
            examples = np.concatenate(
                [rng.permutation(np.flatnonzero(side))[:EXAMPLES_PER_CLASS] for side in (is_tumor, ~is_tumor)]
            )
            # These sets do not tell immune from stromal cells.
            taught = TaughtCells(
                *field.nuclei.centres_um[indices[examples]].T, np.where(is_tumor[examples], TUMOR, STROMAL)
            )
            expected.append(np.delete(is_tumor, examples))
            predicted.append(field.predict_classes(taught).classes[np.delete(indices, examples)] == TUMOR)
        accuracies.append(balanced_accuracy_score(np.concatenate(expected), np.concatenate(predicted)))
    return float(np.mean(accuracies))


def compute_tumor_percent(fields: Sequence[Field]) -> float:
    return 100 * float(
        np.mean(np.concatenate([field.predict_classes().classes for field in fields]) == TUMOR)
    )


def measure_ranking(name: str, fields: Sequence[Field], min_auc: float) -> Iterator[Measurement]:
    is_tumor, probabilities = predict_marked_cells(fields)
    yield Measurement(
        f"{name}: AUC of {len(is_tumor):,} cells",
        100 * roc_auc_score(is_tumor, probabilities),
        "%",
        at_least=min_auc,
    )
    yield Measurement(
        f"{name}: tumour cells called tumour", 100 * np.mean(probabilities[is_tumor] >= 0.5), "%"
    )
    yield Measurement(
        f"{name}: other cells called tumour", 100 * np.mean(probabilities[~is_tumor] >= 0.5), "%"
    )


def measure_paint_shift(name: str, plain: Sequence[Field], painted: Sequence[Field]) -> Measurement:
    shift = abs(compute_tumor_percent(painted) - compute_tumor_percent(plain))
    return Measurement(f"{name}: change of the tumour share", shift, "points", at_most=3)


def measure_real_ihc(name: str, fields: Sequence[Field]) -> Iterator[Measurement]:
    yield from measure_ranking(name, fields, 92)
    yield Measurement(
        f"{name}: balanced accuracy after teaching", 100 * measure_teaching(fields), "%", at_least=90
    )
    for class_name in ("tumor", "non_tumor"):
        painted = [
            paint_field(field, seed, field.select_class(class_name)) for seed, field in enumerate(fields)
        ]
        yield measure_paint_shift(f"{name}, DAB painted on {class_name}", fields, painted)


def measure_restained(name: str, fields: Sequence[Field]) -> Iterator[Measurement]:
    plain = [
        restain_field(field, seed, np.zeros(len(field.cells), bool)) for seed, field in enumerate(fields)
    ]
    yield from measure_ranking(name, plain, 95)
    for class_name in CLASS_NAMES[:3]:
        painted = [
            restain_field(field, seed, field.select_class(class_name)) for seed, field in enumerate(fields)
        ]
        auc = 100 * roc_auc_score(*predict_marked_cells(painted))
        yield Measurement(f"{name}, DAB painted on {class_name}: AUC", auc, "%", at_least=95)
        yield measure_paint_shift(f"{name}, DAB painted on {class_name}", plain, painted)


def main() -> None:
    if not (directory_name := os.environ.get("PDL1_REFERENCE_DATA")):
        print("Skipped: PDL1_REFERENCE_DATA does not name the public reference data.")
        return
    directory = Path(directory_name)
    print_measurements(
        [
            *measure_real_ihc("lung-positive", list(read_fields(directory / "pdl1-fields", 0.5))),
            *measure_real_ihc(
                "typed-ihc-prostate", list(read_fields(directory / "typed-ihc-prostate", 0.25))
            ),
            *measure_restained(
                "typed-crchisto restained", list(read_fields(directory / "typed-crchisto", 0.5))
            ),
        ]
    )
