"""The cell measures and the IC estimate on real fields, from the scan to SQL."""

import pandas as pd
import pytest
from scipy.spatial import KDTree

from pdl1_assets.demo.synthetic_slides import CellKind, generate_carcinoma_slide

MATCH_PX = 12


def get_scores(deployment, slide):
    return deployment.query_rows(f"SELECT * FROM current_scores WHERE slide = '{slide}'")


def review_slide(deployment, slide, add_answers):
    path = deployment.directory / f"{slide}.csv"
    assert deployment.run_cli("cells", "sample", slide, "--to", path).returncode == 0
    add_answers(pd.read_csv(path)).to_csv(path, index=False)
    return deployment.run_cli("cells", "import", slide, path, "--by", "Ana").stdout


def test_the_lung_field_waits_and_then_reaches_90_from_its_points(deployment, reference_data):
    directory = reference_data / "pdl1-fields"
    status = deployment.score_slide(directory / "lung-positive.png", "22c3-lung", mpp=0.5)
    assert (status.status, get_scores(deployment, "lung-positive")) == ("waiting", [])
    points = pd.read_csv(directory / "points.csv")

    def add_answers(sample):
        distances, nearest = KDTree(points[["x_px", "y_px"]]).query(sample[["x_px", "y_px"]])
        classes = points.cell_class.map({"tumor_positive": "tumor", "non_tumor": "stromal"}).to_numpy()[
            nearest
        ]
        return sample.assign(cell_class=pd.Series(classes).where(distances < MATCH_PX, "not_a_cell"))

    review_slide(deployment, "lung-positive", add_answers)
    (score,) = get_scores(deployment, "lung-positive")
    assert (score["measure"], score["reviewed"], score["borderline"]) == ("tps", True, False)
    assert score["value"] >= 90


def test_stained_immune_cells_give_no_usable_tps(deployment, reference_data):
    status = deployment.score_slide(reference_data / "pdl1-fields/immune-only.png", "22c3-lung", mpp=0.5)
    assert (status.status, get_scores(deployment, "immune-only")) == ("waiting", [])


def test_the_ic_estimate_is_indeterminate_on_stained_tumour(deployment):
    painted = generate_carcinoma_slide(60, seed=2, mpp=1, side_um=400, macrophages_per_mm2=0)
    status = deployment.score_slide(deployment.write_scan("stained-tumour", painted), "sp142-breast")
    assert (status.category, status.value > 1) == ("indeterminate", True)
    assert "tumour cells" in status.reason


def test_cps_is_never_a_percentage(deployment):
    painted = generate_carcinoma_slide(30, seed=1, side_um=400, measure="cps")
    outputs = [
        deployment.run_cli("score", deployment.write_scan("gastric", painted), "--assay", "22c3-cps").stdout
    ]
    tree = KDTree(list(zip(painted.cells.x_um, painted.cells.y_um, strict=True)))

    def add_answers(sample):
        kinds = painted.cells.kind[tree.query(sample[["x_px", "y_px"]] * painted.mpp)[1]]
        names = {CellKind.TUMOUR: "tumor", CellKind.FIBROBLAST: "stromal"}
        return sample.assign(cell_class=[names.get(kind, "immune") for kind in kinds])

    outputs.append(review_slide(deployment, "gastric", add_answers))
    (score,) = get_scores(deployment, "gastric")
    assert score["value"] == pytest.approx(painted.truth, abs=10)
    sign = ("qc", "sign", "gastric", "--by", "Ana", "--reason", "Read by eye")
    assert "not; write it without %" in deployment.run_cli(*sign, "40%").stderr
    outputs.append(deployment.run_cli(*sign, "40").stdout)
    assert get_scores(deployment, "gastric")[0]["final_text"] == "40"
    assert all(output and "%" not in output.replace("95%", "") for output in outputs), outputs
