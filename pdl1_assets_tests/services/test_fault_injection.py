"""Killed processes, a Postgres crash, a full disk and concurrent commands must not change the scores.

PDL1_TEST_KILLS=50 is the long version.
"""

import os
import random
import shutil
import subprocess
import time
from contextlib import suppress
from itertools import cycle, islice

import psutil
import pytest

from pdl1_assets.db.connection import stop_embedded_server
from pdl1_assets_tests.deployment import PDL1, Deployment, get_breast_slide
from pdl1_assets_tests.service import UpProcess, is_ingestion_complete, poll_until, try_query_rows

KILL_COUNT = int(os.environ.get("PDL1_TEST_KILLS", 3))
TARGET_ROLES = [
    "worker",
    "postgres",
    "daemon",
    "ingest run",
    "worker server",
    "worker",
    "daemon",
    "code server",
    "up",
]


@pytest.fixture(scope="module")
def expected_scores(tmp_path_factory):
    """Scores by scan path, from a run without faults."""
    reference = Deployment(tmp_path_factory.mktemp("undisturbed"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PDL1_HOME", str(reference.home))
        scans = [
            reference.write_scan(f"s{n}", get_breast_slide(1 + n % 9, n, side_um=448))
            for n in range(KILL_COUNT + 3)
        ]
        scores = {scan: reference.score_slide(scan).value for scan in scans}
        stop_embedded_server()
    return scores


def assert_scores_equal(scores):
    expected = sorted((scan.stem, value) for scan, value in scores.items())
    for view in ("current_scores", "score_history"):
        actual = try_query_rows(f"SELECT slide, value FROM {view}")
        assert sorted(row for row in actual if row[0] in dict(expected)) == expected


def test_concurrent_commands_score_one_slide_in_a_new_data_directory(deployment, expected_scores):
    scan = list(expected_scores)[-1]
    command = [PDL1, "score", scan, "--assay", "sp142-breast"]
    processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    first, second = (process.communicate()[0] for process in processes)
    assert ([process.returncode for process in processes], first) == ([0, 0], second)
    assert_scores_equal({scan: expected_scores[scan]})


def test_full_disk_rejects_no_slide_and_leaves_no_temporary_file(deployment, expected_scores):
    (slides := deployment.home / "slides").mkdir(parents=True, exist_ok=True)
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=100k", "tmpfs", slides]).returncode:
        pytest.skip("A small disk can be mounted only by root")
    scan = list(expected_scores)[-2]
    try:
        with pytest.raises(OSError, match="No space left"):
            deployment.score_slide(scan)
        assert try_query_rows(f"SELECT status FROM slide_status WHERE slide = '{scan.stem}'") == [
            ("waiting",)
        ]
        assert not list(slides.rglob("*draft*"))
        subprocess.run(["mount", "-o", "remount,size=50m", slides], check=True)
        deployment.score_slide(scan)
        assert_scores_equal({scan: expected_scores[scan]})
    finally:
        subprocess.run(["umount", slides], check=True)


def test_random_kills_cause_no_lost_duplicate_or_blocked_scores(deployment, expected_scores):
    scores, rng = dict(islice(expected_scores.items(), KILL_COUNT + 1)), random.Random(0)
    (inbox := deployment.home / "inbox" / "sp142-breast").mkdir(parents=True)
    with UpProcess(deployment.directory / "up.log", "--only", "daemon") as up:

        def find_target(role):
            if role == "postgres":
                return psutil.Process(
                    int((deployment.home / "postgres" / "postmaster.pid").read_text().split()[0])
                )
            return up.process if role == "up" else up.find_process(role)

        *interrupted_scans, last = scores
        for scan, role in zip(interrupted_scans, cycle(TARGET_ROLES)):
            shutil.copy(scan, inbox)
            started_query = f"SELECT FROM pdl1_data.results WHERE starts_with(slide_id, '{scan.stem}-')"
            poll_until(
                lambda started_query=started_query: try_query_rows(started_query), interval_seconds=0.05
            )
            time.sleep(rng.uniform(0, 0.5))
            with suppress(psutil.NoSuchProcess):
                poll_until(lambda role=role: find_target(role)).kill()
            if role == "up":
                up.process.wait()
                up.start()
        shutil.copy(last, inbox)
        poll_until(
            lambda: (
                try_query_rows(f"SELECT FROM slide_status WHERE slide = '{last.stem}'")
                and is_ingestion_complete(len(scores))
            )
        )
        assert_scores_equal(scores)
        assert not list((deployment.home / "slides").rglob("*draft*"))
