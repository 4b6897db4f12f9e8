"""The cell review through `pdl1 cells`, on a synthetic carcinoma whose cells are known."""

import json
import re
from dataclasses import replace
from functools import cache
from itertools import count

import dagster as dg
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

from pdl1_assets import api
from pdl1_assets.db.connection import begin_transaction, execute_sql, stop_embedded_server
from pdl1_assets.db.scoring_queue import list_queued_slides
from pdl1_assets.demo.synthetic_slides import generate_carcinoma_slide
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.orchestration.instance import open_instance
from pdl1_assets.pipeline.graph import STEPS
from pdl1_assets.pipeline.runner import get_stored_result
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.services.admin.backup import create_backup, restore_backup
from pdl1_assets.services.cells import edits, review
from pdl1_assets.services.ingestion.alerts import raise_alerts
from pdl1_assets.services.review.signatures import sign_slide
from pdl1_assets.services.scoring.manifests import import_manifest
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets.slides.writing import write_svs
from pdl1_assets_tests.batches import score_queued_slides

ANA = Author("Ana", "Reviewed")
CLASS_BY_KIND = np.array(["tumor", "immune", "immune", "stromal"])
# No classing can be sure of a category this narrow, so every automatic score is provisional.
NARROW_SCALE = 'cutoffs = [5, 29, 31, 80]\ncategories = ["a", "b", "c", "d", "e"]'
_serial_numbers = count()


@cache
def get_carcinoma():
    return generate_carcinoma_slide(30, seed=3, side_um=512)


def get_true_classes(cells):
    painted = get_carcinoma()
    tree = KDTree(np.column_stack([painted.cells.x_um, painted.cells.y_um]))
    distances, indices = tree.query(cells[["x_px", "y_px"]].to_numpy() * painted.mpp)
    return np.where(distances < 5, CLASS_BY_KIND[painted.cells.kind[indices]], "not_a_cell")


class ReviewedSlide:
    """A newly scored copy of the carcinoma, and the commands that review it."""

    def __init__(self, deployment, assay="narrow", manifest=None):
        self.deployment, self.name = deployment, f"carcinoma-{next(_serial_numbers)}"
        self.file = deployment.directory / f"{self.name}.csv"
        deployment.write_assay("narrow", f'extends = "22c3-lung"\n[scale]\n{NARROW_SCALE}')
        if manifest:
            self.file.write_text(
                f"file,{','.join(manifest)}\n{self.name}.svs,{','.join(manifest.values())}\n"
            )
            import_manifest(self.file)
        path = deployment.directory / f"{self.name}.svs"
        write_svs(path, get_carcinoma().rgb, get_carcinoma().mpp, scanner=self.name)
        self.slide_id = register_slide_file(path, assay)
        score_queued_slides(self.slide_id)

    def run_cells(self, command, *arguments):
        return self.deployment.run_cli("cells", command, self.name, *arguments)

    def draw_sample(self, *options):
        result = self.run_cells("sample", "--to", self.file, *options)
        assert result.returncode == 0, result.stderr
        return pd.read_csv(self.file)

    def import_table(self, table):
        table.to_csv(self.file, index=False)
        return self.run_cells("import", self.file, "--by", "Ana")

    def review(self):
        sample = self.draw_sample()
        result = self.import_table(sample.assign(cell_class=get_true_classes(sample)))
        assert result.returncode == 0, result.stderr
        return result

    def correct_mpp(self, mpp):
        self.file.write_text(f"file,mpp\n{self.name}.svs,{mpp}\n")
        import_manifest(self.file)
        score_queued_slides(self.slide_id)
        assert self.query("slide_status")[0]["mpp"] == pytest.approx(mpp)

    def query(self, view, order="1"):
        return self.deployment.query_rows(
            f"SELECT * FROM {view} WHERE slide_id = '{self.slide_id}' ORDER BY {order}"
        )


@pytest.fixture(scope="module")
def unreviewed(deployment):
    """Tests may draw from it, and must store no label."""
    return ReviewedSlide(deployment)


