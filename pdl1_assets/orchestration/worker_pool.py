"""Persistent worker processes. Each imports its libraries once, and a crash fails only one slide."""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from multiprocessing import Pipe
from queue import LifoQueue
from typing import Protocol, Self

from pdl1_assets.domain.errors import Failure, Pdl1Error, get_error_code
from pdl1_assets.domain.scores import CheckResult
from pdl1_assets.quality.expectations import Limit, evaluate_limits, load_great_expectations
from pdl1_assets.settings import get_settings
from pdl1_assets.system_resources import get_cpu_count, get_worker_count

ProgressCallback = Callable[[str, float], None]
"""Receives the name of the current task and its completed fraction, from 0 to 1."""

SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
PRELOAD_OPTION = "--preload"
PROGRESS_TIMEOUT_MINUTES = 30
CRASH_MESSAGE = (
    "The worker died on this slide, perhaps for lack of memory. Score it again, with PDL1_WORKERS=1."
)
TIMEOUT_MESSAGE = (
    f"The worker made no progress in {PROGRESS_TIMEOUT_MINUTES} minutes. "
    "Check the scan's disk, and score it again."
)


class Pool(Protocol):
    size: int
    """The maximum number of slides that are scored concurrently."""

    def __enter__(self) -> Self: ...

    def __exit__(self, *exception: object) -> None: ...

    def score(self, slide_id: str, on_progress: ProgressCallback) -> Future[Failure | None]:
        """Return a future that resolves to None on success, or to the failure."""


def describe_failure(error: Exception) -> Failure:
    cause = str(error) if isinstance(error, Pdl1Error) else f"{type(error).__name__}: {error}"
    message = f"Scoring failed: {cause.rstrip('.')}. Remove the cause, and score it again."
    return Failure(message, get_error_code(error))


class WorkerPool:
    def __init__(self, expected_slide_count: int = 1, *, preload: bool = False) -> None:
        """With `preload`, workers load Dagster and Great Expectations before they receive a slide."""
        self.size = get_worker_count()
        self._expected_concurrency = min(self.size, expected_slide_count)
        # A single slide leaves a core idle, on which this process imports Great Expectations.
        has_idle_core = expected_slide_count == 1 and get_cpu_count() > 1 and not preload
        self._workers = [
            _Worker(preload, runs_checks_in_parent=has_idle_core and index == 0) for index in range(self.size)
        ]
        # LIFO reuses the most recent worker, so that surplus workers never start.
        self._idle: LifoQueue[_Worker] = LifoQueue()
        for worker in reversed(self._workers):
            self._idle.put(worker)
        self._workers[0].start()
        self._executor = ThreadPoolExecutor(self.size)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._executor.shutdown(wait=False, cancel_futures=True)
        for worker in self._workers:
            worker.stop()

    def score(self, slide_id: str, on_progress: ProgressCallback) -> Future[Failure | None]:
        def score_on_idle_worker() -> Failure | None:
            worker = self._idle.get()
            try:
                concurrency = max(1, self._expected_concurrency, self.size - self._idle.qsize())
                return worker.score(slide_id, max(1, get_cpu_count() // concurrency), on_progress)
            finally:
                self._idle.put(worker)

        return self._executor.submit(score_on_idle_worker)

    def stop_surplus_workers(self) -> None:
        """Stop all but the most recently used worker. No slide may be running."""
        for worker in self._idle.queue[:-1]:
            worker.stop()


def _try_evaluate_limits(suite_name: str, limits: Sequence[Limit]) -> list[CheckResult] | Pdl1Error:
    try:
        return evaluate_limits(suite_name, limits)
    except Exception as error:  # the worker raises it, which fails its run
        return Pdl1Error(f"{type(error).__name__}: {error}")


class _Worker:
    """The parent's handle on an `orchestration.worker_process`."""

    def __init__(self, preload: bool, runs_checks_in_parent: bool) -> None:
        self._options = [PRELOAD_OPTION] if preload else []
        self._runs_checks_in_parent = runs_checks_in_parent
        self._process: subprocess.Popen[bytes] | None = None

    def score(self, slide_id: str, threads: int, on_progress: ProgressCallback) -> Failure | None:
        if self._process is None or self._process.poll() is not None:
            self.start()
        try:
            self._pipe.send((slide_id, threads, self._runs_checks_in_parent))
            if self._runs_checks_in_parent:
                load_great_expectations()
            while self._pipe.poll(PROGRESS_TIMEOUT_MINUTES * 60):
                match self._pipe.recv():
                    case "progress", task, fraction_done:
                        on_progress(task, fraction_done)
                    case "evaluate", suite_name, limits:
                        self._pipe.send(_try_evaluate_limits(suite_name, limits))
                    case "ended", Failure() | None as failure:
                        return failure
            message = TIMEOUT_MESSAGE
        except (EOFError, OSError):
            message = CRASH_MESSAGE
        except BaseException:
            # The worker is still running, and its result would be attributed to the next slide.
            self.stop()
            raise
        self.stop()
        return Failure(message)

    def start(self) -> None:
        self._pipe, child_pipe = Pipe()
        module = "pdl1_assets.orchestration.worker_process"
        with child_pipe:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", module, str(child_pipe.fileno()), *self._options],
                pass_fds=[child_pipe.fileno()],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                env=os.environ | get_settings().to_environment() | SINGLE_THREAD_ENVIRONMENT,
                # Ctrl-C is for the parent, which then stops its workers.
                start_new_session=True,
            )

    def stop(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()
