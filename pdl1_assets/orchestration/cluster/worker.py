"""A cluster worker: persistent processes that execute the runs which the launcher sends."""

import gc
import os
import socket
from typing import Any

import dagster as dg
from dagster_celery.config import TASK_EXECUTE_JOB_NAME

from pdl1_assets.analysis.blocks import ExecutionOptions, use_execution_options
from pdl1_assets.db.connection import check_and_disconnect, hold_advisory_locks, try_acquire_lock
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.orchestration.cluster import launcher
from pdl1_assets.orchestration.dagster_internals import ExecuteRunArgs, InMemoryJob, execute_run, unpack_value
from pdl1_assets.orchestration.instance import open_instance
from pdl1_assets.orchestration.runs import get_job
from pdl1_assets.orchestration.worker_pool import describe_failure


def run_worker(processes: int, threads: int) -> None:
    """Execute runs until interrupted. Active runs finish first."""
    # The processes are forks of this one, and must not share its connections.
    check_and_disconnect()
    gc.freeze()
    celery = launcher.create_celery_launcher().celery

    # Replaces dagster-celery's task, which reloads the code and reconnects for every run.
    @celery.task(name=TASK_EXECUTE_JOB_NAME, shared=False)  # type: ignore[untyped-decorator]
    def execute_task(execute_job_args_packed: Any) -> None:
        run_id = unpack_value(execute_job_args_packed, ExecuteRunArgs).run_id
        with hold_advisory_locks() as claims, use_execution_options(ExecutionOptions(threads)):
            if try_acquire_lock(claims, launcher.get_claim_lock_name(run_id)):
                _execute_claimed_run(run_id)
        gc.collect()
        gc.freeze()

    celery.Worker(
        hostname=f"{os.getpid()}@{socket.gethostname()}",
        concurrency=processes,
        loglevel="WARNING",
        quiet=True,
        without_mingle=True,
        without_gossip=True,
    ).start()


def _execute_claimed_run(run_id: str) -> None:
    instance = open_instance()
    run = instance.get_run_by_id(run_id)
    if run is None or run.status != dg.DagsterRunStatus.STARTING:
        return
    try:
        if not launcher.get_run_marker_path(run_id).exists():
            raise Pdl1Error(f"The worker on {socket.gethostname()} does not share this PDL1_HOME.")
        execute_run(InMemoryJob(get_job(run.job_name)), run, instance, raise_on_error=True)
    except Exception as error:
        message, code = describe_failure(error)
        instance.add_run_tags(run_id, {launcher.FAILURE_TAG: message, launcher.FAILURE_CODE_TAG: code.value})
        if (run := instance.get_run_by_id(run_id)) and not run.is_finished:
            instance.report_run_failed(run, message)
    launcher.get_run_marker_path(run_id).unlink(missing_ok=True)
