"""The tile store is a cache: pruning, the size limit and backups free it, and no result changes."""

import os
import shutil
import time

import numpy as np
import pytest

from pdl1_assets import api
from pdl1_assets.db.connection import begin_transaction, stop_embedded_server
from pdl1_assets.domain.arrays import LazyImage
from pdl1_assets.domain.errors import InputError
from pdl1_assets.pipeline.rescore_plan import plan_rescore
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.services.admin.backup import create_backup, restore_backup
from pdl1_assets.services.admin.erasure import delete_slide_data
from pdl1_assets.store.pixel_cache import get_cache_directory, list_cache_entries
from pdl1_assets_tests.batches import create_stained_section, score_queued_slides
from pdl1_assets_tests.scanner_layouts import create_wide_gamut_profile

RECORD_QUERIES = [f"SELECT * FROM {name} ORDER BY 1, 2" for name in ("pdl1_data.results", "score_history")]


@pytest.fixture(autouse=True)
def _empty_cache(deployment):
    shutil.rmtree(deployment.home / "cache", ignore_errors=True)


def open_tiles(slide_id):
    with open_stored_slide(slide_id) as stored:
        return stored.load("tile_store", LazyImage).tiles


def list_cached_slides():
    return [entry.slide_id for entry in list_cache_entries()]


def run_prune(deployment, *options):
    result = deployment.run_cli("prune", *options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def test_pruning_changes_no_result_and_pixels_return_on_demand(batch_fixture, deployment):
    before = batch_fixture.submit_slide("a", 0.8)
    open_reader = open_tiles(before.slide_id)
    expected = open_reader[:, :]
    records = [deployment.query_rows(query) for query in RECORD_QUERIES]
    assert deployment.run_cli("prune", "--all").returncode == 2
    assert list_cached_slides() == [before.slide_id]

    assert "Freed" in run_prune(deployment, "--all", "--yes")
    assert np.array_equal(open_reader[:, :], expected)
    with begin_transaction() as db:
        assert plan_rescore(db, before.slide_id) == {}
    assert batch_fixture.submit_slide("a") == before
    assert list_cached_slides() == []
    assert [deployment.query_rows(query) for query in RECORD_QUERIES] == records

    assert np.array_equal(open_tiles(before.slide_id)[:, :], expected)
    run_prune(deployment, "--all", "--yes")
    batch_fixture.configure_assay("[ic]\nhotspot_mm2 = 5")
    assert batch_fixture.submit_slide("a") == before
    assert list_cached_slides() == [before.slide_id]


def test_the_previews_of_a_small_scan_are_pruned_and_rendered_on_demand(batch_fixture, deployment):
    slide_id = batch_fixture.submit_slide("a", 0.8).slide_id
    expected = [api.show("a", asset).tobytes() for asset in ("tissue_mask", None)]
    run_prune(deployment, "--all", "--yes")
    assert not any(path.stat().st_size for path in deployment.home.glob(f"slides/{slide_id}/*.jpg"))
    assert [api.show("a", asset).tobytes() for asset in ("tissue_mask", None)] == expected


def test_without_all_only_idle_slides_are_pruned(batch_fixture, deployment):
    idle, recent = (batch_fixture.submit_slide(name, 0.8).slide_id for name in "ab")
    os.utime(get_cache_directory(idle), (time.time() - 8 * 24 * 3600,) * 2)
    assert "pdl1 prune --all" in run_prune(deployment, "--yes")
    assert list_cached_slides() == [recent]


@pytest.mark.parametrize("fault", ["missing", "changed", "profile"])
def test_pixels_that_cannot_be_rebuilt_are_kept(batch_fixture, deployment, monkeypatch, request, fault):
    slide_id = batch_fixture.submit_slide("a", 0.8).slide_id
    expected = open_tiles(slide_id)[:, :]
    if fault == "missing":
        batch_fixture.get_path("a.svs").unlink()
    elif fault == "changed":
        batch_fixture.write_scan("a", create_stained_section(0.2))
    else:
        with open_stored_slide(slide_id) as stored:
            scanner = stored.results["slide_metadata"].facts["scanner"]
        (profiles := deployment.home / "profiles").mkdir()
        request.addfinalizer(lambda: shutil.rmtree(profiles))
        (profiles / f"{scanner}.icc").write_bytes(create_wide_gamut_profile())
    assert slide_id in run_prune(deployment, "--all", "--yes")
    monkeypatch.setenv("PDL1_CACHE_GB", "0")
    other_id = batch_fixture.submit_slide("b", 0.8).slide_id
    assert {*list_cached_slides()} == {slide_id, other_id}
    assert np.array_equal(open_tiles(slide_id)[:, :], expected)

    shutil.rmtree(get_cache_directory(slide_id))
    with pytest.raises(InputError, match="pdl1 rescore"):
        open_tiles(slide_id)[:, :]


def test_a_pruned_slide_without_its_scan_gets_no_new_score_until_it_returns(batch_fixture, deployment):
    before, path = batch_fixture.submit_slide("a", 0.8), batch_fixture.get_path("a.svs")
    run_prune(deployment, "--all", "--yes")
    moved = path.rename(path.with_name("moved"))
    score_queued_slides(before.slide_id)
    assert batch_fixture.get_status_text("a").startswith("scored")
    batch_fixture.configure_assay("[ic]\nhotspot_mm2 = 5")
    score_queued_slides(before.slide_id)
    assert batch_fixture.get_status_text("a").startswith(f"rejected: The scan {path} is missing")
    moved.rename(path)
    assert batch_fixture.submit_slide("a") == before


def test_the_size_limit_removes_the_least_recently_used(batch_fixture, monkeypatch):
    first, _ = (batch_fixture.submit_slide(name, 0.8).slide_id for name in "ab")
    open_tiles(first)
    monkeypatch.setenv("PDL1_CACHE_GB", str(2.5 * list_cache_entries()[0].size_bytes / 1e9))
    third = batch_fixture.submit_slide("c", 0.8).slide_id
    assert list_cached_slides() == [first, third]


def test_erasure_removes_the_cache(batch_fixture):
    delete_slide_data([batch_fixture.submit_slide("a", 0.8).slide_id])
    assert list_cached_slides() == []


def test_a_backup_keeps_only_the_pixels_that_cannot_be_rebuilt(batch_fixture, tmp_path, monkeypatch):
    slide_ids = [batch_fixture.submit_slide(name, 0.8).slide_id for name in ("present", "lost")]
    expected = [open_tiles(slide_id)[:, :] for slide_id in slide_ids]
    batch_fixture.get_path("lost.svs").unlink()
    create_backup(tmp_path / "backup")
    monkeypatch.setenv("PDL1_HOME", str(tmp_path / "home"))
    try:
        restore_backup(tmp_path / "backup")
        assert list_cached_slides() == slide_ids[1:]
        assert all(map(np.array_equal, (open_tiles(slide_id)[:, :] for slide_id in slide_ids), expected))
    finally:
        stop_embedded_server()