def test_a_provisional_value_is_shown_only_as_such(deployment, unreviewed):
    (status,), (score,) = unreviewed.query("slide_status"), unreviewed.query("score_history")
    assert status["status"] == "waiting"
    assert "pdl1 cells sample" in status["reason"]
    assert status["provisional_value"] == score["value"] is not None
    assert (score["provisional"], score["reviewed"]) == (True, False)
    assert not unreviewed.query("current_scores")
    assert "provisional TPS" in deployment.run_cli("rescore", unreviewed.name).stdout
    override = deployment.run_cli("qc", "override", unreviewed.name, "--by", "Ana", "--reason", "Fine")
    assert (override.returncode, "pdl1 cells sample" in override.stderr) == (2, True)


def test_the_sample_hides_the_model_and_cannot_be_redrawn(unreviewed):
    history = unreviewed.query("score_history")
    sample = unreviewed.draw_sample()
    assert list(sample) == ["cell_id", "x_px", "y_px", "cell_class", "positive"]
    assert sample[["cell_class", "positive"]].isna().all(axis=None)
    assert len(sample) == sample.cell_id.nunique() == 60
    assert unreviewed.draw_sample("--count", 70).cell_id[:60].tolist() == sample.cell_id.tolist()
    cells = api.cells(unreviewed.name).set_index("cell_id")
    np.testing.assert_allclose(cells.x_px[sample.cell_id], sample.x_px, atol=0.01)
    assert cells[["cell_class", "tumor_probability", "membrane_dab_od", "intensity"]].notna().all(axis=None)
    score_queued_slides(unreviewed.slide_id)
    assert unreviewed.query("score_history") == history

    sample.assign(cell_class="tumor").to_csv(unreviewed.file, index=False)
    assert "holds 60 answers" in unreviewed.run_cells("sample", "--to", unreviewed.file).stderr


def test_a_file_that_is_not_a_review_of_this_slide_is_refused(deployment, unreviewed):
    cells = api.cells(unreviewed.name)
    assert "still the exported one" in unreviewed.import_table(cells).stderr
    assert (
        "not of this slide" in unreviewed.import_table(cells.assign(cell_id=cells.cell_id + 300_000)).stderr
    )
    points = cells[["x_px", "y_px", "cell_class"]].assign(x_px=cells.x_px + 5000)
    assert "lie on a detected nucleus" in unreviewed.import_table(points).stderr
    deployment.run_cli("export", "cells", unreviewed.name, "--to", "cells.geojson")
    assert "gives no cell a class" in unreviewed.run_cells("import", "cells.geojson", "--by", "Ana").stderr
    assert {label["action"] for label in unreviewed.query("cell_labels")} <= {"sample"}


def test_a_review_releases_the_score_and_outlives_new_cells_and_a_restore(deployment, tmp_path):
    slide = ReviewedSlide(deployment)
    assert "reviewed" in slide.review().stdout
    (score,) = slide.query("current_scores")
    assert score["reviewed"]
    assert score["ci_low"] < get_carcinoma().truth < score["ci_high"]
    audit = [(row["action"], row["value"]) for row in slide.query("audit_trail")]
    assert audit == [("sample", 60), ("answer", 60)]
    counts = pd.DataFrame(slide.query("cell_counts"))
    assert (counts.cell_count.sum(), counts.labelled_count.sum()) == (api.cells(slide.name).in_roi.sum(), 60)
    with begin_transaction() as db:
        assert not execute_sql(db, "SELECT due_at FROM slides WHERE slide = :name", name=slide.name).scalar()

    slide.review()
    (narrower,) = slide.query("current_scores")
    assert narrower["ci_high"] - narrower["ci_low"] < score["ci_high"] - score["ci_low"]
    assert slide.run_cells("undo").returncode == 0
    assert slide.query("current_scores")[0]["value"] == score["value"]

    deployment.write_assay("redetected", 'extends = "narrow"\n[membrane]\nreach_um = 4.5')
    register_slide_file(deployment.directory / f"{slide.name}.svs", "redetected", change_assay=True)
    score_queued_slides(slide.slide_id)
    (rescored,) = slide.query("current_scores")
    assert (rescored["assay"], rescored["reviewed"]) == ("redetected", True)

    labels = slide.query("cell_labels", "edit_id, cell_id")
    create_backup(tmp_path / "backup")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PDL1_HOME", str(tmp_path / "restored"))
        try:
            restore_backup(tmp_path / "backup")
            assert slide.query("cell_labels", "edit_id, cell_id") == labels
        finally:
            stop_embedded_server()
    assert deployment.run_cli("erase", slide.name, "--yes").returncode == 0
    assert not slide.query("pdl1_data.cell_edits")


