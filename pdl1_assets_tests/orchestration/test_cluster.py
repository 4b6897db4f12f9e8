from concurrent.futures import ThreadPoolExecutor

import dagster as dg
import pytest

from pdl1_assets.db.connection import get_connection_keywords, stop_embedded_server
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.orchestration.cluster import pool
from pdl1_assets.orchestration.instance import open_instance
from pdl1_assets.services.scoring.runs import score_files
from pdl1_assets.settings import get_settings
from pdl1_assets_tests.deployment import PDL1, Deployment, get_breast_slide
from pdl1_assets_tests.processes import kill_process_group, start_process, start_redis, wait_until

ASSAY = "sp142-breast"


@pytest.fixture(scope="module")
def cluster(deployment):
    with start_redis() as url, pytest.MonkeyPatch.context() as patch:
        patch.setenv("PDL1_REDIS_URL", url)
        yield url


def start_worker(**environment):
    return start_process(PDL1, "worker", "--threads", 1, environment={"PDL1_WORKERS": "1", **environment})


def list_runs(*statuses):
    return open_instance().get_runs(dg.RunsFilter(statuses=list(statuses)))


def test_killed_workers_slide_is_retried_and_scores_match_local_run(deployment, cluster, tmp_path):
    scans = [deployment.write_scan(f"slide-{ic}", get_breast_slide(ic, ic, 448)) for ic in (0, 2, 10)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PDL1_HOME", str(tmp_path / "home"))
        expected = [Deployment(tmp_path).score_slide(scan).value for scan in scans]
        stop_embedded_server()

    with ThreadPoolExecutor() as executor, start_worker() as first_worker:
        future = executor.submit(score_files, scans, ASSAY)
        (interrupted,) = wait_until(lambda: list_runs(dg.DagsterRunStatus.STARTED))
        with start_worker():
            kill_process_group(first_worker)
            scored = future.result(300)

    assert (scored.failures, [status.value for status in scored.statuses]) == ({}, expected)
    assert [run.run_id for run in list_runs(dg.DagsterRunStatus.FAILURE)] == [interrupted.run_id]
    assert all("dagster-celery/task_id" in run.tags for run in list_runs(dg.DagsterRunStatus.SUCCESS))
    assert len(deployment.query_rows("SELECT * FROM score_history")) == len(scans)


def test_worker_with_different_data_directory_scores_nothing(deployment, cluster, tmp_path):
    server = " ".join(f"{key}={value}" for key, value in get_connection_keywords(get_settings()).items())
    with start_worker(PDL1_HOME=str(tmp_path), PDL1_DATABASE_URL=server):
        (status,) = score_files(
            [deployment.write_scan("astray", get_breast_slide(3, seed=3))], ASSAY
        ).statuses
    assert status.status == "waiting"
    assert "does not share this PDL1_HOME" in status.reason


def test_slide_waits_with_reason_when_no_worker_runs(deployment, cluster, monkeypatch):
    monkeypatch.setattr(pool, "WORKER_TIMEOUT_SECONDS", 0)
    (status,) = score_files([deployment.write_scan("alone", get_breast_slide(4, seed=4))], ASSAY).statuses
    assert (status.status, status.reason) == ("waiting", pool.NO_WORKER_MESSAGE)


def test_redis_url_requires_database_url(monkeypatch):
    monkeypatch.setenv("PDL1_REDIS_URL", "redis://redis.invalid")
    with pytest.raises(UsageError, match="needs PDL1_DATABASE_URL"):
        get_settings()
