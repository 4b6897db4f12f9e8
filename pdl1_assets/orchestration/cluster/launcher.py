"""Send slide and experiment runs to the cluster, if one is configured."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import parse_qsl, urlencode, urlsplit

import dagster as dg

from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.orchestration.dagster_internals import LaunchRunContext
from pdl1_assets.settings import get_settings

if TYPE_CHECKING:
    from dagster_celery.launcher import CeleryRunLauncher

PARTITION_TAG = "dagster/partition"
FAILURE_TAG = "pdl1/failure"
"""The failure message of a worker. A failed run without this tag lost its worker."""
FAILURE_CODE_TAG = "pdl1/failure_code"


class Launcher(dg.DefaultRunLauncher):
    """An unpartitioned run dispatches other runs, so it stays local: on a worker it would deadlock."""

    @cached_property
    def cluster_launcher(self) -> "CeleryRunLauncher":
        launcher = create_celery_launcher()
        launcher.register_instance(self._instance)
        return launcher

    def launch_run(self, context: LaunchRunContext) -> None:
        if not _is_cluster_run(context.dagster_run):
            return super().launch_run(context)
        get_run_marker_path(context.dagster_run.run_id).touch()
        with translate_redis_errors():
            return self.cluster_launcher.launch_run(context)

    def terminate(self, run_id: str) -> bool:
        run = self._instance.get_run_by_id(run_id)
        if run is None or not _is_cluster_run(run):
            return bool(super().terminate(run_id))  # type: ignore[no-untyped-call]
        self._instance.report_run_canceled(run)
        return self.cluster_launcher.terminate(run_id)


def create_celery_launcher() -> "CeleryRunLauncher":
    from dagster_celery.launcher import CeleryRunLauncher

    # dagster-celery registers its task anew for every run.
    warnings.filterwarnings("ignore", "Task name 'execute_job' is already registered")
    # Results are in Postgres. Late acknowledgement keeps a worker from prefetching runs.
    options = {"task_ignore_result": True, "task_acks_late": True}
    broker_url = _require_certificate(get_settings().redis_url)
    return CeleryRunLauncher("dagster", broker=broker_url, config_source=options)


def _require_certificate(redis_url: str | None) -> str | None:
    """Celery accepts any certificate from a rediss:// server unless the URL says otherwise."""
    if redis_url is None or (parts := urlsplit(redis_url)).scheme != "rediss":
        return redis_url
    options = {"ssl_cert_reqs": "required", "ssl_check_hostname": "true"} | dict(parse_qsl(parts.query))
    return parts._replace(query=urlencode(options)).geturl()


def get_run_marker_path(run_id: str) -> Path:
    """Return the marker file of a pending run. A worker that cannot see it has another PDL1_HOME."""
    return get_settings().get_data_directory("dagster", "waiting") / run_id


def get_claim_lock_name(run_id: str) -> str:
    """Return the name of the lock that a worker holds until it has recorded the run's outcome."""
    return f"claim {run_id}"


@contextmanager
def translate_redis_errors() -> Iterator[None]:
    from kombu.exceptions import OperationalError

    try:
        yield
    except OperationalError as error:
        raise Pdl1Error(f"Cannot reach Redis. Check PDL1_REDIS_URL. {error}") from None


def _is_cluster_run(run: dg.DagsterRun) -> bool:
    return get_settings().redis_url is not None and PARTITION_TAG in run.tags
