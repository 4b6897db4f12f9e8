"""The nightly runs."""

import dagster as dg
from tzlocal import get_localzone_name

from pdl1_assets.db.labels import list_labelled_assays
from pdl1_assets.defs.jobs import catch_up, report_agreement
from pdl1_assets.defs.resources import DatabaseResource, StoreResource
from pdl1_assets.orchestration.partitions import assay_partitions


@dg.schedule(
    job=catch_up,
    cron_schedule="0 4 * * *",
    execution_timezone=get_localzone_name(),
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
def nightly_catch_up() -> dg.RunRequest:
    return dg.RunRequest()


@dg.schedule(
    job=report_agreement,
    cron_schedule="0 5 * * *",
    execution_timezone=get_localzone_name(),
    default_status=dg.DefaultScheduleStatus.RUNNING,
)
def nightly_reports(
    context: dg.ScheduleEvaluationContext, database: DatabaseResource, store: StoreResource
) -> list[dg.RunRequest]:
    """Issue a new agreement report for each labelled assay whose inputs have changed."""
    with database.begin_transaction() as db:
        assays = [assay for assay in list_labelled_assays(db) if not assay.startswith("demo-")]
    context.instance.add_dynamic_partitions(str(assay_partitions.name), assays)
    return [dg.RunRequest(run_key=assay, partition_key=assay) for assay in assays]
