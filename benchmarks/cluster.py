"""Compare two warm single-threaded workers with one, through Redis."""

import os
import subprocess
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from benchmarks.harness import PDL1, Measurement, print_measurements, time_pdl1, use_temporary_home
from pdl1_assets.demo.synthetic_slides import generate_lymphoma_slide
from pdl1_assets.slides.writing import write_svs
from pdl1_assets_tests.processes import start_process, start_redis

SLIDE_COUNT = 4


def main() -> None:
    small = generate_lymphoma_slide(30, seed=870).rgb
    seconds = []
    with use_temporary_home() as directory, start_redis() as url, ExitStack() as workers:
        os.environ.update(PDL1_REDIS_URL=url, PDL1_WORKERS="1")
        for count in (1, 2):
            workers.enter_context(start_process(PDL1, "worker", "--threads", 1, stderr=subprocess.DEVNULL))
            time_scoring(directory / f"warm-up {count}", small, 12 * count - 10)
            seconds.append(time_scoring(directory / f"timed {count}", np.tile(small, (5, 5, 1)), SLIDE_COUNT))
    print_measurements(
        [
            Measurement(
                f"`pdl1 score`, {SLIDE_COUNT} lymphoma slides of 31 mm2, one worker", seconds[0], "s"
            ),
            Measurement("... two workers", seconds[1], "s"),
            Measurement("... speed-up", seconds[0] / seconds[1], "times", at_least=1.8),
        ]
    )


def time_scoring(scan_directory: Path, rgb: np.ndarray, count: int) -> float:
    scan_directory.mkdir()
    for number in range(count):
        write_svs(scan_directory / f"{number}.svs", rgb, 0.5, scanner=f"{scan_directory.name} {number}")
    return time_pdl1("score", scan_directory, "--assay", "22c3-dlbcl").seconds
