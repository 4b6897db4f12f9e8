"""From labelled slides to tested classifiers. A partition is an experiment's name."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dagster as dg
from pydantic import Field

from pdl1_assets.defs.resources import DatabaseResource, StoreResource
from pdl1_assets.orchestration.metadata import build_viewer_link, embed_image
from pdl1_assets.orchestration.partitions import experiment_partitions
from pdl1_assets.services.experiments.stage_context import open_stage, split_experiment

AssetResult = dg.MaterializeResult[None]


class ExperimentFile(dg.Config):
    file: str | None = Field(
        default=None,
        description="The experiment's TOML file. Default: PDL1_HOME/experiments/<partition>.toml",
    )


def _define_experiment_asset(*assets: Any) -> Callable[[Callable[..., AssetResult]], dg.AssetsDefinition]:
    return dg.asset(group_name="experiment", partitions_def=experiment_partitions, deps=assets)


@_define_experiment_asset(
    *(
        dg.AssetDep(name, partition_mapping=dg.AllPartitionMapping())
        for name in ("reference_scores", "roi_mask", "color_histogram")
    )
)
def experiment_split(
    context: dg.AssetExecutionContext,
    config: ExperimentFile,
    database: DatabaseResource,
    store: StoreResource,
) -> AssetResult:
    """The labelled slides, split by patient into training and test sets. A patient never changes sets."""
    plan = split_experiment(context.partition_key, Path(config.file) if config.file else None)
    counts = Counter(
        f"{design} design, {side}, {'positive' if slide.positive else 'negative'}"
        for slide in plan.slides
        for design, side in slide.sides.items()
    )
    return dg.MaterializeResult(metadata=dict(sorted(counts.items())) | {"left out": len(plan.left_out)})


@_define_experiment_asset(experiment_split)
def autoencoder(
    context: dg.AssetExecutionContext, database: DatabaseResource, store: StoreResource
) -> AssetResult:
    """For each configuration, an autoencoder trained on the training slides' tiles."""
    from pdl1_assets.services.experiments.stages import train_encoders

    with open_stage(context.partition_key) as (_, plan):
        return dg.MaterializeResult(metadata=train_encoders(plan))


@_define_experiment_asset(autoencoder)
def training_embeddings(
    context: dg.AssetExecutionContext, database: DatabaseResource, store: StoreResource
) -> AssetResult:
    """Every tissue tile of the experiment's slides as a vector, in zarr."""
    from pdl1_assets.services.experiments.stages import embed_slides

    with open_stage(context.partition_key) as (_, plan):
        return dg.MaterializeResult(metadata=embed_slides(plan))


@_define_experiment_asset(training_embeddings)
def cluster_model(
    context: dg.AssetExecutionContext, database: DatabaseResource, store: StoreResource
) -> AssetResult:
    """K-means over the training slides' embeddings, and each cluster's radius."""
    from pdl1_assets.services.experiments.stages import fit_clusters

    with open_stage(context.partition_key) as (_, plan):
        return dg.MaterializeResult(metadata=fit_clusters(plan))


@_define_experiment_asset(cluster_model)
def classifiers(
    context: dg.AssetExecutionContext, database: DatabaseResource, store: StoreResource
) -> AssetResult:
    """The paper's seven models and our own, each tuned by cross-validation on the training slides."""
    from pdl1_assets.services.experiments.stages import fit_classifiers

    with open_stage(context.partition_key) as (_, plan):
        return dg.MaterializeResult(metadata=fit_classifiers(plan))


@_define_experiment_asset(classifiers)
def held_out_predictions(
    context: dg.AssetExecutionContext, database: DatabaseResource, store: StoreResource
) -> AssetResult:
    """Each model's prediction for each test slide. From here on, `pdl1 release list` shows the models."""
    from pdl1_assets.services.experiments.stages import predict_held_out

    with open_stage(context.partition_key) as (db, plan):
        return dg.MaterializeResult(metadata=predict_held_out(db, plan))


@_define_experiment_asset(held_out_predictions)
def accuracy_report(
    context: dg.AssetExecutionContext, database: DatabaseResource, store: StoreResource
) -> AssetResult:
    """The paper's tables for this cohort, as one HTML file and as the SQL view `accuracy`."""
    from pdl1_assets.reports.accuracy import messages, plots
    from pdl1_assets.services.experiments.reporting import issue_accuracy_report

    with open_stage(context.partition_key) as (db, plan):
        report = issue_accuracy_report(db, plan)
    first = report.results[0]
    curves = plots.plot_roc_curves(report, first.artefacts, first.test_set)
    metadata: dict[str, Any] = {
        "headline": messages.format_accuracy_headline(report.results, report.assay),
        "report": build_viewer_link(f"reports/accuracy/{context.partition_key}"),
    }
    if curves:
        metadata["plot"] = embed_image(curves, "png")
    return dg.MaterializeResult(metadata=metadata)