def test_a_sample_file_outlives_a_detection_that_moves_every_cell(deployment):
    slide = ReviewedSlide(deployment)
    sample = slide.draw_sample()
    with open_stored_slide(slide.slide_id) as stored:
        table = get_stored_result(STEPS["cell_table"], slide.slide_id, stored.results["cell_table"])
    table.save(replace(cells := table.load(), x_um=cells.x_um + 1))
    assert not set(sample.cell_id) & set(api.cells(slide.name).cell_id)
    answers = sample[["cell_id"]].assign(cell_class=get_true_classes(sample))
    assert "60 drawn cells and 0 other" in slide.import_table(answers).stdout
    assert slide.query("current_scores")[0]["reviewed"]


def test_only_a_complete_import_of_chosen_cells_is_a_review(deployment):
    slide = ReviewedSlide(deployment)
    cells = api.cells(slide.name)
    cells = cells[["cell_id", "x_px", "y_px"]].assign(cell_class=get_true_classes(cells))
    assert "0 drawn cells and 60 other" in slide.import_table(cells.sample(60, random_state=0)).stdout
    assert api.cells(slide.name).labelled.sum() == 60
    assert not any(score["reviewed"] for score in slide.query("score_history"))

    review.teach_cells(slide.slide_id, cells.cell_id.tolist(), "tumor", ANA)
    score_queued_slides(slide.slide_id)
    assert not any(score["reviewed"] for score in slide.query("score_history"))

    slide.import_table(cells[["cell_id", "cell_class"]])
    exported = api.cells(slide.name)
    assert exported.cell_class.tolist() == cells.cell_class.tolist()
    (score,) = slide.query("current_scores")
    assert score["reviewed"]
    assert score["value"] == pytest.approx(
        100 * exported.query("in_roi and cell_class == 'tumor'").positive.mean()
    )


def test_a_confirmed_export_does_not_override_the_measured_stain(deployment):
    slide = ReviewedSlide(deployment)
    cells = api.cells(slide.name).drop(columns="tumor_probability")
    cells.loc[0, "positive"] = not cells.positive[0]
    assert f"{len(cells):,} other cells" in slide.import_table(cells).stdout
    stain_calls = [label["cell_id"] for label in slide.query("cell_labels") if label["positive"] is not None]
    assert stain_calls == [cells.cell_id[0]]


def test_a_review_outlives_a_corrected_pixel_size(deployment):
    slide = ReviewedSlide(deployment)
    slide.review()
    slide.correct_mpp(0.98 * get_carcinoma().mpp)
    (score,) = slide.query("current_scores")
    assert score["reviewed"]
    assert score["ci_low"] < get_carcinoma().truth < score["ci_high"]


def test_a_sample_returns_from_qupath(deployment):
    slide, path = ReviewedSlide(deployment), deployment.directory / "sample.geojson"
    slide.run_cells("sample", "--to", path)
    features = json.loads(path.read_text())["features"]
    points = pd.DataFrame([f["geometry"]["coordinates"] for f in features], columns=["x_px", "y_px"])
    names = {
        "tumor": "Tumor: Positive",
        "immune": "Immune cells",
        "stromal": "Stroma",
        "not_a_cell": "Ignore*",
    }
    for feature, cell_class in zip(features, get_true_classes(points), strict=True):
        properties = feature["properties"]
        properties["classification"] = {"name": names[cell_class]}
        properties["measurements"]["cell_id"] = float(np.float32(properties["measurements"]["cell_id"]))
    path.write_text(json.dumps(features))
    assert "60 drawn cells and 0 other" in slide.run_cells("import", path, "--by", "Ana").stdout
    assert slide.query("current_scores")[0]["value"] > 90


