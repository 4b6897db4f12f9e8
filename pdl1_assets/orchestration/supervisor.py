"""Supervise a process: restart it with exponential backoff, and kill its whole process group."""

import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

MAX_LOG_BYTES = 10 * 2**20
MIN_HEALTHY_UPTIME_SECONDS = 20
MAX_BACKOFF_SECONDS = 30


@dataclass
class Service:
    name: str
    command: Sequence[str]
    """A module and its arguments."""
    log: Path | None
    is_ready: Callable[[], bool] = lambda: True
    dependency: "Service | None" = None
    _process: subprocess.Popen[bytes] | None = None
    _started_at: float = 0
    _restart_at: float = 0
    _crash_count: int = 0

    def reap_if_exited(self) -> bool:
        if self._process is None or self._process.poll() is None:
            return False
        self.kill()
        now = time.monotonic()
        self._crash_count = (
            0 if now - self._started_at > MIN_HEALTHY_UPTIME_SECONDS else self._crash_count + 1
        )
        self._restart_at = now + min(2**self._crash_count - 1, MAX_BACKOFF_SECONDS)
        return True

    def ensure_running(self, environment: dict[str, str], working_directory: Path) -> None:
        if self.log and self.log.exists() and self.log.stat().st_size > MAX_LOG_BYTES:
            os.truncate(self.log, 0)
        if (
            self._process
            or time.monotonic() < self._restart_at
            or (self.dependency and not self.dependency.is_ready())
        ):
            return
        with ExitStack() as files:
            output = files.enter_context(self.log.open("a")) if self.log else sys.stderr
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "pdl1_assets.orchestration.service_process", *self.command],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                env=environment,
                cwd=working_directory,
                start_new_session=True,
            )
        self._started_at = time.monotonic()

    def interrupt(self) -> None:
        self._send_signal(signal.SIGINT)

    def wait(self, deadline: float) -> None:
        if self._process:
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(deadline - time.monotonic())

    def kill(self) -> None:
        if self._process:
            with self._process:
                self._send_signal(signal.SIGKILL)
            self._process = None

    def _send_signal(self, signal_number: int) -> None:
        if self._process:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal_number)
