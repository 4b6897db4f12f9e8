"""The published cell pipeline at a small size: annotation, training, release and TPS*."""

import json

import cv2
import numpy as np
import pytest
import shapely
import torch
from PIL import Image
from typer.testing import CliRunner

from pdl1_assets.analysis.cells.outlines import Nuclei, draw_labels
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.cli.main import app
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.slides import get_slide_status
from pdl1_assets.demo.synthetic_slides import generate_lymphoma_slide
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.domain.regions import AnnotatedRegion
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.training import Schedule
from pdl1_assets.orchestration.runs import run_job
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.services.review import annotation_edits
from pdl1_assets.services.scoring import manifests
from pdl1_assets.services.training import releases
from pdl1_assets.services.training.fine_tuning import fine_tune_nucleus_detector
from pdl1_assets.services.training.runs import TrainingRequest
from pdl1_assets.store.models import get_models_directory
from pdl1_assets.store.networks import load_int8_detector

ASSAY = "small"
SMALL_CONFIG = "[staining_limits]\nmin_tissue_mm2 = 0.01\n[tps]\nk = 120\n"
# Painted membranes lie 2.8 um from the nucleus, so the published 1 um dilation covers only their inner edge.
BROWN_THRESHOLD = 0.01
TILE_PX, MARGIN_PX = 256, 96


