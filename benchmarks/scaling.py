"""Ten times the input should cost at most eleven times the time, in the same memory."""

from pathlib import Path

from PIL import Image

from benchmarks.harness import CommandCost, Measurement, print_measurements, time_pdl1, use_temporary_home
from benchmarks.timing_slides import prepare_timing_slide, write_mosaic
from pdl1_assets.demo.synthetic_slides import generate_breast_slide

BASE_FIELD_COUNT = 20


def main() -> None:
    with use_temporary_home() as directory:
        few, many = (time_fields(directory, count) for count in (BASE_FIELD_COUNT, 10 * BASE_FIELD_COUNT))
        measurements = compare_costs(f"{BASE_FIELD_COUNT} fields", few, many)
        slide = prepare_timing_slide(directory)
        for route, assay in (("breast", "sp142-breast"), ("cell", "22c3-dlbcl")):
            small, large = (
                time_pdl1(
                    "score",
                    write_mosaic(slide, directory / f"{route}-{column_count}.svs", column_count, row_count),
                    "--assay",
                    assay,
                )
                for column_count, row_count in ((1, 1), (5, 2))
            )
            measurements += compare_costs(f"A slide, {route} route", small, large)
        print_measurements(measurements)


def time_fields(directory: Path, count: int) -> CommandCost:
    (batch := directory / f"{count} fields").mkdir()
    rgb = generate_breast_slide(3, seed=count, side_um=512).rgb
    for number in range(count):
        rgb[0, number] -= 1
        Image.fromarray(rgb).save(batch / f"{number}.png", compress_level=1)
    time_pdl1("sql", "SELECT 1")
    return time_pdl1("score", batch, "--assay", "sp142-breast", "--mpp", 512 / len(rgb))


def compare_costs(label: str, small: CommandCost, large: CommandCost) -> list[Measurement]:
    return [
        Measurement(label, small.seconds, "s"),
        Measurement("... ten times as much", large.seconds, "s"),
        Measurement("... ratio", large.seconds / small.seconds, "times", at_most=11),
        Measurement("... a worker's memory", large.peak_gib, "GiB", at_most=1.5),
    ]
