"""Time CLI commands from a cold start, and the manual's queries on 10,000 slides."""

import statistics
import timeit
from functools import partial

from benchmarks.harness import Measurement, print_measurements, time_pdl1, use_temporary_home
from benchmarks.large_database import fill_database, vacuum_database, write_labels
from pdl1_assets.db.user_queries import run_read_only
from pdl1_assets_tests.manual import iter_examples

REPEAT_COUNT = 5


def measure_median_seconds(*arguments: object) -> float:
    return statistics.median(time_pdl1(*arguments).seconds for _ in range(REPEAT_COUNT))


def main() -> None:
    measurements = [Measurement("`pdl1 --help`", measure_median_seconds("--help"), "s", at_most=0.3)]
    with use_temporary_home() as directory:
        fill_database(directory)
        for assay, sheet in write_labels(directory).items():
            time_pdl1("labels", "import", sheet, "--assay", assay)
            time_pdl1("report", "agreement", "--assay", assay)
        vacuum_database()
        count_seconds = measure_median_seconds("sql", "SELECT count(*) FROM current_scores")
        measurements.append(
            Measurement("`pdl1 sql`, counting 10,000 slides' scores", count_seconds, "s", at_most=1)
        )
        for page, query in iter_examples("sql"):
            seconds = timeit.repeat(partial(run_read_only, query), number=1, repeat=REPEAT_COUNT)
            label = f"{page}: `{' '.join(query.split())[:60]}`"
            measurements.append(Measurement(label, 1000 * statistics.median(seconds), "ms", at_most=100))
    print_measurements(measurements)