def run_cli(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def train_and_release(deployment, *arguments):
    """Train and release a model, and return its held-out metrics."""
    model = run_cli("train", *arguments, "--assay", ASSAY).split()[-1]
    run_cli("release", "promote", model)
    return deployment.query_rows(f"SELECT details FROM pdl1_data.models WHERE model_id = '{model}'")[0][
        "details"
    ]["held_out"]


def rescore_slide(slide_id):
    run_job("score_slide", slide_id)
    with begin_transaction() as db:
        return get_slide_status(db, slide_id)


def paint_with_necrosis(tps, seed):
    """Return a slide whose tile (1, 1) is blurred and brown, with nuclei still visible."""
    slide = generate_lymphoma_slide(tps, seed, mpp=0.25, side_um=256)
    smear = slide.rgb[TILE_PX : 2 * TILE_PX, TILE_PX : 2 * TILE_PX]
    smear[:] = cv2.GaussianBlur(smear, (0, 0), 2) * [0.7, 0.5, 0.35]
    return slide


@pytest.fixture(scope="module")
def labelled_directory(deployment):
    """Images with points and outlines, named after the slides of their patients."""
    torch.set_num_threads(1)
    directory = deployment.directory / "marked"
    directory.mkdir()
    for number in range(5):
        slide = generate_lymphoma_slide(20 * number, seed=number, mpp=0.25, side_um=112)
        cells, image = slide.cells, directory / f"case{number}_field.png"
        rgb = slide.rgb[MARGIN_PX:-MARGIN_PX, MARGIN_PX:-MARGIN_PX]
        centres = np.column_stack([cells.x_um, cells.y_um]) - MARGIN_PX * slide.mpp
        nuclei = Nuclei(centres, np.repeat(cells.radius_um[:, None], 16, axis=1), np.ones(len(cells)))
        Image.fromarray(rgb).save(image)
        labels = draw_labels(nuclei, rgb.shape, slide.mpp).astype(np.uint16)
        Image.fromarray(labels).save(image.with_suffix(".labels.png"))
        points = [
            point for point in (centres / slide.mpp).tolist() if 0 < min(point) <= max(point) < len(rgb)
        ]
        shapes = [{"shape_type": "point", "points": [point]} for point in points]
        image.with_suffix(".json").write_text(json.dumps({"shapes": shapes}))
    return directory


@pytest.fixture(scope="module")
def annotated(deployment):
    """Return the statuses of five patient slides and a control, which have no released networks yet."""
    deployment.write_assay(ASSAY, f'extends = "22c3-dlbcl-published"\n{SMALL_CONFIG}t = {BROWN_THRESHOLD}\n')
    (manifest := deployment.directory / "manifest.csv").write_text(
        "file,control_role,batch\ntonsil.svs,negative,other\n"
    )
    manifests.import_manifest(manifest)
    names = [*(f"case{number}" for number in range(5)), "tonsil"]
    slides = [
        deployment.score_slide(deployment.write_scan(name, paint_with_necrosis(15 * seed, seed)), ASSAY)
        for seed, name in enumerate(names)
    ]
    necrosis = AnnotatedRegion("Necrosis", "exclude", shapely.box(TILE_PX, TILE_PX, 2 * TILE_PX, 2 * TILE_PX))
    for slide in slides:
        annotation_edits.save_regions(slide.slide_id, [necrosis], Author("a test", "necrosis"), add=False)
    return slides


@pytest.fixture(scope="module")
def metrics(deployment, annotated, labelled_directory):
    tiny_roi = "--backbone resnet18 --from-scratch --input-px 32 --epochs 8 --learning-rate 1e-3"
    tiny_cfcrn = "--mpp 0.25 --patch-px 64 --epochs 6 --batch-size 2 --learning-rate 1e-3"
    tiny_nuclick = "--mpp 0.25 --width 2 --epochs 3 --batch-size 2 --learning-rate 1e-2"
    return {
        "roi": train_and_release(deployment, "roi", *tiny_roi.split()),
        "cfcrn": train_and_release(deployment, "cfcrn", labelled_directory, *tiny_cfcrn.split()),
        "nuclick": train_and_release(deployment, "nuclick", labelled_directory, *tiny_nuclick.split()),
    }


@pytest.fixture(scope="module")
def new_slide(deployment, metrics):
    painted = paint_with_necrosis(40, seed=77)
    return deployment.score_slide(deployment.write_scan("new", painted), ASSAY), painted


def test_slides_wait_for_networks_and_reason_names_the_command(annotated):
    assert annotated[0].status == "waiting"
    assert "pdl1 train" in annotated[0].reason


def test_each_network_learns(metrics):
    assert metrics["roi"]["patients"] == 5
    assert metrics["roi"]["auc"] > 0.95
    assert metrics["cfcrn"]["f1"] > 0.8
    assert metrics["nuclick"]["dice"] > 0.7


def test_training_slides_are_recorded_and_the_control_is_not(deployment, metrics):
    used = deployment.query_rows(
        "SELECT split_part(fitted, '@', 1) AS model, array_agg(slide) AS slides "
        "FROM pdl1_data.fitted_slides JOIN pdl1_data.slides USING (slide_id) GROUP BY 1"
    )
    assert {row["model"]: len(row["slides"]) for row in used} == {"roi": 5, "cfcrn": 4, "nuclick": 4}
    assert not any("tonsil" in row["slides"] for row in used)


def test_pipeline_scores_a_new_slide_near_ground_truth(deployment, new_slide):
    status, painted = new_slide
    assert status.status == "scored", status.reason
    assert status.value == pytest.approx(40, abs=15)
    with open_stored_slide(status.slide_id) as stored:
        cells, calls, rule = stored.load_classified_cells()
        roi = stored.load("roi_mask", Roi).mask
        provenance = stored.get_computed_result("tps_score").provenance
    assert len(cells) == pytest.approx(len(painted.cells), rel=0.2)
    assert (roi[1, 1], roi[1, 2], roi[2, 1], roi[2, 2]) == (False, True, True, True)
    assert (calls.selected.sum(), rule.method, rule.t) == (120, "published", BROWN_THRESHOLD)
    assert load_assay("22c3-dlbcl-published").tps.t == 0.1
    assert provenance["cell_table"]["chain"]["nuclick"]["model"].startswith("nuclick@")
    assert provenance["roi_prediction"]["roi_classifier"]["model"].startswith("roi@")


def test_rollback_withdraws_the_score_without_a_fallback_network(deployment, new_slide):
    assert releases.roll_back_model(ASSAY, "cell_segmenter").withdrawn_scores == 1
    assert not deployment.query_rows(f"SELECT * FROM current_scores WHERE assay = '{ASSAY}'")
    status = rescore_slide(new_slide[0].slide_id)
    assert (status.status, status.value) == ("waiting", None)
    assert "pdl1 train nuclick" in status.reason


def test_fine_tuned_detector_is_used_only_when_released_and_intact(deployment, labelled_directory):
    deployment.write_assay("tuned", f'extends = "22c3-dlbcl"\n{SMALL_CONFIG}')
    before = deployment.score_slide(
        deployment.write_scan("plain", generate_lymphoma_slide(40, seed=5, side_um=256)), "tuned"
    )
    model = fine_tune_nucleus_detector(
        labelled_directory, 0.25, TrainingRequest("tuned", "ours", Schedule(epochs=3, batch_size=8))
    )
    held_out = model.details["held_out"]
    assert held_out["f1"] >= held_out["shipped_f1"] - 0.02
    assert held_out["median_area_um2"] == pytest.approx(held_out["shipped_median_area_um2"], rel=0.1)
    assert load_int8_detector(get_models_directory("tuned") / model.file)
    assert rescore_slide(before.slide_id) == before

    assert releases.promote_model("ours").withdrawn_scores == 1
    assert rescore_slide(before.slide_id).value == pytest.approx(before.value, abs=5)
    (provenance,) = deployment.query_rows(
        "SELECT provenance FROM score_history WHERE slide = 'plain' AND NOT superseded"
    )
    assert provenance["provenance"]["cell_table"]["chain"]["finder"]["model"] == model.model_id

    (get_models_directory("tuned") / model.file).write_bytes(b"damaged")
    status = rescore_slide(before.slide_id)
    assert (status.status, status.value) == ("waiting", None)
    assert "missing or was changed" in status.reason


def test_invalid_arguments_fail_before_training(deployment, annotated, labelled_directory, tmp_path):
    def assert_training_fails(error, pattern, *arguments):
        with pytest.raises(error, match=pattern):
            run_cli("train", *arguments)

    assert_training_fails(
        UsageError, "counts no cells", "cfcrn", labelled_directory, "--assay", "sp142-breast", "--mpp", 0.25
    )
    assert_training_fails(
        UsageError, "40x is 0.25", "cfcrn", labelled_directory, "--assay", ASSAY, "--mpp", 40
    )
    assert_training_fails(InputError, "needs 5 patients", "roi", "--assay", "22c3-dlbcl")
    assert_training_fails(InputError, "holds no PNG", "nuclick", tmp_path, "--assay", ASSAY, "--mpp", 0.25)
    for name in ("case0_a", "case0_b"):
        for suffix in (".png", ".json"):
            (tmp_path / f"{name}{suffix}").write_bytes(
                (labelled_directory / f"case0_field{suffix}").read_bytes()
            )
    assert_training_fails(
        InputError, "of one patient", "fine-tune", tmp_path, "--assay", ASSAY, "--mpp", 0.25
    )
    for file in tmp_path.glob("case0_b.*"):
        file.rename(file.with_stem("tonsil_b"))
    assert_training_fails(
        InputError, "controls never train", "fine-tune", tmp_path, "--assay", ASSAY, "--mpp", 0.25
    )
