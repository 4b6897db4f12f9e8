"""Every run holds a lock in Postgres. Dagster alone cannot tell a killed run from a slow one."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import UTC, datetime, timedelta
from typing import Any

import dagster as dg

from pdl1_assets.db.connection import (
    Connection,
    acquire_lock,
    begin_transaction,
    hold_advisory_locks,
    is_locked,
    try_acquire_lock,
)
from pdl1_assets.orchestration.dagster_internals import InProcessExecutor, RetryMode

LOCK_GRACE_PERIODS = {
    dg.DagsterRunStatus.STARTED: timedelta(seconds=20),
    dg.DagsterRunStatus.CANCELING: timedelta(minutes=1),
    # A queue of a cluster's workers may be long.
    dg.DagsterRunStatus.STARTING: timedelta(hours=6),
}


def hold_run_lock(run_id: str, partition_key: str | None) -> AbstractContextManager[object]:
    return hold_advisory_locks(_get_run_lock_name(run_id), f"runs of {partition_key}", shared=True)


def wait_for_runs(db: Connection, partition_key: str) -> None:
    """Block until the partition's active runs end. No new run starts during this transaction."""
    acquire_lock(db, f"runs of {partition_key}")


def try_lock_runs(db: Connection, partition_key: str) -> bool:
    """Like `wait_for_runs`, but return False immediately if a run is active."""
    return try_acquire_lock(db, f"runs of {partition_key}")


class _LockingExecutor(InProcessExecutor):
    def execute(self, plan_context: Any, execution_plan: Any) -> Iterator[dg.DagsterEvent]:
        with hold_run_lock(plan_context.run_id, plan_context.run_tags.get("dagster/partition")):
            yield from super().execute(plan_context, execution_plan)


@dg.executor(name="in_process")
def locking_executor(_: dg.InitExecutorContext) -> dg.Executor:
    """Run all steps in one process: starting a process costs more than most steps do."""
    return _LockingExecutor(retries=RetryMode.DISABLED)


def reap_dead_runs(instance: dg.DagsterInstance) -> None:
    for status, grace_period in LOCK_GRACE_PERIODS.items():
        for run in instance.get_runs(
            dg.RunsFilter(statuses=[status], updated_before=get_time_before_now(grace_period))
        ):
            with begin_transaction() as db:
                is_alive = is_locked(db, _get_run_lock_name(run.run_id))
            # Read the status again: the run may have finished since the first query.
            if not is_alive and instance.get_runs(dg.RunsFilter(run_ids=[run.run_id], statuses=[status])):
                instance.report_run_failed(run, "Its process was killed, or lost the database.")


def get_time_before_now(duration: timedelta) -> datetime:
    return datetime.now(UTC) - duration


def _get_run_lock_name(run_id: str) -> str:
    return f"run {run_id}"
