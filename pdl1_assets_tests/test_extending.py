"""The manual's example measure works after adding one module and one assay file."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pdl1_assets_tests.browser import enter_user_name, launch_chromium, open_browser_page, start_viewer
from pdl1_assets_tests.deployment import Deployment, get_breast_slide
from pdl1_assets_tests.manual import ROOT, iter_examples

PRIMARY_ASSAY = """
extends = "sp142-breast"
measure = "tile_total"
scale = { cutoffs = [50], categories = ["small", "large"] }
"""


def run_commands(directory):
    """Runs in a subprocess, which imports the copy of the package that has the new module."""
    import dagster as dg

    from pdl1_assets.defs.assets.cohort import cohort_scores
    from pdl1_assets.orchestration.instance import open_instance

    deployment = Deployment(Path(directory))

    def run_cli(*arguments):
        result = deployment.run_cli(*arguments)
        assert result.returncode == 0, result
        return result.stdout

    for seed, assay in enumerate(("secondary", "primary")):
        path = deployment.write_scan(assay, get_breast_slide(5, seed, side_um=1024))
        output = run_cli("score", path, "--assay", assay)
    assert "Tile total" in output
    assert "%" not in output
    sheet = deployment.directory / "labels.csv"
    for options, scores in ([], "5,10"), (["--measure", "tile_total"], "150,>=200"):
        sheet.write_text(f"slide,Ana,Bo\nsecondary,{scores}\n")
        run_cli("labels", "import", sheet, "--assay", "secondary", *options)
        run_cli("report", "agreement", "--assay", "secondary", "--to", "report.html", *options)
    sign = ("qc", "sign", "--by", "Ana", "--reason", "Reviewed.", "secondary")
    run_cli(*sign, "5")
    run_cli(*sign, "120", "--measure", "tile_total")
    assert "is a percentage" in deployment.run_cli(*sign, "5%", "--measure", "tile_total").stderr
    assert "no measure 'tps_star'" in deployment.run_cli(*sign, "5", "--measure", "tps_star").stderr
    asset_key = dg.AssetKey("tile_total")
    assert asset_key in cohort_scores.dependency_keys
    assert len(open_instance().fetch_materializations(asset_key, limit=9).records) == 2


@pytest.fixture(scope="module")
def scores(deployment):
    package = deployment.directory / "pdl1_assets"
    shutil.copytree(ROOT / "pdl1_assets", package)
    (package / "measures" / "tile_total.py").write_text(dict(iter_examples("python"))["extending.md"])
    deployment.write_assay("secondary", dict(iter_examples("toml"))["extending.md"])
    deployment.write_assay("primary", PRIMARY_ASSAY)
    with pytest.MonkeyPatch.context() as patch:
        # `python -c` and `python -m` import from the working directory first.
        patch.chdir(deployment.directory)
        patch.setenv("PYTHONPATH", str(ROOT), prepend=os.pathsep)
        script = (
            "from pdl1_assets_tests.test_extending import run_commands; import os; run_commands(os.getcwd())"
        )
        subprocess.run([sys.executable, "-c", script], check=True)
        yield deployment.query_rows("SELECT * FROM current_scores ORDER BY slide, measure")


def test_each_measure_has_its_own_scores_labels_signatures_and_report(deployment, scores):
    assert [(row["slide"], row["measure"], row["category"], row["final_text"]) for row in scores] == [
        ("primary", "tile_total", "large", None),
        ("secondary", "ic_estimate", "positive", "5%"),
        ("secondary", "tile_total", "large", "120 tiles"),
    ]
    assert scores[0]["value"] > 100
    labels = deployment.query_rows("SELECT measure, low, high FROM reader_scores ORDER BY low")
    assert [tuple(row.values()) for row in labels] == [
        ("ic_estimate", 5, 5),
        ("ic_estimate", 10, 10),
        ("tile_total", 150, 150),
        ("tile_total", 200, 1_000_000),
    ]
    reports = deployment.query_rows("SELECT measure FROM agreement_reports WHERE latest ORDER BY 1")
    assert [row["measure"] for row in reports] == ["ic_estimate", "tile_total"]
    report = (deployment.directory / "report.html").read_text()
    assert "The tile total says nothing about PD-L1." in report
    assert "the 50 tiles cut-off" in report


def test_the_viewer_shows_and_signs_each_measure(scores):
    with (
        start_viewer() as base_url,
        launch_chromium() as browser,
        open_browser_page(browser, base_url) as page,
    ):
        page.goto(f"/slides/{scores[2]['slide_id']}")
        primary, secondary = page.locator(".result").first, page.locator(".result").last
        for text in ("Tile total", f"{scores[2]['value']:.1f} tiles", "Large", "says nothing about PD-L1"):
            expect(secondary).to_contain_text(text)
        expect(secondary).not_to_contain_text("%")
        expect(page.locator("#checks")).to_contain_text("Enough tiles")
        secondary.get_by_role("button", name="Sign again").click()
        enter_user_name(page, "Bo")
        page.get_by_label("Final score, in tiles").fill("130")
        page.get_by_role("button", name="Sign", exact=True).click()
        expect(secondary).to_contain_text("Final score 130 tiles (large)")
        expect(primary).to_contain_text("Final score 5% (positive)")
        page.goto("/")
        expect(page.locator("tbody tr", has_text="primary")).to_contain_text(" tiles")
        row = page.locator("tbody tr", has_text="secondary")
        expect(row.locator(".reads span")).to_have_text(["5", "10"])
        expect(row).to_contain_text("Signed 5%")
        page.goto("/reports")
        expect(page.locator("main")).to_contain_text("secondary, Tile total, round 1")
        expect(page.locator("main")).not_to_contain_text("Outdated")
