"""Train the bundled cell classifier on the public datasets."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from sklearn.metrics import balanced_accuracy_score, roc_auc_score

from pdl1_assets.analysis.cell_classes.graph import build_cell_graph, compute_size_context
from pdl1_assets.analysis.cell_classes.network import apply_linear, compute_head_inputs
from pdl1_assets.analysis.cell_classes.training.fields import LabelledNuclei, detect_renderings
from pdl1_assets.analysis.cell_classes.training.fitting import fit_cell_classifier
from pdl1_assets.analysis.cell_classes.training.labels import IMMUNE_LABEL, STROMAL_LABEL, TUMOR_LABEL
from pdl1_assets.analysis.cells.nuclei import find_nuclei
from pdl1_assets.analysis.cells.outlines import Nuclei
from pdl1_assets.analysis.cells.training.self_labels import estimate_field_glass
from pdl1_assets.analysis.learning.devices import use_torch_threads
from pdl1_assets.analysis.learning.loop import TrainingCallbacks
from pdl1_assets.domain.arrays import FloatArray, RgbArray
from pdl1_assets.domain.cell_classes import CellClassifier
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.services.training.cell_class_datasets import HELD_OUT_SOURCE, read_labelled_images
from pdl1_assets.services.training.runs import Metrics
from pdl1_assets.store.cell_classifiers import save_cell_classifier
from pdl1_assets.store.networks import load_nucleus_detector

SHIPPED_STEPS = 3000
SOURCE_WEIGHTS = {
    "typed-brca-m2c": 33,
    "typed-breastpathq": 20,
    "typed-consep": 27,
    "atlas-markers/her2": 10,
    "atlas-markers/nasopharynx-panck": 3,
    "membrane-her2": 4,
}


def train_bundled_cell_classifier(
    data_directory: Path,
    destination: Path,
    steps: int = SHIPPED_STEPS,
    seed: int = 0,
    on_progress: Callable[[float], None] = lambda fraction_done: None,
) -> Metrics:
    """Write the weights to `destination`, and return their figures on HELD_OUT_SOURCE."""
    if destination.is_dir() or not destination.parent.is_dir():
        raise UsageError(f"{destination} must name a file in a directory that exists.")
    fields = detect_training_fields(data_directory, seed, lambda fraction: on_progress(fraction / 2))
    with use_torch_threads(1):
        callbacks = TrainingCallbacks(lambda fraction: on_progress((1 + fraction) / 2))
        classifier = CellClassifier(fit_cell_classifier(fields, SOURCE_WEIGHTS, steps, seed, callbacks))
    save_cell_classifier(classifier, destination, {"steps": steps, "seed": seed, "sources": SOURCE_WEIGHTS})
    return evaluate_classifier(classifier, [field for field in fields if field.source == HELD_OUT_SOURCE])


def detect_training_fields(
    data_directory: Path, seed: int, on_progress: Callable[[float], None]
) -> list[LabelledNuclei]:
    images, detector = list(read_labelled_images(data_directory)), load_nucleus_detector()

    def detect_nuclei(rgb: RgbArray) -> Nuclei:
        return find_nuclei(rgb, estimate_field_glass(rgb), detector)

    fields: list[LabelledNuclei] = []
    for index, image in enumerate(images):
        fields += detect_renderings(np.random.default_rng([seed, index]), image, detect_nuclei)
        on_progress((index + 1) / len(images))
    return fields


def evaluate_classifier(classifier: CellClassifier, fields: Sequence[LabelledNuclei]) -> Metrics:
    fields = [field for field in fields if field.labels.any()]
    log_odds = np.vstack([_predict_log_odds(classifier, field)[field.labels > 0] for field in fields])
    labels = np.concatenate([field.labels[field.labels > 0] for field in fields])
    is_tumor, is_other = labels == TUMOR_LABEL, np.isin(labels, (IMMUNE_LABEL, STROMAL_LABEL))
    return {
        "cells": len(labels),
        "tumor_auc": roc_auc_score(is_tumor, log_odds[:, 0]),
        "tumor_balanced_accuracy": balanced_accuracy_score(is_tumor, log_odds[:, 0] >= 0),
        "immune_against_stromal_auc": roc_auc_score(labels[is_other] == IMMUNE_LABEL, log_odds[is_other, 1]),
    }


def _predict_log_odds(classifier: CellClassifier, field: LabelledNuclei) -> FloatArray:
    centres_um, radii_um = field.nuclei.centres_um, field.nuclei.radii_um
    graph = build_cell_graph(centres_um, radii_um, compute_size_context(centres_um, radii_um), field.size_um)
    return np.asarray(
        apply_linear(classifier.weights, "log_odds", compute_head_inputs(classifier.weights, graph))
    )
