"""A lab's own cell classifier, from `pdl1 train cells` to its release, on synthetic carcinomas."""

from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import KDTree

from pdl1_assets.analysis.cell_classes import validation
from pdl1_assets.demo.synthetic_slides import generate_carcinoma_slide
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets.store.models import get_models_directory
from pdl1_assets_tests.batches import score_queued_slides

CLASS_BY_KIND = np.array(["tumor", "immune", "immune", "stromal"])
ASSAY = 'extends = "22c3-lung"\n[scale]\ncutoffs = [{}]\ncategories = ["low", "high"]'


def run_cli(deployment, *arguments):
    result = deployment.run_cli(*arguments)
    assert result.returncode in (0, 3), result.stderr
    return result.stdout


def add_slide(deployment, name, tps, seed):
    painted = generate_carcinoma_slide(tps, seed, side_um=448)
    score_queued_slides(register_slide_file(deployment.write_scan(name, painted), "lab"))
    return painted


def review_slide(deployment, name, painted):
    path = deployment.directory / f"{name}.csv"
    run_cli(deployment, "cells", "sample", name, "--to", path)
    sample = pd.read_csv(path)
    tree = KDTree(np.column_stack([painted.cells.x_um, painted.cells.y_um]))
    kinds = painted.cells.kind[tree.query(sample[["x_px", "y_px"]].to_numpy() * painted.mpp)[1]]
    sample.assign(cell_class=CLASS_BY_KIND[kinds]).to_csv(path, index=False)
    run_cli(deployment, "cells", "import", name, path, "--by", "Ana")


def rescore_new_slide(deployment):
    run_cli(deployment, "rescore", "new")
    query = """
        SELECT status, slide_status.reason, facts FROM slide_status
        JOIN pdl1_data.results USING (slide_id) WHERE slide = 'new' AND asset = 'cell_features'
    """
    (row,) = deployment.query_rows(query)
    return row


@pytest.fixture(scope="module")
def reviewed(deployment):
    deployment.write_assay("lab", ASSAY.format(50))
    for seed, tps in enumerate((0, 5, 10, 90, 100)):
        review_slide(deployment, f"patient-{seed}", add_slide(deployment, f"patient-{seed}", tps, seed))
    add_slide(deployment, "new", 75, 7)
    return deployment


def test_training_refuses_too_few_patients_and_an_invalid_name(deployment):
    assert (
        "from 5 patients, and 22c3-cps has them from 0"
        in deployment.run_cli("train", "cells", "--assay", "22c3-cps").stderr
    )
    assert (
        "lower-case"
        in deployment.run_cli("train", "cells", "--assay", "22c3-cps", "--name", "My model").stderr
    )


def test_a_classifier_without_enough_evidence_is_used_only_once_released_and_frees_no_score(reviewed):
    output = run_cli(reviewed, "train", "cells", "--assay", "lab", "--name", "early")
    assert "not validated" in output
    assert rescore_new_slide(reviewed)["facts"]["classifier"] == "bundled"
    assert "not validated" in run_cli(reviewed, "release", "promote", "early")
    row = rescore_new_slide(reviewed)
    assert (row["status"], row["facts"]) == (
        "waiting",
        {"classifier": output.split()[-1], "validated": False},
    )
    assert reviewed.query_rows("SELECT training_slides FROM trained_models WHERE in_use") == [
        {"training_slides": 5}
    ]
    run_cli(reviewed, "release", "rollback", "--assay", "lab")
    assert "pdl1 release apply" in reviewed.run_cli("train", "cells", "--assay", "lab").stderr
    for row in reviewed.query_rows("SELECT slide_id FROM slide_status"):
        score_queued_slides(row["slide_id"])


def test_a_validated_classifier_frees_scores_while_its_cutoffs_and_its_file_are_unchanged(reviewed):
    with patch.object(validation, "MIN_PATIENTS_PER_SIDE", 2):
        assert "It is validated" in run_cli(reviewed, "train", "cells", "--assay", "lab", "--name", "late")
    assert "is validated" in run_cli(reviewed, "release", "promote", "late")
    assert rescore_new_slide(reviewed)["status"] == "scored"
    (score,) = reviewed.query_rows("SELECT value, reviewed FROM current_scores WHERE slide = 'new'")
    assert score == {"value": pytest.approx(75, abs=10), "reviewed": False}

    reviewed.write_assay("lab", ASSAY.format(60))
    row = rescore_new_slide(reviewed)
    assert (row["status"], row["facts"]["validated"]) == ("waiting", False)

    for path in get_models_directory("lab").iterdir():
        path.write_bytes(b"damaged")
    row = rescore_new_slide(reviewed)
    assert row["status"] == "waiting"
    assert "missing or was changed" in row["reason"]
