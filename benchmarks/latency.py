"""Time `pdl1 score` on one small synthetic field: from a cold start, and while `pdl1 up` runs."""

import statistics
import time
from collections.abc import Iterator
from itertools import count
from pathlib import Path

from PIL import Image

from benchmarks.harness import Measurement, print_measurements, time_pdl1, use_temporary_home
from pdl1_assets.demo.synthetic_slides import generate_breast_slide, generate_lymphoma_slide
from pdl1_assets_tests.service import UpProcess, poll_until

ASSAYS = {
    "sp142-breast": generate_breast_slide,
    "22c3-dlbcl": generate_lymphoma_slide,
    "22c3-lung": generate_lymphoma_slide,
}
REPEAT_COUNT, SIDE_UM, STARTUP_SECONDS = 3, 512, 15
SEEDS = count(600)


def time_new_field(directory: Path, assay: str) -> float:
    painted = ASSAYS[assay](20, seed := next(SEEDS), side_um=SIDE_UM)
    Image.fromarray(painted.rgb).save(path := directory / f"{seed}.png")
    return time_pdl1("score", path, "--assay", assay, "--mpp", painted.mpp).seconds


def time_assays(directory: Path, condition: str, target_seconds: float) -> Iterator[Measurement]:
    for assay in ASSAYS:
        seconds = statistics.median(time_new_field(directory, assay) for _ in range(REPEAT_COUNT))
        yield Measurement(f"One field, {assay}, {condition}", seconds, "s", at_most=target_seconds)


def main() -> None:
    with use_temporary_home() as directory:
        first = Measurement(
            "One field in a new data directory", time_new_field(directory, "sp142-breast"), "s"
        )
        measurements = [first, *time_assays(directory, "from a cold start", 4)]
        with UpProcess(directory / "up.log") as up:
            poll_until(lambda: "Ctrl-C stops it." in up.log.read_text())
            time.sleep(STARTUP_SECONDS)
            measurements.append(
                Measurement("The first field after `pdl1 up`", time_new_field(directory, "22c3-lung"), "s")
            )
            measurements += time_assays(directory, "while `pdl1 up` runs", 2)
    print_measurements(measurements)
