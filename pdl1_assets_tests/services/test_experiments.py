import shutil

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from PIL import Image

from pdl1_assets import api
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.models import get_model_by_name
from pdl1_assets.demo.sites import SiteSlide, create_site_slides
from pdl1_assets.demo.synthetic_slides import Palette, generate_breast_slide
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.domain.labels import SheetOptions
from pdl1_assets.services.admin.erasure import delete_slide_data, execute_erasure, plan_erasure
from pdl1_assets.services.experiments.runs import run_experiment
from pdl1_assets.services.labels.importing import import_labels
from pdl1_assets.services.training import releases
from pdl1_assets.slides.writing import write_svs
from pdl1_assets.store.classifiers import read_classifier
from pdl1_assets.store.models import get_verified_model_path
from pdl1_assets_tests.batches import BatchFixture

SLIDES = [SiteSlide(s.name, s.site, s.ic, s.seed, side_um=448) for s in create_site_slides(north=10, south=4)]
SMALL_EXPERIMENT = """
assay = "study"
artefacts = ["included"]
designs = ["separate"]
split.external_sites = ["south"]
autoencoder = { epochs = 2, batch_size = 32 }
clusters.count = 6
tuning = { folds = 3, trees = 4 }
"""


def submit_slide(batch_fixture, name, painted):
    write_svs(batch_fixture.get_path(f"{name}.svs"), painted.rgb, painted.mpp)
    return batch_fixture.submit_slide(name)


def import_binary_labels(batch_fixture, labels):
    rows = [f"{name},{'pos' if is_positive else 'neg'}" for name, is_positive in labels.items()]
    batch_fixture.get_path("labels.csv").write_text("\n".join(["slide,Reader", *rows]))
    import_labels(batch_fixture.get_path("labels.csv"), batch_fixture.assay, SheetOptions())


def run_config(batch_fixture, name="first", text=SMALL_EXPERIMENT):
    batch_fixture.get_path(f"{name}.toml").write_text(text)
    return run_experiment(batch_fixture.get_path(f"{name}.toml"))


def read_fitted_files(batch_fixture):
    directory = batch_fixture.deployment.home / "experiments" / "first"
    # skops and checksum files contain timestamps.
    paths = [path for path in directory.iterdir() if path.suffix not in (".skops", ".checksums")]
    return {path.name: path.read_bytes() for path in paths}


def serialize_state(value):
    """Return a model's state as nested values. A pickle's hash would also depend on object identity."""
    if isinstance(value, np.ndarray):
        return repr(value.tolist())
    if isinstance(value, dict):
        return {key: serialize_state(part) for key, part in value.items()}
    if isinstance(value, list | tuple):
        return list(map(serialize_state, value))
    state = None if isinstance(value, type) else value.__getstate__()
    return serialize_state(state) if state else repr(value)


@pytest.fixture(scope="module")
def study(deployment):
    batch_fixture = BatchFixture(deployment, "study")
    batch_fixture.import_manifest(
        *(f"{s.name},{s.name},{s.site}" for s in SLIDES), columns="file,patient,site"
    )
    for slide in SLIDES:
        submit_slide(batch_fixture, slide.name, slide.generate_slide())
    import_binary_labels(batch_fixture, {slide.name: slide.ic >= 1 for slide in SLIDES})
    return batch_fixture


@pytest.fixture(scope="module")
def outcome(study):
    return run_config(study)


def test_all_models_are_in_accuracy_view_and_report(study, outcome):
    rows = study.deployment.query_rows("SELECT * FROM accuracy")
    learned_models = {
        f"{f}_{learner}" for f in ("histogram", "average", "clusters") for learner in ("svm", "forest")
    }
    assert {row["model"] for row in rows} == {"baseline", "default", *learned_models}
    class_counts = {(row["test_set"], row["tp"] + row["fn"], row["tn"] + row["fp"]) for row in rows}
    assert class_counts == {("internal", 1, 1), ("external", 2, 2)}
    assert {row["auc"] for row in rows if row["model"] == "default"} == {1}
    page = BeautifulSoup(outcome.page.read_text(), "html.parser")
    assert len(page("img")) >= 3
    assert not page.select("script, link")


