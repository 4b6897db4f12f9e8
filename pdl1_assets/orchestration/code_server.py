"""Dagster's code server: it evaluates the sensors, and its children are the runs that the daemon launches."""

import multiprocessing
import os
import signal
import sys

from pdl1_assets.orchestration.dagster_internals import run_grpc_server
from pdl1_assets.orchestration.instance import DEFINITIONS_MODULE, LOCATION


def run_code_server(socket: str) -> None:
    signal.signal(signal.SIGINT, _exit_after_runs)
    location_arguments = ["--module-name", DEFINITIONS_MODULE, "--location-name", LOCATION]
    run_grpc_server([*location_arguments, "--socket", socket, "--log-level", "warning"])


def _exit_after_runs(*_: object) -> None:
    """Wait for the child runs to record their interrupt, then exit. Dagster's handler would hang."""
    for run in multiprocessing.active_children():
        run.join()
    os._exit(0)


if __name__ == "__main__":
    run_code_server(sys.argv[1])
