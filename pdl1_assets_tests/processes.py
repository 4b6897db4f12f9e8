"""Run servers as subprocesses on free loopback ports."""

import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import pytest


def require_program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def find_free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, timeout_seconds=180):
    deadline = time.monotonic() + timeout_seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, f"{condition} was not met within {timeout_seconds} s"
        time.sleep(0.1)
    return result


@contextmanager
def start_process(*command, environment=None, **options):
    """Start `command`, and kill its process group on exit."""
    arguments, variables = list(map(str, command)), os.environ | (environment or {})
    with subprocess.Popen(arguments, env=variables, start_new_session=True, **options) as process:
        try:
            yield process
        finally:
            kill_process_group(process)


def kill_process_group(process):
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)


@contextmanager
def start_redis():
    """Start a Redis server and yield its URL."""
    port = find_free_port()
    options = ["--bind", "127.0.0.1", "--port", port, "--save", ""]
    with start_process(require_program("redis-server"), *options, stdout=subprocess.DEVNULL):
        wait_until(lambda: is_listening(port))
        yield f"redis://127.0.0.1:{port}"
