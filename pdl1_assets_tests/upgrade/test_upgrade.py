"""The current code opens the data directory, database and backup of release 0.1.0. See scenario.py."""

import json
import shutil
import subprocess
from collections import Counter

import numpy as np
import pandas as pd
import pytest
import requests
import shapely
from bs4 import BeautifulSoup
from PIL import Image
from psycopg.conninfo import make_conninfo

from pdl1_assets.db.binaries import find_server_binaries
from pdl1_assets.db.connection import get_connection_keywords, stop_embedded_server
from pdl1_assets.domain.arrays import LazyImage
from pdl1_assets.domain.tissue import Tissue
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.settings import get_settings
from pdl1_assets_tests.browser import start_viewer
from pdl1_assets_tests.upgrade import snapshot
from pdl1_assets_tests.upgrade.snapshot import (
    ORIGINAL_ROOT,
    PAINTED_IC,
    PAINTED_TPS,
    get_slide_ids,
    read_views,
    run_command,
)

# Columns whose values differ on purpose after the upgrade, by view. CHANGELOG.md must explain each.
CHANGED_COLUMNS = {
    "reader_score_history": ["slide"],
    "reader_scores": ["slide"],
}
# User-entered records, which a rescore must not change.
RECORD_QUERIES = (
    "SELECT slide, reader, round, raw_text, blind FROM reader_score_history",
    "SELECT * FROM audit_trail",
    "SELECT * FROM pdl1_data.drawings",
    "SELECT * FROM pdl1_data.releases",
    "SELECT slide, patient, batch FROM slide_status",
)


@pytest.fixture(scope="module")
def upgraded(deployment, archive):
    """Restore the old deployment with psql only, so that the current code starts from unmigrated data."""
    shutil.copytree(archive / "backup" / "files", deployment.home)
    script = (archive / "backup" / "database.sql").read_text().replace(ORIGINAL_ROOT, str(archive))
    address = make_conninfo("", **get_connection_keywords(get_settings()))
    command = [find_server_binaries() / "psql", "--no-psqlrc", "--set=ON_ERROR_STOP=1", address]
    subprocess.run(command, input=script.encode(), check=True, stdout=subprocess.DEVNULL)
    return deployment


@pytest.fixture(scope="module")
def viewer_url(upgraded):
    with start_viewer() as url:
        yield url


def count_rows(rows, columns):
    return Counter(json.dumps({column: row[column] for column in columns}) for row in rows)


def assert_views_are_unchanged(deployment, archive, root):
    expected_views = json.loads(
        (archive / "expected" / "views.json").read_text().replace(ORIGINAL_ROOT, root)
    )
    actual_views = read_views(deployment)
    assert actual_views.keys() >= expected_views.keys()
    for name, expected in expected_views.items():
        columns = [key for key in (expected or [{}])[0] if key not in CHANGED_COLUMNS.get(name, ())]
        assert count_rows(actual_views[name], columns) == count_rows(expected, columns), name


def assert_contains(actual, expected):
    """Compare JSON values. An object may have gained keys, and geometries are compared as shapes."""
    if isinstance(expected, dict) and "coordinates" in expected:
        assert shapely.geometry.shape(actual).equals(shapely.geometry.shape(expected))
    elif isinstance(expected, dict):
        for key, value in expected.items():
            assert_contains(actual[key], value)
    elif isinstance(expected, list):
        for pair in zip(actual, expected, strict=True):
            assert_contains(*pair)
    else:
        assert actual == expected


def read_pixels(path):
    return np.asarray(Image.open(path).convert("RGBA"), dtype=float)


def test_views_have_the_same_rows(upgraded, archive):
    assert_views_are_unchanged(upgraded, archive, str(archive))


def test_signatures_gain_their_category(upgraded):
    rows = upgraded.query_rows(
        "SELECT slide, final_value, final_category FROM current_scores WHERE final_value > 0"
    )
    assert sorted(tuple(row.values()) for row in rows) == [
        ("breast", 4, "positive"),
        ("node", 45, "5 to 49%"),
    ]


def test_exports_have_the_same_values(upgraded, archive, tmp_path):
    snapshot.write_exports(upgraded, tmp_path)
    for actual in tmp_path.iterdir():
        expected = archive / "expected" / actual.name
        if actual.suffix == ".geojson":
            assert_contains(json.loads(actual.read_text()), json.loads(expected.read_text()))
        elif actual.suffix == ".png":
            # Fonts differ between machines, so text cannot be compared exactly.
            assert np.abs(read_pixels(actual) - read_pixels(expected)).mean() < 5
        else:
            read_table = pd.read_csv if actual.suffix == ".csv" else pd.read_parquet
            expected_table = read_table(expected)
            pd.testing.assert_frame_equal(read_table(actual)[expected_table.columns], expected_table)


