"""Start and erase Dagster runs from this process."""

from contextlib import ExitStack, suppress
from functools import cache
from importlib import import_module
from typing import Any
from uuid import uuid4

import dagster as dg

from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.dagster_cleanup import delete_records_containing, delete_run_records
from pdl1_assets.db.erasure import filter_unknown_slide_ids
from pdl1_assets.db.slides import get_slide
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.orchestration.dagster_internals import EngineEventData, assume_partition
from pdl1_assets.orchestration.instance import (
    DEFINITIONS_MODULE,
    LOCATION_TAGS,
    QUIET_RUN_CONFIG,
    open_instance,
)
from pdl1_assets.orchestration.liveness import hold_run_lock
from pdl1_assets.orchestration.partitions import slide_partitions
from pdl1_assets.pipeline.rescore_plan import list_slide_steps
from pdl1_assets.quality.expectations import load_great_expectations

INGEST_RUN_TAG = "pdl1/ingest_run"


def run_job(name: str, partition_key: str | None = None, config: dict[str, Any] | None = None) -> None:
    """Run the job `name` in this process, adding the partition if it is new. Step errors propagate."""
    job, instance = get_job(name), open_instance()
    with hold_run_lock(run_id := str(uuid4()), partition_key), ExitStack() as resources:
        if partition_key and job.partitions_def == slide_partitions:
            # Raises if the slide was erased while queued, so that no run is recorded for it.
            with begin_transaction() as db:
                get_slide(db, partition_key)
                # For an invalid assay, the full job fails and records the cause.
                with suppress(UsageError):
                    job = _get_job_subset(name, frozenset(list_slide_steps(db, partition_key)))
        if partition_key and isinstance(job.partitions_def, dg.DynamicPartitionsDefinition):
            instance.add_dynamic_partitions(str(job.partitions_def.name), [partition_key])
            resources.enter_context(assume_partition(str(job.partitions_def.name), partition_key))
        job.execute_in_process(
            QUIET_RUN_CONFIG | (config or {}), instance, partition_key, run_id=run_id, tags=LOCATION_TAGS
        )


def preload_job(name: str) -> None:
    """Load Dagster, the job `name` and Great Expectations, so that the first run does not wait for them."""
    open_instance()
    get_job(name)
    load_great_expectations()


def link_slide_run(context: dg.OpExecutionContext, slide_id: str) -> None:
    """Link the slide's latest run to the ingest run. The event omits `slide_id`, which may be erased."""
    instance = context.instance
    for run in instance.get_runs(dg.RunsFilter(tags={"dagster/partition": slide_id}), limit=1):
        instance.add_run_tags(run.run_id, {INGEST_RUN_TAG: context.run.run_id})
        link = EngineEventData(metadata={"run": dg.MetadataValue.dagster_run(run.run_id)})
        instance.report_engine_event("A slide's run has ended.", context.run, link)


def erase_partition(key: str, partitions: dg.DynamicPartitionsDefinition = slide_partitions) -> None:
    instance = open_instance()
    _erase_runs(
        [run.run_id for run in instance.get_runs(dg.RunsFilter(tags={"dagster/partition": key}))], key
    )
    instance.delete_dynamic_partition(str(partitions.name), key)


def erase_orphaned_partitions() -> None:
    """Erase partitions without a slide, such as a partial copy that the complete file replaced."""
    keys = open_instance().get_dynamic_partitions(str(slide_partitions.name))
    with begin_transaction() as db:
        orphaned_keys = filter_unknown_slide_ids(db, list(keys))
    for key in orphaned_keys:
        erase_partition(key)


def erase_mentions(substrings: list[str]) -> None:
    open_instance()
    with begin_transaction() as db:
        run_ids = delete_records_containing(db, substrings)
    _erase_runs(run_ids)


def _erase_runs(run_ids: list[str], key: str | None = None) -> None:
    with begin_transaction() as db:
        delete_run_records(db, run_ids, key)
    for run_id in run_ids:
        open_instance().delete_run(run_id)


@cache
def _get_job_subset(name: str, step_names: frozenset[str]) -> dg.JobDefinition:
    """Dagster's events cost more than most steps, so a run omits the assets of other assays."""
    job = get_job(name)
    keys = {key for key in job.asset_layer.selected_asset_keys if key.to_user_string() in step_names}
    return job.get_subset(asset_selection=keys) if keys else job


@cache
def get_job(name: str) -> dg.JobDefinition:
    """Load the job by the code location's name, since the definitions import this package."""
    definitions: dg.Definitions = import_module(DEFINITIONS_MODULE).defs
    return definitions.get_repository_def().get_job(name)
