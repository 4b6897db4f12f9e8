"""Score slides on the cluster's workers, and resubmit the slide of a lost worker."""

import threading
import time
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Self, cast

import dagster as dg

from pdl1_assets.db.connection import begin_transaction, filter_held_locks
from pdl1_assets.domain.errors import ErrorCode, Failure, Pdl1Error, get_error_code
from pdl1_assets.orchestration.cluster import launcher
from pdl1_assets.orchestration.dagster_internals import LaunchRunContext, ReconstructableRepository
from pdl1_assets.orchestration.instance import (
    DEFINITIONS_MODULE,
    LOCATION_TAGS,
    MAX_CLUSTER_RUNS,
    QUIET_RUN_CONFIG,
    open_instance,
)
from pdl1_assets.orchestration.partitions import slide_partitions
from pdl1_assets.orchestration.runs import get_job
from pdl1_assets.orchestration.worker_pool import ProgressCallback

JOB_NAME = "score_slide"
MAX_ATTEMPTS = 3
POLL_SECONDS = 0.25
WORKER_TIMEOUT_SECONDS = 30
NO_WORKER_MESSAGE = "No worker answers. Start one with `pdl1 worker`, and score it again."
WORKER_LOST_MESSAGE = (
    f"{MAX_ATTEMPTS} workers died on this slide, perhaps for lack of memory. Score it on a larger machine."
)
STARTED_STATUSES = [status for status in dg.DagsterRunStatus if status != dg.DagsterRunStatus.STARTING]


@dataclass(frozen=True)
class _ScoringTask:
    slide_id: str
    on_progress: ProgressCallback
    outcome: Future[Failure | None]
    attempt: int = 1


class ClusterPool:
    size = MAX_CLUSTER_RUNS

    def __init__(self) -> None:
        self._tasks: dict[str, _ScoringTask] = {}
        self._lock = threading.RLock()
        self._closed = threading.Event()
        self._monitor_thread = threading.Thread(target=self._monitor_runs, daemon=True)
        self._timeout_seconds, self._last_activity_at = WORKER_TIMEOUT_SECONDS, time.monotonic()

    def __enter__(self) -> Self:
        self._monitor_thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._closed.set()
        self._monitor_thread.join()

    def score(self, slide_id: str, on_progress: ProgressCallback) -> Future[Failure | None]:
        task = _ScoringTask(slide_id, on_progress, Future())
        self._launch_run(task)
        return task.outcome

    def _launch_run(self, task: _ScoringTask) -> None:
        instance = open_instance()
        instance.add_dynamic_partitions(str(slide_partitions.name), [task.slide_id])
        repository = ReconstructableRepository.for_module(DEFINITIONS_MODULE, "defs")
        run = instance.create_run_for_job(
            get_job(JOB_NAME),
            run_config=QUIET_RUN_CONFIG,
            status=dg.DagsterRunStatus.STARTING,
            tags={launcher.PARTITION_TAG: task.slide_id} | LOCATION_TAGS,
            job_code_origin=repository.get_reconstructable_job(JOB_NAME).get_python_origin(),
        )
        try:
            _submit_run(run)
        except Pdl1Error as error:
            _fail_run(run.run_id, task, Failure(str(error), get_error_code(error)))
            return
        with self._lock:
            self._tasks[run.run_id] = task

    def _monitor_runs(self) -> None:
        while not self._closed.wait(POLL_SECONDS):
            try:
                self._poll_runs()
            except Exception as error:  # resolve every future, or its caller blocks forever
                for task in self._pop_tasks(list(self._tasks)).values():
                    task.outcome.set_result(
                        Failure(f"Polling its run failed: {error}", get_error_code(error))
                    )

    def _poll_runs(self) -> None:
        with self._lock:
            run_ids = list(self._tasks)
        if not run_ids:
            self._last_activity_at = time.monotonic()
            return
        # Read statuses before locks: a run that has started and then holds no lock has ended.
        started_ids = open_instance().get_run_ids(dg.RunsFilter(run_ids=run_ids, statuses=STARTED_STATUSES))
        with begin_transaction() as db:
            claims = filter_held_locks(db, [launcher.get_claim_lock_name(run_id) for run_id in run_ids])
        for run_id in run_ids:
            if launcher.get_claim_lock_name(run_id) in claims:
                self._tasks[run_id].on_progress("on a worker", 0.0)
            elif run_id in started_ids:
                self._finalize_run(run_id)
        if started_ids or claims:
            self._timeout_seconds, self._last_activity_at = WORKER_TIMEOUT_SECONDS, time.monotonic()
        elif time.monotonic() - self._last_activity_at > self._timeout_seconds:
            self._resubmit_runs(run_ids)

    def _finalize_run(self, run_id: str) -> None:
        instance, task = open_instance(), self._tasks[run_id]
        (run,) = instance.get_runs(dg.RunsFilter(run_ids=[run_id]))
        if not run.is_finished:
            instance.report_run_failed(run, "Its worker was lost.")
        if run.is_success:
            task.outcome.set_result(None)
        elif run.status == dg.DagsterRunStatus.CANCELED:
            task.outcome.set_result(Failure("Its run was cancelled. Score it again."))
        elif launcher.FAILURE_TAG in run.tags or task.attempt == MAX_ATTEMPTS:
            code = ErrorCode(run.tags.get(launcher.FAILURE_CODE_TAG, ErrorCode.OTHER))
            task.outcome.set_result(Failure(run.tags.get(launcher.FAILURE_TAG, WORKER_LOST_MESSAGE), code))
        else:
            self._launch_run(replace(task, attempt=task.attempt + 1))
        self._pop_tasks([run_id])

    def _resubmit_runs(self, run_ids: list[str]) -> None:
        """Resubmit the runs, which Redis may have lost, or fail them without workers. It is idempotent."""
        instance = open_instance()
        with launcher.translate_redis_errors():
            has_workers = cast(launcher.Launcher, instance.run_launcher).cluster_launcher.celery.control.ping(
                timeout=5, limit=1
            )
        if has_workers:
            for run in instance.get_runs(dg.RunsFilter(run_ids=run_ids), ascending=True):
                _submit_run(run)
        else:
            for run_id, task in self._pop_tasks(run_ids).items():
                _fail_run(run_id, task, Failure(NO_WORKER_MESSAGE))
        self._timeout_seconds *= 2

    def _pop_tasks(self, run_ids: list[str]) -> dict[str, _ScoringTask]:
        with self._lock:
            return {run_id: self._tasks.pop(run_id) for run_id in run_ids}


def _submit_run(run: dg.DagsterRun) -> None:
    open_instance().run_launcher.launch_run(LaunchRunContext(run, workspace=None))


def _fail_run(run_id: str, task: _ScoringTask, failure: Failure) -> None:
    instance = open_instance()
    for run in instance.get_runs(dg.RunsFilter(run_ids=[run_id])):
        instance.report_run_failed(run, failure.message)
    launcher.get_run_marker_path(run_id).unlink(missing_ok=True)
    task.outcome.set_result(failure)