def test_viewer_layers_have_the_same_pixels(upgraded, archive, viewer_url, tmp_path):
    snapshot.download_images(upgraded, viewer_url, tmp_path)
    for name in snapshot.IMAGES:
        difference = read_pixels(tmp_path / name) - read_pixels(archive / "expected" / name)
        assert np.abs(difference).mean() < 0.2, name


def test_viewer_pages_open(upgraded, viewer_url):
    def fetch_route(route):
        response = requests.get(viewer_url + route)
        assert response.ok, (route, response.text)
        return response

    slide_ids = get_slide_ids(upgraded)
    for slide_id in filter(None, slide_ids.values()):
        fetch_route(f"/slides/{slide_id}")
        fetch_route(f"/slides/{slide_id}/review")
    assert fetch_route(f"/slides/{slide_ids['node']}/review").json()["layers"]["cells"]
    breast = fetch_route(f"/slides/{slide_ids['breast']}/review").json()
    assert breast["layers"]["stain"]
    assert breast["layers"]["drawn"]
    assert "Ana Müller" in breast["panel"]
    assert "failed-batch" in fetch_route("/").text
    for page, selector in (("/batches", 'a[href^="/batch?"]'), ("/reports", 'a[href^="/reports/"]')):
        links = BeautifulSoup(fetch_route(page).text, "html.parser").select(selector)
        assert len(links) >= 2
        for link in links:
            fetch_route(link["href"])


def test_old_scores_are_marked_outdated_everywhere(upgraded, viewer_url):
    slide_id = get_slide_ids(upgraded)["breast"]
    assert {row["outdated"] for row in upgraded.query_rows("SELECT outdated FROM current_scores")} == {True}
    assert "Outdated method" in requests.get(viewer_url).text
    assert "Outdated method" in requests.get(f"{viewer_url}/slides/{slide_id}/review").json()["panel"]
    assert "outdated method" in upgraded.run_cli("doctor").stdout
    plan = upgraded.run_cli("rescore", "breast", "--dry-run", "--format", "csv").stdout
    assert "ic_estimate: method version 1 to" in plan


def test_backup_restores(deployment, archive, tmp_path, monkeypatch):
    monkeypatch.setenv("PDL1_HOME", str(tmp_path / "home"))
    try:
        run_command(deployment, "restore", archive / "backup")
        assert_views_are_unchanged(deployment, archive, ORIGINAL_ROOT)
        run_command(deployment, "export", "cells", "node", "--to", tmp_path / "cells.csv")
    finally:
        stop_embedded_server()


def test_old_tile_stores_are_pruned_beside_a_reader(upgraded, archive, tmp_path):
    with open_stored_slide(get_slide_ids(upgraded)["breast"]) as stored:
        tiles = stored.load("tile_store", LazyImage).tiles
        is_tissue = stored.load("tissue_mask", Tissue).mask.repeat(64, 0).repeat(64, 1)
    expected = tiles[:, :]
    assert list(upgraded.home.glob("slides/breast-*/tile_store-*.zarr"))
    assert "Freed" in run_command(upgraded, "prune", "--all", "--yes")
    assert not list(upgraded.home.glob("slides/breast-*/tile_store-*"))
    is_tissue = is_tissue[: len(expected), : expected.shape[1]]
    assert np.array_equal(tiles[:, :][is_tissue], expected[is_tissue])
    assert_views_are_unchanged(upgraded, archive, str(archive))
    run_command(upgraded, "export", "explanation", "node", "--to", tmp_path / "explanation.png")


def test_rescore_keeps_records_and_uses_the_released_models(upgraded):
    """This test changes the deployment, so it comes last."""

    def read_records():
        return [sorted(map(repr, upgraded.query_rows(query))) for query in RECORD_QUERIES]

    records = read_records()
    history = upgraded.query_rows("SELECT slide_id, value, computed_at FROM score_history")
    # Nothing is skipped as up to date, so the stored networks and classifier must run.
    for name in ("breast", "node"):
        shutil.rmtree(upgraded.home / "slides" / get_slide_ids(upgraded)[name])
    run_command(upgraded, "rescore", "tonsil", "breast", "node", "failed-batch", exit_statuses=(3,))

    assert read_records() == records
    later_history = upgraded.query_rows("SELECT slide_id, value, computed_at FROM score_history")
    assert [row for row in history if row not in later_history] == []
    scores = {row["slide"]: row for row in upgraded.query_rows("SELECT * FROM current_scores")}
    assert scores["breast"]["value"] == pytest.approx(PAINTED_IC, abs=2.5)
    assert scores["node"]["value"] == pytest.approx(PAINTED_TPS, abs=10)
    assert (scores["breast"]["outdated"], scores["node"]["outdated"]) == (False, False)
    assert "failed-batch" not in scores
    assert "breast" in [row["slide"] for row in upgraded.query_rows("SELECT slide FROM slide_predictions")]
    (node,) = upgraded.query_rows(
        "SELECT provenance FROM score_history WHERE slide = 'node' AND NOT superseded"
    )
    assert node["provenance"]["cell_table"]["chain"]["finder"]["model"].startswith("finder@")
