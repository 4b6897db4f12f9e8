import json
from importlib.metadata import version

import pytest
from PIL import Image

from pdl1_assets_tests.deployment import get_breast_slide


def test_invalid_file_does_not_block_others_and_scoring_is_idempotent(deployment):
    scans = deployment.write_scan("good", get_breast_slide(5)).parent
    (scans / "bad.svs").write_text("no slide")
    arguments = ["score", scans, "--assay", "SP142-breast", "--format", "json"]
    first = deployment.run_cli_subprocess(*arguments)
    assert first.returncode == 3
    assert [(row["slide"], row["status"]) for row in json.loads(first.stdout)] == [
        ("bad", "rejected"),
        ("good", "scored"),
    ]

    def get_state():
        files = {path: path.stat().st_mtime_ns for path in (deployment.home / "slides").rglob("*")}
        return files, [deployment.query_rows(f"TABLE {name}") for name in ("score_history", "dagster.runs")]

    before = get_state()
    assert deployment.run_cli(*arguments).stdout == first.stdout
    assert get_state() == before

    (mask,) = (deployment.home / "slides").glob("good-*/tissue_mask-*.npz")
    mask.unlink()
    assert deployment.run_cli(*arguments).stdout == first.stdout
    assert mask.exists()


def test_a_changed_pixel_size_is_reported(deployment):
    Image.fromarray(get_breast_slide(5).rgb).save(field := deployment.directory / "field.png")
    deployment.score_slide(field, "demo-breast", mpp=0.8)
    assert (
        "field had 0.8 um a pixel"
        in deployment.run_cli("score", field, "--assay", "demo-breast", "--mpp", 1).stderr
    )


@pytest.mark.parametrize("command", ["score", "manifest"])
def test_changing_the_assay_of_a_scored_slide_requires_consent(deployment, command):
    path = deployment.write_scan(f"consent/{command}", get_breast_slide(5, seed=len(command), side_um=384))
    deployment.score_slide(path, "demo-breast")
    (manifest := deployment.directory / "assay.csv").write_text(f"file,assay\n{path.name},sp142-breast\n")
    arguments = (
        ["score", path, "--assay", "sp142-breast"] if command == "score" else [command, "import", manifest]
    )
    query = f"SELECT assay, score_id FROM current_scores WHERE slide = '{command}'"
    (previous,) = deployment.query_rows(query)

    rejected = deployment.run_cli(*arguments)
    assert rejected.returncode == 2
    assert f"{command} (demo-breast to sp142-breast)" in rejected.stderr
    assert "--yes" in rejected.stderr
    assert deployment.query_rows(query) == [previous]

    assert deployment.run_cli(*arguments, "--yes").returncode == 0
    assert [row["assay"] for row in deployment.query_rows(query)] == ["sp142-breast"]


def test_version_option_prints_the_installed_version(deployment):
    assert deployment.run_cli("--version").stdout == f"pdl1-assets {version('pdl1-assets')}\n"


def test_unknown_assay_error_lists_the_valid_assays(deployment):
    rejected = deployment.run_cli("score", deployment.directory, "--assay", "sp124")
    assert (rejected.returncode, rejected.stdout) == (2, "")
    assert "sp142-breast" in rejected.stderr.partition("Choose from: ")[2]


def test_a_run_omits_other_assays_assets_but_withdraws_a_dropped_measure(deployment):
    def list_computed_assets():
        query = f"SELECT asset FROM results WHERE slide_id = '{slide_id}' AND outcome = 'computed'"
        return {row["asset"] for row in deployment.query_rows(query)}

    scan = deployment.write_scan("dropped/field", get_breast_slide(5, seed=77, side_um=384))
    extra_measure = "[other_measures.tps_star]\ncutoffs = [5]\ncategories = ['low', 'high']"
    deployment.write_assay("dropping", f"extends = 'sp142-breast'\n{extra_measure}")
    slide_id = deployment.score_slide(scan, "dropping").slide_id
    assert {"cell_table", "tps_score"} <= list_computed_assets()
    deployment.write_assay("dropping", "extends = 'sp142-breast'")
    deployment.run_cli("score", scan, "--assay", "dropping")
    assert not {"cell_table", "tps_score"} & list_computed_assets()

    deployment.run_cli("rescore", slide_id)
    events = deployment.query_rows("""
        SELECT step_key FROM dagster.event_logs
        WHERE run_id = (SELECT run_id FROM dagster.runs ORDER BY id DESC LIMIT 1)
    """)
    assert {"ic_estimate", "cell_table"} & {event["step_key"] for event in events} == {"ic_estimate"}
