"""The breast route on a whole slide with an embedded ICC profile, beside the same slide without one."""

import statistics

from benchmarks.file_formats import time_slide_scoring
from benchmarks.harness import Measurement, print_measurements, use_temporary_home
from benchmarks.timing_slides import prepare_timing_slide, write_mosaic
from pdl1_assets_tests.scanner_layouts import create_wide_gamut_profile

REPEAT_COUNT = 5


def main() -> None:
    profiles = {"without": None, "with": create_wide_gamut_profile()}
    seconds: dict[str, list[float]] = {name: [] for name in profiles}
    with use_temporary_home() as directory:
        slide = prepare_timing_slide(directory)
        for index in range(REPEAT_COUNT + 1):
            for name, profile in profiles.items():
                path = write_mosaic(slide, directory / f"{name}-{index}.svs", icc_profile=profile)
                seconds[name].append(time_slide_scoring(path, "sp142-breast"))
    # The first slide of each kind warms the process and fills the colour table.
    plain, profiled = (statistics.median(values[1:]) for values in seconds.values())
    print_measurements(
        [
            Measurement("Breast route: without an ICC profile", plain, "s"),
            Measurement("Breast route: with an ICC profile", profiled, "s"),
            Measurement("... over the slide without one", profiled / plain, "times", at_most=1.1),
        ]
    )
