"""Run this machine as a cluster worker."""

import os
from collections.abc import Callable

from pdl1_assets.domain.errors import UsageError
from pdl1_assets.orchestration.worker_pool import SINGLE_THREAD_ENVIRONMENT
from pdl1_assets.settings import get_settings
from pdl1_assets.system_resources import get_cpu_count, get_worker_count


def join_cluster(threads: int | None, on_ready: Callable[[int, int], None]) -> None:
    """`on_ready` receives the number of processes and the number of threads per process."""
    if get_settings().redis_url is None:
        raise UsageError("Set PDL1_REDIS_URL, here and where `pdl1 up` or `pdl1 score` runs.")
    # Numeric libraries read these as they load.
    os.environ.update(SINGLE_THREAD_ENVIRONMENT)
    from pdl1_assets.orchestration.cluster.worker import run_worker

    processes = get_worker_count()
    threads = threads or max(1, get_cpu_count() // processes)
    on_ready(processes, threads)
    run_worker(processes, threads)
