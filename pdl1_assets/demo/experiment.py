"""The demo's experiment: train on two synthetic sites, release a model, and score a new slide with it."""

import csv
from dataclasses import dataclass
from pathlib import Path

from pdl1_assets.analysis.blocks import ExecutionOptions
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.models import get_released_model
from pdl1_assets.db.slides import get_slide_status
from pdl1_assets.demo.cohort import BREAST, STUDY, write_slide
from pdl1_assets.demo.sites import SiteSlide
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.labels import SheetOptions
from pdl1_assets.domain.regions import AnnotatedRegion
from pdl1_assets.domain.slides import SlideStatus
from pdl1_assets.orchestration.runs import run_job
from pdl1_assets.services.experiments.runs import ExperimentResult, run_experiment
from pdl1_assets.services.labels.importing import import_labels
from pdl1_assets.services.review.annotation_rescoring import add_regions
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets.services.training import releases
from pdl1_assets.settings import get_settings

NEW_SLIDE = SiteSlide("synthetic-north-new", "north", ic=5, seed=399)
AUTHOR = Author("the demo", "A painted artefact.")
EXPERIMENT = f"""\
assay = "{BREAST}"

[split]
test_share = 0.3
external_sites = ["south"]

# Far below the defaults, so that the demo takes seconds.
[autoencoder]
epochs = 4
batch_size = 32

[clusters]
count = 12

[tuning]
folds = 3
trees = 8
"""


@dataclass(frozen=True)
class DemoExperimentResult:
    outcome: ExperimentResult
    new_slide: SlideStatus


def train_release_and_score(
    slide_ids: dict[str, str], execution_options: ExecutionOptions
) -> DemoExperimentResult:
    """`slide_ids` holds the scored slides of the study, by name."""
    directory = get_settings().get_data_directory("demo")
    for slide in STUDY:
        if slide.has_artefact:
            add_regions(
                slide_ids[slide.name], [AnnotatedRegion("Artifact", "exclude", slide.artefact)], AUTHOR
            )
    import_labels(_write_labels(directory / "synthetic-labels.csv"), BREAST, SheetOptions())
    (file := directory / "demo-two-sites.toml").write_text(EXPERIMENT)
    outcome = run_experiment(file, execution_options)

    with begin_transaction() as db:
        released = get_released_model(db, BREAST, "slide_classifier")
    if not released or released.model_id != outcome.default_model_id:
        releases.promote_model(outcome.default_model_id, by=AUTHOR.person)

    slide_id = register_slide_file(
        write_slide(directory, NEW_SLIDE.name, BREAST, NEW_SLIDE.generate_slide).path, BREAST, None
    )
    assert slide_id
    run_job("score_slide", slide_id)
    with begin_transaction() as db:
        return DemoExperimentResult(outcome, get_slide_status(db, slide_id))


def _write_labels(path: Path) -> Path:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["slide", "synthetic reader"])
        writer.writerows([slide.name, "positive" if slide.ic >= 1 else "negative"] for slide in STUDY)
    return path
