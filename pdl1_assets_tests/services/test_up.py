"""End-to-end test of `pdl1 up` with mixed inbox files and an alert webhook that is initially down."""

import hashlib
import shutil
import signal
import threading
from contextlib import contextmanager
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
import requests

from pdl1_assets.db.connection import check_and_disconnect
from pdl1_assets.slides.writing import write_svs
from pdl1_assets_tests.batches import create_stained_section
from pdl1_assets_tests.processes import find_free_port
from pdl1_assets_tests.sections import EOSIN, create_section, render_densities
from pdl1_assets_tests.service import (
    UpProcess,
    has_exited,
    is_ingestion_complete,
    poll_until,
    start_webhook,
    try_query_rows,
)

MANIFEST = """\
file,patient,batch,control
Ng-good.svs,Ng,B1,
b1-control.svs,,B1,negative
Ng-slow.svs,Ng,B1,
Okafor-1.svs,Okafor,B2,
Okafor-2.svs,Okafor,B2,
b2-control.svs,,B2,negative
"""
STAINS = {"Ng-good": 0.8, "b1-control": 0, "Okafor-1": 0.7, "Okafor-2": 0.6, "b2-control": 0.75}
STATUSES = {
    "Ng-good": "scored",
    "b1-control": "scored",
    "Ng-slow": "scored",
    "Ng-good again": "duplicate",
    "Ng-truncated": "rejected",
    "Ng-HE": "held",
    "Okafor-1": "held",
    "Okafor-2": "held",
    "b2-control": "held",
}


def populate_inbox(inbox):
    """Write the inbox files, and return the content of the file for `copy_slowly`."""
    (inbox / "manifest.csv").write_text(MANIFEST)
    for name, strength in STAINS.items():
        write_svs(inbox / f"{name}.svs", render_densities(create_stained_section(strength)), 1.0)
    eosin = create_section((320, 320), np.s_[64:-64, 64:-64], stroma=0.3 * EOSIN)
    write_svs(inbox / "Ng-HE.svs", render_densities(eosin), 1.0)
    shutil.copy(inbox / "Ng-good.svs", inbox / "Ng-good again.svs")
    (inbox / "Ng-truncated.svs").write_bytes((inbox / "Okafor-1.svs").read_bytes()[:9000])
    write_svs(
        source_path := inbox.parents[3] / "whole.svs", render_densities(create_stained_section(0.9)), 1.0
    )
    return source_path.read_bytes()


@contextmanager
def copy_slowly(content, path):
    """Write 2 bytes of `content` every 0.1 s while the context is open, and the remainder on exit."""
    finish_event = threading.Event()

    def write_chunks():
        with path.open("wb", buffering=0) as copy:
            while not finish_event.wait(0.1):
                copy.write(content[copy.tell() :][:2])
            copy.write(content[copy.tell() :])

    writer = threading.Thread(target=write_chunks)
    writer.start()
    try:
        yield
    finally:
        finish_event.set()
        writer.join()


def query_status(slide):
    return try_query_rows(f"SELECT status FROM slide_status WHERE slide = '{slide}'")


def snapshot_files(directory):
    return {
        path: (hashlib.sha256(path.read_bytes()).digest(), path.stat().st_ctime_ns)
        for path in directory.iterdir()
    }


@pytest.fixture(scope="module")
def service(deployment):
    inbox, alert_port = deployment.home / "inbox" / "sp142-breast" / "Tuesday", find_free_port()
    with UpProcess(
        deployment.directory / "up.log", PDL1_ALERT_URLS=f"json://127.0.0.1:{alert_port}/hook"
    ) as up:
        poll_until(lambda: "Ctrl-C stops it." in up.log.read_text())
        inbox.mkdir()
        slow_content, statuses_during_copy = populate_inbox(inbox), set()

        def is_other_slide_scored():
            statuses_during_copy.update(query_status("Ng-slow"))
            return query_status("Ng-good") == [("scored",)]

        with copy_slowly(slow_content, inbox / "Ng-slow.svs"):
            poll_until(is_other_slide_scored)
        originals = snapshot_files(inbox)
        poll_until(lambda: is_ingestion_complete(len(STATUSES)))
        poll_until(lambda: len(try_query_rows("SELECT 1 FROM alerts WHERE attempts > 0")) >= 3)
        with start_webhook(alert_port) as received:
            poll_until(lambda: not try_query_rows("SELECT 1 FROM alerts WHERE delivered_at IS NULL"))
            yield SimpleNamespace(
                up=up, inbox=inbox, originals=originals, received=received, slow_statuses=statuses_during_copy
            )


