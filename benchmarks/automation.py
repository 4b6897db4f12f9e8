"""The inbox under a real `pdl1 up`, beside `pdl1 score`; and the sensors' ticks with 10,000 slides."""

import shutil
import statistics
import struct
import time
import timeit
from pathlib import Path

import dagster as dg
import tifffile

from benchmarks.harness import Measurement, print_measurements, time_pdl1, use_temporary_home
from benchmarks.large_database import BREAST, fill_database
from pdl1_assets.db.connection import begin_transaction, execute_sql
from pdl1_assets.defs import sensors
from pdl1_assets.demo.synthetic_slides import generate_breast_slide
from pdl1_assets.orchestration.instance import open_instance
from pdl1_assets.orchestration.runs import run_job
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets.settings import get_settings
from pdl1_assets.slides.writing import write_svs
from pdl1_assets_tests.service import (
    FAST_SETTINGS,
    UpProcess,
    is_ingestion_complete,
    poll_until,
    try_query_rows,
)

NEW_SLIDE_COUNT, EXISTING_SLIDE_COUNT = 50, 10_000


def main() -> None:
    with use_temporary_home() as directory:
        measurements = time_inbox(directory)
    with use_temporary_home() as directory:
        fill_database(directory, EXISTING_SLIDE_COUNT)
        measurements += [*time_sensors(), time_oversized_rejection(directory)]
    print_measurements(measurements)


def time_inbox(directory: Path) -> list[Measurement]:
    """Time small slides, for which the inbox's overhead is largest in proportion."""
    rgb = generate_breast_slide(3, seed=850).rgb
    for batch in ("command", "dropped"):
        (directory / batch).mkdir()
        for number in range(NEW_SLIDE_COUNT):
            write_svs(directory / batch / f"{number}.svs", rgb, 1.0, scanner=f"{batch} {number}")
    time_pdl1("sql", "SELECT 1")
    command_seconds = time_pdl1("score", directory / "command", "--assay", BREAST).seconds
    with UpProcess(directory / "up.log", **dict.fromkeys(FAST_SETTINGS, "")) as up:
        poll_until(lambda: "Ctrl-C stops it." in up.log.read_text())
        poll_until(lambda: try_query_rows("SELECT FROM dagster.job_ticks"))
        shutil.copytree(directory / "dropped", get_settings().get_data_directory("inbox", BREAST) / "drop")
        start = time.perf_counter()
        poll_until(lambda: len(try_query_rows("SELECT FROM pdl1_data.slides")) > NEW_SLIDE_COUNT)
        registration_seconds = time.perf_counter() - start
        poll_until(lambda: is_ingestion_complete(2 * NEW_SLIDE_COUNT), interval_seconds=1)
        inbox_seconds = time.perf_counter() - start
    return [
        Measurement("From a file's last write until it is registered", registration_seconds, "s", at_most=60),
        Measurement(f"`pdl1 score` on {NEW_SLIDE_COUNT} slides of 4 mm2", command_seconds, "s"),
        Measurement("The same through the inbox", inbox_seconds, "s"),
        Measurement("... ratio", inbox_seconds / command_seconds, "times", at_most=2),
    ]


def time_sensors() -> list[Measurement]:
    for number in range(EXISTING_SLIDE_COUNT):
        (get_settings().get_data_directory("inbox", BREAST, f"day {number // 100}") / f"{number}.svs").touch()

    def time_tick(sensor: dg.SensorDefinition) -> float:
        return timeit.timeit(lambda: sensor(dg.build_sensor_context(instance=open_instance())), number=1)

    first = time_tick(sensors.inbox)
    with begin_transaction() as db:
        execute_sql(db, "UPDATE inbox_files SET pending_since = NULL")
    measurements = [
        Measurement(f"The inbox sensor's tick that meets {EXISTING_SLIDE_COUNT:,} new files", first, "s")
    ]
    for sensor in (sensors.inbox, sensors.alert_sensor):
        seconds = statistics.median(time_tick(sensor) for _ in range(5))
        measurements.append(
            Measurement(
                f"A tick of `{sensor.name}`, {EXISTING_SLIDE_COUNT:,} slides known", seconds, "s", at_most=2
            )
        )
    return measurements


def time_oversized_rejection(directory: Path) -> Measurement:
    write_svs(path := directory / "vast.svs", generate_breast_slide(3, seed=851, side_um=512).rgb, 1.0)
    data = bytearray(path.read_bytes())
    with tifffile.TiffFile(path) as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            struct.pack_into("<I", data, tiff.pages.first.tags[tag].valueoffset, 2**31 - 1)
    path.write_bytes(data)
    start = time.perf_counter()
    if slide_id := register_slide_file(path, BREAST):
        run_job("score_slide", slide_id)
    seconds = time.perf_counter() - start
    assert try_query_rows("SELECT status FROM slide_status WHERE slide = 'vast'") == [("rejected",)]
    return Measurement(
        "Refusing an image of oversized dimensions, in a warm process", seconds, "s", at_most=1
    )