def test_no_sequence_of_edits_leaves_a_score_without_its_labels(deployment):
    slide = ReviewedSlide(deployment)
    slide.review()
    cell_ids = [cell.cell_id for cell in review.draw_sample(slide.slide_id, ANA, 0)]
    actions = {
        "answer": lambda cell_id: edits.record_answer(slide.slide_id, cell_id, "tumor", True, ANA),
        "retract": lambda cell_id: edits.record_answer(slide.slide_id, cell_id, None, None, ANA),
        "teach": lambda cell_id: review.teach_cells(slide.slide_id, [cell_id], "immune", ANA),
    }

    @settings(max_examples=4)
    @given(
        st.lists(st.tuples(st.sampled_from([*actions]), st.sampled_from(cell_ids)), min_size=1, max_size=3)
    )
    def check_sequence(sequence):
        (before,) = slide.query("current_scores")
        for action, cell_id in sequence:
            actions[action](cell_id)
            assert not slide.query("current_scores")
            assert not slide.query("cell_counts")
        assert "latest cell labels" in slide.query("slide_status")[0]["reason"]
        with begin_transaction() as db:
            assert slide.slide_id not in list_queued_slides(db)
        score_queued_slides(slide.slide_id)
        for _ in sequence:
            edits.undo_last_edit(slide.slide_id, ANA)
            assert not slide.query("current_scores")
        score_queued_slides(slide.slide_id)
        assert slide.query("current_scores")[0]["value"] == before["value"]

    check_sequence()
    with pytest.raises(UsageError, match="was not drawn"):
        edits.record_answer(slide.slide_id, 1, "tumor", None, ANA)


def test_the_breast_assay_detects_cells_only_for_a_review(deployment):
    deployment.write_assay(
        "breast",
        f'extends = "sp142-breast"\n[review_measures.ic]\n{NARROW_SCALE}'.replace("5, 29, 31", "0.5, 2, 4"),
    )
    slide = ReviewedSlide(deployment, "breast")
    (estimate,) = slide.query("current_scores")
    assert not slide.query("cell_counts")
    slide.draw_sample()
    assert slide.query("current_scores") == [estimate]
    assert [s["provisional"] for s in slide.query("score_history", "measure")] == [True, False]
    (event,) = open_instance().fetch_materializations(dg.AssetKey("immune_cell_score"), limit=1).records
    metadata = event.asset_materialization.metadata
    assert (metadata["status"].value, "ic" in metadata) == ("waiting", False)
    assert "IC " in slide.review().stdout.replace("IC estimate", "")
    assert [(s["measure"], s["reviewed"]) for s in slide.query("current_scores", "measure")] == [
        ("ic", True),
        ("ic_estimate", False),
    ]
    assert sign_slide(slide.slide_id, "5", ANA, measure="ic").measure == "ic"
    assert re.search("waiting +provisional IC", slide.run_cells("undo").stdout)

    slide.correct_mpp(1.0)
    assert [s["measure"] for s in slide.query("score_history") if not s["superseded"]] == ["ic_estimate"]
    assert "at most 0.55 um" in slide.run_cells("sample", "--to", "coarse.csv").stderr


def test_a_control_needs_no_review(deployment):
    control = ReviewedSlide(deployment, manifest={"batch": "B1", "control": "positive"})
    assert "pdl1 cells" not in control.query("slide_status")[0]["reason"]
    assert control.query("slide_status")[0]["status"] == "scored"


def test_a_backlog_of_reviews_raises_one_alert(deployment, unreviewed):
    def raise_overdue_alerts():
        raise_alerts({})
        with begin_transaction() as db:
            execute_sql(db, "UPDATE problems SET first_seen = first_seen - interval '4 days'")
            execute_sql(db, "UPDATE raised_alerts SET raised_at = raised_at - interval '4 days'")
        raise_alerts({})
        return deployment.query_rows("SELECT title FROM alerts WHERE kind = 'needs_review'")

    raise_alerts({})
    assert not deployment.query_rows("SELECT FROM alerts WHERE assay = 'narrow'")
    assert len(raise_overdue_alerts()) == 1
    ReviewedSlide(deployment)
    assert len(raise_overdue_alerts()) == 1
