"""A worker: receives slide ids, runs their job, and sends back progress and the outcome."""

import gc
import sys
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection

from pdl1_assets.analysis.blocks import ExecutionOptions, use_execution_options
from pdl1_assets.domain.scores import CheckResult
from pdl1_assets.orchestration.worker_pool import PRELOAD_OPTION, describe_failure
from pdl1_assets.quality.expectations import Limit, remote_evaluator
from pdl1_assets.startup import raise_gc_threshold
from pdl1_assets.system_resources import exit_with_parent


def serve_requests(pipe: Connection, preload: bool) -> None:
    exit_with_parent()
    raise_gc_threshold()
    from pdl1_assets.orchestration.runs import preload_job, run_job

    if preload:
        # The first slide reports the same error, if it persists.
        with suppress(Exception):
            preload_job("score_slide")
    gc.freeze()
    task = ""

    def on_progress(fraction_done: float) -> None:
        pipe.send(("progress", task, fraction_done))

    def on_task(name: str) -> None:
        nonlocal task
        task = name
        on_progress(0)

    def evaluate_in_parent(suite_name: str, limits: Sequence[Limit]) -> list[CheckResult]:
        pipe.send(("evaluate", suite_name, limits))
        if isinstance(results := pipe.recv(), Exception):
            raise results
        return list(results)

    while True:
        slide_id, threads, runs_checks_in_parent = pipe.recv()
        if runs_checks_in_parent:
            remote_evaluator.set(evaluate_in_parent)
        try:
            with use_execution_options(ExecutionOptions(threads, on_progress, on_task)):
                run_job("score_slide", slide_id)
        except Exception as error:
            pipe.send(("ended", describe_failure(error)))
        else:
            pipe.send(("ended", None))
        # Reference cycles retain pixel arrays. The survivors are imports, which later collections can skip.
        gc.collect()
        gc.freeze()


if __name__ == "__main__":
    with suppress(EOFError, ConnectionError):
        serve_requests(Connection(int(sys.argv[1])), PRELOAD_OPTION in sys.argv)
