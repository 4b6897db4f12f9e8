"""The wheel contains every package file and works when installed outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from pdl1_assets_tests.deployment import get_lymphoma_slide
from pdl1_assets_tests.manual import ROOT

UV = Path(sys.executable).with_name("uv")
PACKAGE_BY_DIRECTORY = {"pdl1_assets": "pdl1_assets", "sql": "pdl1_assets_sql"}


@pytest.fixture(scope="module")
def installed(deployment):
    source, target = deployment.directory / "source", deployment.directory / "installed"
    shutil.copytree(ROOT, source, ignore=shutil.ignore_patterns(".*", "__pycache__", "*.egg-info", "build"))
    subprocess.run([UV, "build", "--quiet", "--wheel", source], check=True)
    (wheel,) = source.glob("dist/*.whl")
    options = ["--quiet", "--python", sys.executable, "--no-deps", "--target", target]
    subprocess.run([UV, "pip", "install", *options, wheel], check=True)
    return target


def list_files(directory):
    return {path.relative_to(directory) for path in directory.rglob("*.*") if "__pycache__" not in path.parts}


@pytest.mark.parametrize("directory", PACKAGE_BY_DIRECTORY)
def test_wheel_contains_every_file(installed, directory):
    assert list_files(installed / PACKAGE_BY_DIRECTORY[directory]) == list_files(ROOT / directory)


@pytest.fixture
def run_installed_cli(deployment, installed):
    def run_cli(*arguments):
        command = [sys.executable, installed / "bin" / "pdl1", *arguments]
        variables = os.environ | {"PYTHONPATH": str(installed)}
        return subprocess.check_output(command, env=variables, cwd=deployment.directory, text=True)

    return run_cli


def test_wheel_scores_a_slide_with_its_own_sql_and_weights(deployment, installed, run_installed_cli):
    scan = deployment.write_scan("node", painted := get_lymphoma_slide(30))
    (row,) = json.loads(run_installed_cli("score", scan, "--assay", "demo-dlbcl", "--format", "json"))
    assert row["value"] == pytest.approx(painted.truth, abs=3)
    assert list(installed.rglob("*.nbi")), "numba compiled another copy's code"


@pytest.mark.skipif("PDL1_TEST_DEMO" not in os.environ, reason="It takes minutes: set PDL1_TEST_DEMO")
def test_the_demo_scores_near_the_truth_and_can_be_removed(deployment, run_installed_cli):
    output = run_installed_cli("demo")
    scores = re.findall(r"scored +(?:TPS\*|IC estimate) ([\d.]+)%.* ([\d.]+)%$", output, re.MULTILINE)
    assert len(scores) == 12
    assert all(abs(float(score) - float(truth)) < 3 for score, truth in scores)
    reviewed = deployment.query_rows("SELECT * FROM current_scores WHERE reviewed ORDER BY measure")
    assert [row["measure"] for row in reviewed] == ["cps", "tps"]
    for row in reviewed:
        (truth,) = re.findall(rf"^{row['slide']} +scored .* ([\d.]+)%?$", output, re.MULTILINE)
        assert row["ci_low"] <= float(truth) <= row["ci_high"]
    assert "synthetic-lung-02 is waiting" in output
    assert "SYNTHETIC. Algorithm vs readers' mean: ICC(2,1) is 0.9" in output
    assert "The released model calls it positive" in output

    run_installed_cli("demo", "--remove")
    for view in ("slide_status", "reader_scores", "agreement", "accuracy", "trained_models"):
        assert not deployment.query_rows(f"SELECT * FROM {view}")
