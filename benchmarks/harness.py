"""Shared benchmark helpers: a temporary data directory, command timing, and the results table."""

import os
import resource
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import psutil

PDL1 = Path(sys.executable).with_name("pdl1")
EXIT_INPUT_HELD = 3


@contextmanager
def use_temporary_home() -> Iterator[Path]:
    """Yield a temporary directory that contains PDL1_HOME."""
    from pdl1_assets.db.connection import stop_embedded_server

    with (
        tempfile.TemporaryDirectory(prefix="pdl1-bench-") as directory,
        patch.dict(os.environ, PDL1_HOME=f"{directory}/home", PDL1_DATABASE_URL="", PDL1_REDIS_URL=""),
    ):
        try:
            yield Path(directory)
        finally:
            stop_embedded_server()


@dataclass(frozen=True)
class CommandCost:
    seconds: float
    cpu_seconds: float
    """CPU time of the command and its workers, excluding the database server."""
    peak_gib: float
    """Peak resident memory of the largest process."""
    output: str


def time_command(*command: object, **environment: str) -> CommandCost:
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        arguments = list(map(str, command))
        process = psutil.Popen(arguments, env=os.environ | environment, stdout=output, stderr=errors)
        peak, poll_count = 0, 0
        while process.poll() is None:
            if poll_count % 50 == 0:
                peak = max(peak, _read_peak_bytes(process))
            poll_count += 1
            time.sleep(0.005)
        seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        output.seek(0)
        errors.seek(0)
        if process.returncode not in (0, EXIT_INPUT_HELD):
            raise RuntimeError(f"{' '.join(arguments)[:200]} failed:\n{errors.read()}")
        cpu_seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
        return CommandCost(seconds, cpu_seconds, peak / 2**30, output.read())


def time_pdl1(*arguments: object, **environment: str) -> CommandCost:
    return time_command(PDL1, *arguments, **environment)


def _read_peak_bytes(parent: psutil.Process) -> int:
    """Return the largest VmHWM in the process tree. Sampling the current size would miss peaks."""
    peaks = [0]
    with suppress(psutil.Error, OSError):
        for process in (parent, *parent.children(recursive=True)):
            status = Path(f"/proc/{process.pid}/status").read_text()
            peaks += [int(line.split()[1]) * 1024 for line in status.splitlines() if line.startswith("VmHWM")]
    return max(peaks)


@dataclass(frozen=True)
class Measurement:
    label: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    def format_row(self) -> list[str]:
        measured = f"{self.value:,.{3 if self.value < 0.1 else 2 if self.value < 10 else 1}f} {self.unit}"
        if self.at_most is not None:
            return [
                self.label,
                measured,
                f"at most {self.at_most:g}",
                _format_target_status(self.value <= self.at_most),
            ]
        if self.at_least is not None:
            return [
                self.label,
                measured,
                f"at least {self.at_least:g}",
                _format_target_status(self.value >= self.at_least),
            ]
        return [self.label, measured, "", ""]


def print_measurements(measurements: Sequence[Measurement]) -> None:
    for row in [
        ["Figure", "Measured", "Target", ""],
        ["---"] * 4,
        *(measurement.format_row() for measurement in measurements),
    ]:
        print(f"| {' | '.join(row)} |", flush=True)


def _format_target_status(is_met: bool) -> str:
    return "met" if is_met else "MISSED"
