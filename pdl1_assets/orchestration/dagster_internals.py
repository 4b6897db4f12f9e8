"""Every use of Dagster's private API. `test_dagster_internals.py` says what an upgrade has broken."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from typing import Any

import dagster as dg
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.definitions.reconstruct import ReconstructableRepository
from dagster._core.events import EngineEventData
from dagster._core.execution.api import execute_run
from dagster._core.execution.retries import RetryMode
from dagster._core.executor.in_process import InProcessExecutor
from dagster._core.launcher import LaunchRunContext
from dagster._core.storage.tags import REPOSITORY_LABEL_TAG
from dagster._grpc.types import ExecuteRunArgs
from dagster._serdes import unpack_value
from dagster._utils.interrupts import capture_interrupts, check_captured_interrupt

__all__ = [
    "REPOSITORY_LABEL_TAG",
    "EngineEventData",
    "ExecuteRunArgs",
    "InMemoryJob",
    "InProcessExecutor",
    "LaunchRunContext",
    "ReconstructableRepository",
    "RetryMode",
    "capture_interrupts",
    "check_captured_interrupt",
    "execute_run",
    "unpack_value",
]

DAEMON_MODULE = "dagster._daemon"
NO_OP_COMPUTE_LOGS = {
    "module": "dagster._core.storage.noop_compute_log_manager",
    "class": "NoOpComputeLogManager",
}

_known_partition: ContextVar[tuple[str, str] | None] = ContextVar("known_partition", default=None)


def optimize_instance(instance: dg.DagsterInstance) -> None:
    # Without this Dagster reconnects for nearly every query, which makes a run seven times as slow.
    instance.optimize_for_webserver(statement_timeout=60_000, pool_recycle=3600, max_overflow=10)
    # It also inspects its own tables 150 times a run.
    for method in ("has_table", "has_asset_key_col"):
        setattr(instance.event_log_storage, method, cache(getattr(instance.event_log_storage, method)))
    # And it asks as often whether the run's own partition exists.
    has_partition = instance.has_dynamic_partition
    instance.has_dynamic_partition = lambda partitions_def_name, partition_key: (  # type: ignore[method-assign]
        _known_partition.get() == (partitions_def_name, partition_key)
        or has_partition(partitions_def_name, partition_key)
    )


@contextmanager
def assume_partition(partitions_name: str, key: str) -> Iterator[None]:
    """Within the block, an optimized instance reports this partition without a query."""
    token = _known_partition.set((partitions_name, key))
    try:
        yield
    finally:
        _known_partition.reset(token)


def run_grpc_server(arguments: list[str]) -> None:
    from dagster._cli.api import grpc_command

    grpc_command(arguments)


@contextmanager
def create_webserver_app(instance: dg.DagsterInstance, code_socket: str, location: str) -> Iterator[Any]:
    from dagster._core.workspace.context import WorkspaceProcessContext
    from dagster._core.workspace.load_target import GrpcServerTarget
    from dagster_webserver.app import create_app_from_workspace_process_context

    target = GrpcServerTarget(host="localhost", port=None, socket=code_socket, location_name=location)
    with WorkspaceProcessContext(instance, target) as workspace:
        yield create_app_from_workspace_process_context(workspace)
