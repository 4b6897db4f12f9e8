"""The assets that aggregate all slides of an assay. The partition key is the assay name."""

from typing import Any

import dagster as dg
from pydantic import Field

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.labels import lock_labels, summarise_labels
from pdl1_assets.db.quality import get_score_values
from pdl1_assets.db.reports import get_report_id
from pdl1_assets.defs.resources import DatabaseResource, StoreResource
from pdl1_assets.domain.measures import list_measures
from pdl1_assets.orchestration.metadata import build_viewer_link, embed_image
from pdl1_assets.orchestration.partitions import assay_partitions
from pdl1_assets.services.agreement.report_builder import METHOD_VERSION, build_agreement_report
from pdl1_assets.store.reports import get_plot_path


class ReportOptions(dg.Config):
    round: int | None = Field(default=None, description="Default: as in `pdl1 report agreement`.")
    measure: str | None = Field(default=None, description="Default: the assay's primary measure.")


@dg.asset(group_name="cohort", partitions_def=assay_partitions)
def reference_scores(
    context: dg.AssetExecutionContext, database: DatabaseResource, store: StoreResource
) -> dg.MaterializeResult[None]:
    """Pathologists' current labels, matched to their slides. `pdl1 labels import` adds to them."""
    assay = load_assay(context.partition_key).name
    with database.begin_transaction() as db:
        lock_labels(db, assay)
        summary = summarise_labels(db, assay)
    return dg.MaterializeResult(metadata=summary, data_version=dg.DataVersion(str(list(summary.values()))))


@dg.asset(
    group_name="cohort",
    partitions_def=assay_partitions,
    deps=[
        dg.AssetDep(m.step.name, partition_mapping=dg.AllPartitionMapping()) for m in list_measures().values()
    ],
)
def cohort_scores(
    context: dg.AssetExecutionContext, database: DatabaseResource, store: StoreResource
) -> dg.MaterializeResult[None]:
    """The assay's scores that may be used: the view current_scores."""
    with database.begin_transaction() as db:
        values = get_score_values(db, load_assay(context.partition_key))
    return dg.MaterializeResult(metadata={"slides": values.slides if values else 0})


@dg.asset(
    group_name="cohort",
    partitions_def=assay_partitions,
    code_version=str(METHOD_VERSION),
    deps=[reference_scores, cohort_scores],
)
def agreement_report(
    context: dg.AssetExecutionContext, config: ReportOptions, database: DatabaseResource, store: StoreResource
) -> dg.MaterializeResult[None]:
    """Agreement among the readers, and between the algorithm and the readers."""
    report, is_new = build_agreement_report(context.partition_key, config.round, config.measure)
    metadata: dict[str, Any] = {"headline": report.answer[0], "with it": " ".join(report.answer[1:])}
    if get_plot_path(report).exists():
        metadata["plot"] = embed_image(get_plot_path(report).read_bytes(), "png")
    with database.begin_transaction() as db:
        metadata["report"] = build_viewer_link(f"reports/agreement/{get_report_id(db, report)}")
    metadata["work"] = "done" if is_new else "skipped: nothing changed"
    return dg.MaterializeResult(metadata=metadata, data_version=dg.DataVersion(report.fingerprint))
