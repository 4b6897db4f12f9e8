"""The views, the worklist, the sensors and cases on 100,000 slides, before and after a vacuum.

PDL1_BENCH_SLIDES sets another number of slides. The database takes about 40 kB for each.
"""

import os
import statistics
import time
import timeit
from collections.abc import Callable
from functools import partial
from urllib.request import urlopen

from benchmarks.harness import Measurement, print_measurements, time_pdl1, use_temporary_home
from benchmarks.large_database import fill_database, insert_labels, vacuum_database
from pdl1_assets.db.connection import begin_transaction, execute_sql
from pdl1_assets.db.published_statuses import list_unpublished_slides
from pdl1_assets.db.summaries import refresh_summaries_in_chunks
from pdl1_assets.db.user_queries import run_read_only
from pdl1_assets.domain.decisions import Author
from pdl1_assets.services.ingestion.alerts import raise_alerts
from pdl1_assets.services.review.decisions import add_manual_hold
from pdl1_assets_tests.browser import start_viewer

SLIDE_COUNT = int(os.environ.get("PDL1_BENCH_SLIDES", "100000"))
REPEAT_COUNT = 5
PATIENT_VIEWS = ("current_scores", "slide_status", "case_results", "signatures", "reader_scores")
PAGES = {
    "The worklist": "/",
    "The worklist, searched for a case": "/?q=case-17",
    "A case's page": "/case?accession=case-17",
    "A slide's panel": "/slides/slide-17/review",
}


def main() -> None:
    with use_temporary_home() as directory:
        with begin_transaction() as db:
            tables = execute_sql(db, "SELECT tablename FROM pg_tables WHERE schemaname = 'pdl1_data'").all()
            for (table,) in tables:
                execute_sql(db, f"ALTER TABLE {table} SET (autovacuum_enabled = false)")
        fill_database(directory, SLIDE_COUNT)
        insert_labels()
        rebuild_seconds = timeit.timeit(refresh_summaries_in_chunks, number=1)
        measurements = [
            Measurement(f"Summarising {SLIDE_COUNT:,} slides, as after an upgrade", rebuild_seconds, "s")
        ]
        with start_viewer() as base_url:
            measurements += time_reads(base_url, "never vacuumed")
            vacuum_database()
            measurements += [*time_reads(base_url, "vacuumed"), time_worklist_after_change(base_url)]
        sign = ("qc", "sign", "--case", "case-17", "5", "--by", "Simulated", "--reason", "Timing.")
        report = ("report", "case", "case-17", "--to", directory / "case.html")
        measurements += [
            Measurement(
                "The `statuses` sensor's query", measure_seconds(find_changed_statuses), "s", at_most=2
            ),
            Measurement(
                "The `alerts` sensor's queries", measure_seconds(partial(raise_alerts, {})), "s", at_most=2
            ),
            Measurement("`pdl1 qc sign --case`", time_pdl1(*sign).seconds, "s"),
            Measurement("`pdl1 report case`", time_pdl1(*report).seconds, "s"),
            Measurement(
                "`pdl1 sql`, counting all scores",
                time_pdl1("sql", "SELECT count(*) FROM current_scores").seconds,
                "s",
            ),
        ]
    print_measurements(measurements)


def measure_seconds(function: Callable[[], object]) -> float:
    return statistics.median(timeit.repeat(function, number=1, repeat=REPEAT_COUNT))


def fetch_page(url: str) -> None:
    with urlopen(url) as response:
        response.read()


def time_query(template: str) -> float:
    """Return milliseconds. Each query has another text, so it is planned anew."""
    numbers = iter(range(20, 20 + REPEAT_COUNT))
    return 1000 * measure_seconds(lambda: run_read_only(template.format(next(numbers))))


def time_reads(base_url: str, state: str) -> list[Measurement]:
    queries = {f"`{view}` of one patient": f"{view} WHERE patient = 'patient-{{}}'" for view in PATIENT_VIEWS}
    queries["`case_results` of one case"] = "case_results WHERE accession = 'case-{}'"
    queries["`reader_scores` of one slide"] = "reader_scores WHERE slide = 'slide-{}'"
    return [
        *(
            Measurement(
                f"{label}, {state}", measure_seconds(partial(fetch_page, base_url + path)), "s", at_most=0.5
            )
            for label, path in PAGES.items()
        ),
        *(
            Measurement(
                f"{label}, {state}", time_query(f"SELECT * FROM {query} -- {state}"), "ms", at_most=50
            )
            for label, query in queries.items()
        ),
    ]


def time_worklist_after_change(base_url: str) -> Measurement:
    seconds = []
    for batch_number in range(REPEAT_COUNT):
        add_manual_hold(f"slide-{40 * batch_number + 117}", Author("Simulated", "Timing."))
        start = time.perf_counter()
        fetch_page(base_url)
        seconds.append(time.perf_counter() - start)
    return Measurement(
        "The worklist, after a batch's control is held", statistics.median(seconds), "s", at_most=0.5
    )


def find_changed_statuses() -> None:
    refresh_summaries_in_chunks()
    with begin_transaction() as db:
        list_unpublished_slides(db, 100)
