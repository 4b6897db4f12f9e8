"""Measure an experiment's models on their test sets, and write its report."""

from collections import defaultdict
from datetime import UTC, datetime

import numpy as np

from pdl1_assets.analysis.weak_labels.accuracy import measure_accuracy
from pdl1_assets.analysis.weak_labels.clusters import find_nearest_centres
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db import experiments as experiment_rows
from pdl1_assets.db.connection import Connection
from pdl1_assets.db.models import get_model_by_name
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.domain.experiments import (
    Artefacts,
    ExperimentPlan,
    HeldOutPrediction,
    ModelEvaluation,
    Subset,
)
from pdl1_assets.reports.accuracy.contents import AccuracyReport, ClusterSample
from pdl1_assets.reports.accuracy.page import render_accuracy_page
from pdl1_assets.services.experiments.slide_data import SlideData
from pdl1_assets.services.experiments.training import ModelTrainer
from pdl1_assets.store.atomic import write_atomically
from pdl1_assets.store.experiments import get_experiment_report_path

CLUSTERS_PER_CLASS = 3
SLIDES_PER_CLUSTER, TILES_PER_SLIDE = 4, 3


def issue_accuracy_report(db: Connection, plan: ExperimentPlan) -> AccuracyReport:
    experiment = plan.experiment
    predictions = experiment_rows.list_predictions(db, experiment.name)
    if not predictions:
        raise Pdl1Error("accuracy_report needs held_out_predictions. Materialise that first.")
    results = _evaluate_predictions(plan, predictions)
    report = AccuracyReport(
        plan=plan,
        assay=load_assay(experiment.assay),
        issued_at=datetime.now(UTC),
        results=results,
        predictions=predictions,
        models={result.model_id: get_model_by_name(db, result.model_id) for result in results},
        histograms={
            artefacts: np.array(
                [SlideData(experiment.name, slide, artefacts).histogram for slide in plan.slides]
            )
            for artefacts in experiment.artefacts
        },
        cluster_samples=_sample_clusters(ModelTrainer(plan, experiment.configurations[-1])),
    )
    with write_atomically(get_experiment_report_path(experiment.name)) as temporary_path:
        temporary_path.write_text(render_accuracy_page(report), encoding="utf-8")
    experiment_rows.save_accuracy(db, experiment.name, results)
    return report


def _evaluate_predictions(
    plan: ExperimentPlan, predictions: list[HeldOutPrediction]
) -> list[ModelEvaluation]:
    slides = {slide.slide_id: slide for slide in plan.slides}
    by_row: dict[tuple[str, Artefacts, Subset, str], list[HeldOutPrediction]] = defaultdict(list)
    for call in predictions:
        by_row[call.model, call.artefacts, call.test_set, call.model_id].append(call)
    results = []
    for row, calls in by_row.items():
        tested = [slides[call.slide_id] for call in calls]
        positive = np.array([slide.positive for slide in tested])
        results.append(
            ModelEvaluation(*row, measure_accuracy(calls, positive, [slide.group for slide in tested]))
        )
    return plan.experiment.sort_results(results)


def _sample_clusters(training: ModelTrainer) -> list[ClusterSample]:
    """Sample the most discriminative clusters, from the training slides in which they are most frequent."""
    clusters, rng = training.load_clusters("autoencoder"), np.random.default_rng(0)
    fractions = clusters.training_distributions[:, :-1]
    positive = np.array([slide.slide.positive for slide in training.slides])
    in_positive, in_negative = fractions[positive].mean(axis=0), fractions[~positive].mean(axis=0)
    ranked = np.argsort(np.sqrt(in_negative) - np.sqrt(in_positive))
    samples = []
    for cluster in dict.fromkeys([*ranked[:CLUSTERS_PER_CLASS], *ranked[-CLUSTERS_PER_CLASS:]]):
        tiles = []
        for index in np.argsort(-fractions[:, cluster])[:SLIDES_PER_CLUSTER]:
            slide = training.slides[index]
            nearest, distances = find_nearest_centres(
                training.load_embeddings(slide, "autoencoder"), clusters.centres
            )
            members = np.flatnonzero((nearest == cluster) & (distances <= clusters.radii[cluster]))
            tiles += [
                slide.roi.read_tile(tile_index) for tile_index in rng.permutation(members)[:TILES_PER_SLIDE]
            ]
        if tiles:
            samples.append(ClusterSample(int(cluster), in_positive[cluster], in_negative[cluster], tiles))
    return samples
