"""The sensors: the inbox, alerts, and slide statuses."""

from datetime import timedelta

import dagster as dg

from pdl1_assets.defs.jobs import ingest
from pdl1_assets.defs.resources import DatabaseResource, StoreResource
from pdl1_assets.orchestration.liveness import get_time_before_now, reap_dead_runs
from pdl1_assets.orchestration.partitions import add_missing_partitions
from pdl1_assets.orchestration.slide_status import publish_changed_statuses
from pdl1_assets.services.ingestion import alerts, inbox_polling, loop

DEFAULT_SENSOR_STATUS = dg.DefaultSensorStatus.RUNNING
LAUNCH_GRACE_PERIOD = timedelta(seconds=40)


@dg.sensor(job=ingest, minimum_interval_seconds=4, default_status=DEFAULT_SENSOR_STATUS)
def inbox(
    context: dg.SensorEvaluationContext, database: DatabaseResource, store: StoreResource
) -> dg.RunRequest | dg.SkipReason:
    """Poll the watched directories, and request a run if there are new files or queued slides."""
    inbox_polling.poll_inbox()
    reap_dead_runs(context.instance)
    if reason := loop.get_ingest_skip_reason():
        return dg.SkipReason(reason)
    # This also rate-limits the relaunch of a run that fails immediately.
    recent_filter = dg.RunsFilter(
        job_name=ingest.name, created_after=get_time_before_now(LAUNCH_GRACE_PERIOD)
    )
    if any(not run.is_success for run in context.instance.get_runs(recent_filter)):
        return dg.SkipReason("A run was launched a moment ago.")
    return dg.RunRequest()


@dg.sensor(name="alerts", minimum_interval_seconds=9, default_status=DEFAULT_SENSOR_STATUS)
def alert_sensor(
    context: dg.SensorEvaluationContext, database: DatabaseResource, store: StoreResource
) -> dg.SkipReason:
    """Raise one alert for each cause, and deliver the undelivered alerts."""
    failed_filter = dg.RunsFilter(
        statuses=[dg.DagsterRunStatus.FAILURE], updated_after=get_time_before_now(timedelta(hours=12))
    )
    # A run without an origin was started by a command or a worker, which reports the error itself.
    launched = [run for run in context.instance.get_runs(failed_filter) if run.remote_job_origin]
    alert_count = alerts.raise_alerts({run.run_id: run.job_name for run in launched})
    alerts.deliver_alerts()
    return dg.SkipReason(f"New alerts: {alert_count}.")


@dg.sensor(name="statuses", minimum_interval_seconds=9, default_status=DEFAULT_SENSOR_STATUS)
def status_sensor(
    context: dg.SensorEvaluationContext, database: DatabaseResource, store: StoreResource
) -> dg.SkipReason:
    """Publish changed statuses on the score assets, and add assays and experiments as partitions."""
    add_missing_partitions(context.instance)
    return dg.SkipReason(f"Changed statuses: {publish_changed_statuses(context.instance)}.")