def test_each_file_gets_the_expected_status(service):
    assert sorted(try_query_rows("SELECT slide, status FROM slide_status")) == sorted(STATUSES.items())
    assert service.slow_statuses == {("waiting",)}
    assert sorted(try_query_rows("SELECT slide, control FROM current_scores")) == [
        ("Ng-good", "none"),
        ("Ng-slow", "none"),
    ]
    assert snapshot_files(service.inbox) == service.originals


def test_each_alert_is_sent_once_without_patient_names(service, deployment):
    alerts = {alert["title"].partition(": ")[2]: alert for alert in service.received}
    assert len(service.received) == 3
    assert alerts.keys() == {"Batch B2 failed on its control", "1 slide held", "1 file rejected"}
    assert not any(name in str(service.received) for name in ("Ng", "Okafor", "Tuesday"))
    batch = alerts["Batch B2 failed on its control"]["message"]
    output = deployment.run_cli(*batch.rpartition("For the names: pdl1 ")[2].split()).stdout
    assert {name for name in STATUSES if f"{name}.svs" in output} == {"Okafor-1", "Okafor-2", "b2-control"}


def test_sensors_and_schedules_are_running(service):
    query = """{ repositoriesOrError { ... on RepositoryConnection { nodes {
        sensors { name state: sensorState { status } } schedules { name state: scheduleState { status } }
    } } } }"""
    response = requests.post(
        f"http://127.0.0.1:{service.up.port}/graphql", json={"query": query}, timeout=120
    )
    (repository,) = response.json()["data"]["repositoriesOrError"]["nodes"]
    running = {
        item["name"]
        for item in repository["sensors"] + repository["schedules"]
        if item["state"]["status"] == "RUNNING"
    }
    assert running == {"inbox", "alerts", "statuses", "nightly_catch_up", "nightly_reports"}


@pytest.mark.parametrize(
    ("method", "path", "headers", "status"),
    [
        ("GET", "/server_info", {}, 200),
        ("GET", "/server_info", {"host": "localhost:8080"}, 200),
        ("GET", "/server_info", {"host": "rebound.example"}, 403),
        ("GET", "/graphql?query={version}", {}, 403),
        ("POST", "/graphql", {"origin": "http://other.example"}, 403),
        ("POST", "/graphql", {"origin": "null"}, 403),
        ("POST", "/graphql", {"origin": "http://localhost:8080", "host": "localhost:8080"}, 200),
    ],
)
def test_dagster_ui_rejects_foreign_hosts_and_origins(service, method, path, headers, status):
    url = f"http://127.0.0.1:{service.up.port}{path}"
    response = requests.request(method, url, headers=headers, json={"query": "{version}"}, timeout=120)
    assert response.status_code == status


def test_viewer_uses_the_next_port_and_all_sockets_are_loopback(service):
    assert requests.get(f"http://127.0.0.1:{service.up.port + 1}/healthz", timeout=120).ok
    sockets = [item for child in service.up.process.children() for item in child.net_connections()]
    listening = {tuple(item.laddr) for item in sockets if item.status == psutil.CONN_LISTEN}
    assert listening == {("127.0.0.1", service.up.port), ("127.0.0.1", service.up.port + 1)}


def test_doctor_reports_the_daemon_heartbeat(service, deployment):
    result = deployment.run_cli("doctor")
    assert result.returncode == 0, result.stdout
    assert "It was heard from" in result.stdout


def test_a_second_up_is_refused(service, deployment):
    assert "already running" in deployment.run_cli_subprocess("up", "--port", find_free_port()).stderr


def test_sigterm_stops_all_processes(service, deployment):
    # Add a file, so that a run is in progress when the signal arrives.
    (service.inbox / "late-manifest.csv").write_text("file,site\nNg-good.svs,North\n")
    poll_until(
        lambda: try_query_rows(
            "SELECT FROM inbox WHERE path LIKE '%late-manifest.csv' AND status = 'imported'"
        )
    )
    postgres = psutil.Process(int((deployment.home / "postgres" / "postmaster.pid").read_text().split()[0]))
    processes = [postgres, *service.up.process.children(recursive=True)]
    check_and_disconnect()
    service.up.process.send_signal(signal.SIGTERM)
    assert service.up.process.wait(120) == 0
    poll_until(lambda: all(map(has_exited, processes)), 30)
    assert try_query_rows("SELECT DISTINCT status FROM dagster.runs WHERE pipeline_name = 'ingest'") == [
        ("SUCCESS",)
    ]
    assert "started again" not in service.up.log.read_text()
