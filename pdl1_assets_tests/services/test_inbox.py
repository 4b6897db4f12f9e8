"""Test the inbox one poll at a time. test_up.py tests it with the daemon."""

import json
import shutil
import time

import pytest
import shapely

from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.inbox import list_settled_files, requeue_inbox_files
from pdl1_assets.db.scoring_queue import requeue_incomplete_slides
from pdl1_assets.services.admin.erasure import execute_erasure, plan_erasure
from pdl1_assets.services.ingestion import inbox_polling
from pdl1_assets.services.ingestion.inbox_files import process_inbox_file
from pdl1_assets.services.ingestion.inbox_polling import poll_inbox
from pdl1_assets_tests.batches import create_stained_section, score_queued_slides


@pytest.fixture
def inbox(batch_fixture, monkeypatch):
    monkeypatch.setenv("PDL1_WATCH", f"{batch_fixture.assay}={batch_fixture.get_path('a').parent}")
    return batch_fixture


def process_inbox(settle_seconds=0):
    poll_inbox()
    while True:
        with begin_transaction() as db:
            files = list_settled_files(db, settle_seconds, 1)
        if not files:
            return
        process_inbox_file(files[0])
        score_queued_slides()


def get_inbox_statuses(inbox):
    return {
        row["path"].split("/")[-1]: row["status"]
        for row in inbox.deployment.query_rows("SELECT * FROM inbox")
    }


def test_a_file_waits_until_it_has_stopped_changing(inbox):
    inbox.write_scan("a", create_stained_section(0.8))
    process_inbox(settle_seconds=60)
    assert inbox.get_status_text("a").startswith("waiting")
    process_inbox()
    assert inbox.get_released_controls() == {"a": "none"}


def test_file_that_grew_between_polls_is_not_stable(inbox, monkeypatch):
    monkeypatch.setenv("PDL1_SETTLE_SECONDS", "0.3")
    monkeypatch.setattr(inbox_polling, "POLL_INTERVAL_SECONDS", 60)
    poller, growing = inbox_polling.InboxPoller(), inbox.get_path("growing.svs")
    growing.write_bytes(b"II")
    poll_inbox()
    for _ in range(2):
        time.sleep(0.4)
        growing.write_bytes(growing.read_bytes() + b"more")
        assert str(growing) not in [file.path for file in poller.poll_stable_files(100)]
    poll_inbox()
    time.sleep(0.4)
    assert str(growing) in [file.path for file in inbox_polling.InboxPoller().poll_stable_files(100)]


def test_sheets_and_annotations_may_precede_their_scan(inbox):
    inbox.get_path("manifest.csv").write_text("file;patient\na.svs;P1\n")
    inbox.get_path("labels.csv").write_text("slide,Ana\na,<1\n")
    tumour = {"type": "Feature", "geometry": shapely.box(0, 0, 200, 320).__geo_interface__}
    inbox.get_path("a.geojson").write_text(json.dumps(tumour | {"properties": {"classification": "Tumor"}}))
    inbox.get_path("notes.txt").write_text("Tuesday")
    process_inbox()
    assert get_inbox_statuses(inbox)["a.geojson"] == "waiting"
    inbox.write_scan("a", create_stained_section(0.8))
    process_inbox()
    query = "SELECT s.patient, region, raw_text FROM current_scores s JOIN reader_scores USING (slide_id)"
    assert inbox.deployment.query_rows(query) == [
        {"patient": "P1", "region": "drawn_tumor", "raw_text": "<1"}
    ]
    imported = dict.fromkeys(["manifest.csv", "labels.csv", "a.geojson"], "imported")
    assert get_inbox_statuses(inbox) == imported | {"notes.txt": "ignored"}


def test_rejected_manifest_blocks_scoring(inbox):
    inbox.get_path("manifest.csv").write_text("file,batch,control\na.svs,B1,\nc.svs,B1,perhaps\n")
    inbox.write_scan("a", create_stained_section(0.8))
    process_inbox()
    assert "manifest in its folder was rejected" in inbox.get_status_text("a")
    inbox.get_path("manifest.csv").write_text("file,batch\na.svs,B1\n")
    process_inbox()
    assert inbox.get_released_controls() == {"a": "none"}


def test_scans_wait_for_a_rejected_sheet_that_may_declare_controls(inbox):
    inbox.get_path("tuesday.csv").write_text("file,batch,sample type\na.svs,B1,\nc.svs,B1,positive control\n")
    inbox.write_scan("a", create_stained_section(0.8))
    process_inbox()
    assert "manifest in its folder was rejected" in inbox.get_status_text("a")
    inbox.get_path("tuesday.csv").write_text("file,batch,age\na.svs,B1,61\n")
    process_inbox()
    assert inbox.get_released_controls() == {"a": "none"}
    notes = inbox.deployment.query_rows("SELECT reason FROM inbox WHERE path LIKE '%tuesday.csv'")
    assert "Ignored manifest columns: C (age)." in notes[0]["reason"]


def test_touching_an_old_sheet_does_not_revert_a_correction(inbox):
    for name, score in (("labels.csv", 5), ("labels corrected.csv", 50)):
        inbox.get_path(name).write_text(f"slide,Ana\na,{score}\n")
        process_inbox()
    inbox.get_path("labels.csv").touch()
    process_inbox()
    assert inbox.deployment.query_rows(f"SELECT value FROM reader_scores WHERE assay = '{inbox.assay}'") == [
        {"value": 50}
    ]


def test_nightly_retry_registers_the_duplicate_of_a_deleted_file(inbox):
    inbox.write_scan("a", create_stained_section(0.8))
    process_inbox()
    shutil.copy(inbox.get_path("a.svs"), inbox.get_path("b.svs"))
    process_inbox()
    assert inbox.get_status_text("b").startswith("duplicate")
    inbox.get_path("a.svs").unlink()
    with begin_transaction() as db:
        requeue_inbox_files(db)
        requeue_incomplete_slides(db)
    process_inbox()
    assert inbox.get_released_controls() == {"b": "none"}
    assert len(inbox.deployment.query_rows("SELECT * FROM score_history")) == 1


def test_editing_an_assay_triggers_no_rescore(inbox):
    inbox.write_scan("a", create_stained_section(0.8))
    process_inbox()
    before = inbox.deployment.query_rows("SELECT * FROM current_scores")
    inbox.configure_assay("ic.grow_um = 0")
    inbox.get_path("a.svs").touch()
    process_inbox()
    assert inbox.deployment.query_rows("SELECT * FROM current_scores") == before
    assert inbox.submit_slide("a").value < before[0]["value"]


def test_erased_slide_is_not_reimported_under_any_name(inbox):
    inbox.write_scan("a", create_stained_section(0.8))
    process_inbox()
    execute_erasure(plan_erasure(["a"]))
    shutil.copy(inbox.get_path("a.svs"), inbox.get_path("b.svs"))
    inbox.get_path("a.svs").touch()
    process_inbox()
    assert not inbox.deployment.query_rows("SELECT * FROM slide_status")
