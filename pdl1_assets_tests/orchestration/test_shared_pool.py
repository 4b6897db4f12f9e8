"""Commands use the worker server of `pdl1 up`, and their own workers when it cannot serve them."""

import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from pdl1_assets.domain.method_versions import METHOD_VERSIONS
from pdl1_assets.orchestration.shared_pool import SharedPool
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets_tests.deployment import get_breast_slide
from pdl1_assets_tests.service import COMMAND_LINES, poll_until


def list_workers(parent):
    return [child for child in parent.children() if COMMAND_LINES["worker"] in child.cmdline()]


@contextmanager
def start_server(socket_path):
    modules = ("pdl1_assets.orchestration.service_process", COMMAND_LINES["worker server"])
    command = [sys.executable, "-m", *modules, socket_path]
    with psutil.Popen(command, stdin=subprocess.PIPE, start_new_session=True) as server:
        poll_until(lambda: list_workers(server), interval_seconds=0.1)
        yield server


@pytest.fixture(scope="module")
def server(deployment, tmp_path_factory):
    with start_server(tmp_path_factory.mktemp("s") / "w") as process:
        yield process


def register_scan(deployment, seed):
    scan = deployment.write_scan(f"s{seed}", get_breast_slide(5, seed, side_um=384))
    return register_slide_file(scan, "sp142-breast")


def count_scores(deployment, slide_id):
    return len(deployment.query_rows(f"SELECT value FROM score_history WHERE slide_id = '{slide_id}'"))


def test_a_slide_runs_on_the_servers_worker(deployment, server):
    slide_id, tasks = register_scan(deployment, 1), set()
    with SharedPool(1) as pool:
        assert pool.score(slide_id, lambda task, _: tasks.add(task)).result() is None
        assert not list_workers(psutil.Process())
        assert "no slide" in pool.score("unknown", lambda *_: None).result().message.lower()
    assert {"tissue_mask", "ic_estimate"} <= tasks
    assert count_scores(deployment, slide_id) == 1


def test_an_upgraded_command_does_not_use_the_earlier_servers_methods(server, monkeypatch):
    monkeypatch.setitem(METHOD_VERSIONS, "roi_mask", 1000)
    with SharedPool(1):
        assert list_workers(psutil.Process())


def test_a_slide_is_completed_after_the_server_is_killed(deployment, server):
    slide_id = register_scan(deployment, 2)

    def kill_server(task, fraction_done):
        if task == "tissue_mask" and server.poll() is None:
            server.kill()

    with SharedPool(1) as pool:
        assert pool.score(slide_id, kill_server).result() is None
        assert list_workers(psutil.Process())
    assert count_scores(deployment, slide_id) == 1