def test_released_model_gives_no_probability_out_of_distribution(study, outcome):
    model = next(result.model_id for result in outcome.results if result.model == "clusters_svm")
    releases.promote_model(model)
    in_distribution = submit_slide(
        study, "alike", SiteSlide("", "north", 6, seed=1, side_um=448).generate_slide()
    )
    out_of_distribution = submit_slide(
        study, "unlike", generate_breast_slide(6, 2, side_um=448, palette=Palette(glass=(200, 205, 215)))
    )
    assert 0 < in_distribution.positive_probability < 100
    assert (out_of_distribution.status, out_of_distribution.positive_probability) == ("scored", None)
    assert "unlike those that the model was trained on" in out_of_distribution.why_no_probability
    releases.roll_back_model("study")
    assert {row["measure"] for row in study.deployment.query_rows("SELECT * FROM current_scores")} == {
        "ic_estimate"
    }


def test_python_api_returns_the_embeddings_and_clusters_that_a_model_uses(study, outcome):
    models = {result.model: result.model_id for result in outcome.results}
    slide = SLIDES[0]
    computed = api.embeddings(slide.name, models["clusters_svm"])
    releases.promote_model(models["clusters_svm"])
    study.submit_slide(slide.name)
    stored, tiles = api.embeddings(slide.name), api.clusters(slide.name)
    releases.roll_back_model("study")
    pd.testing.assert_frame_equal(computed, stored)
    tissue = api.masks(slide.name, mpp=64)["tissue"]
    assert (tiles[["y_px", "x_px"]] / tiles.size_px[0]).to_numpy().tolist() == np.argwhere(tissue).tolist()

    with begin_transaction() as db:
        file = get_model_by_name(db, models["clusters_svm"]).file
    centres = read_classifier(get_verified_model_path("study", file)).clusters.centres
    distances = np.linalg.norm(stored.filter(like="embedding_").to_numpy()[:, None] - centres, axis=2)
    assert tiles.cluster.tolist() == distances.argmin(axis=1).tolist()
    for model, cause in (("average_svm", "no clusters"), ("histogram_svm", "no tile encoder")):
        with pytest.raises(UsageError, match=cause):
            api.clusters(slide.name, models[model])


def test_fitted_models_do_not_depend_on_test_slides(study, outcome):
    def read_models(results):
        paths = {
            row["model_id"]: get_verified_model_path("study", row["file"])
            for row in study.deployment.query_rows("SELECT * FROM trained_models")
        }
        return {result.model: serialize_state(read_classifier(paths[result.model_id])) for result in results}

    before = read_fitted_files(study), read_models(outcome.results)
    test_slides = [slide for slide in outcome.plan.slides if slide.sides["separate"] != "training"]
    delete_slide_data(slide.slide_id for slide in test_slides)
    study.import_manifest(*(f"{s.name},{s.name},{s.site}" for s in test_slides), columns="file,patient,site")
    for seed, slide in enumerate(test_slides):
        submit_slide(study, slide.name, generate_breast_slide(20, seed, side_um=448))
    import_binary_labels(study, {slide.name: not slide.positive for slide in test_slides})
    shutil.rmtree(study.deployment.home / "experiments" / "first")

    second_outcome = run_config(study)
    assert len(second_outcome.plan.slides) == len(SLIDES)
    assert second_outcome.results != outcome.results
    assert (read_fitted_files(study), read_models(second_outcome.results)) == before


def test_too_few_slides_of_a_class_are_refused(study):
    with pytest.raises(InputError, match=r"Too few positive slides.*needs 6"):
        run_config(study, "few", 'assay = "study"\nsplit.external_sites = ["south"]\ndesigns = ["separate"]')


def test_a_misspelt_key_is_refused(study):
    with pytest.raises(UsageError, match="epoch"):
        run_config(study, "typo", 'assay = "study"\nautoencoder.epoch = 3')


def test_duplicate_content_across_splits_is_refused(study, outcome):
    trained_on = outcome.plan.list_subset_slides("separate", "training")[0]
    Image.fromarray(next(s for s in SLIDES if s.name == trained_on.name).generate_slide().rgb).save(
        study.get_path("copy.png")
    )
    study.import_manifest("copy.png,another,south", columns="file,patient,site")
    study.submit_slide("copy.png", mpp=1)
    import_binary_labels(study, {"copy": trained_on.positive})
    with pytest.raises(InputError, match="show the same content"):
        run_config(study)


def test_erasing_a_slide_names_the_models_trained_on_it(study, outcome):
    erasure_plan = plan_erasure([outcome.plan.list_subset_slides("separate", "training")[0].name])
    assert outcome.default_model_id in erasure_plan.models
    execute_erasure(erasure_plan)
    assert not study.deployment.query_rows("SELECT * FROM accuracy")
    assert not outcome.page.exists()
