"""The jobs. The commands, the inbox, the viewer and the Dagster UI all score a slide through them."""

from functools import partial

import dagster as dg

from pdl1_assets.db.inbox import requeue_inbox_files
from pdl1_assets.db.scoring_queue import requeue_incomplete_slides
from pdl1_assets.defs.resources import DatabaseResource, StoreResource
from pdl1_assets.orchestration.dagster_internals import capture_interrupts, check_captured_interrupt
from pdl1_assets.orchestration.pools import open_pool
from pdl1_assets.orchestration.runs import link_slide_run
from pdl1_assets.pipeline.graph import STEPS, list_downstream_steps
from pdl1_assets.services.ingestion import inbox_polling, loop

score_slide = dg.define_asset_job(
    "score_slide",
    selection=list(STEPS),
    description="Compute a checked score from one slide's scanner file. Up-to-date assets are skipped.",
)

apply_regions = dg.define_asset_job(
    "apply_regions",
    selection=sorted(list_downstream_steps("slide_annotations")),
    description="Score one slide over its newly drawn regions. Tissue and cell detection are reused.",
)

apply_cell_labels = dg.define_asset_job(
    "apply_cell_labels",
    selection=sorted(
        (list_downstream_steps("taught_cells") | list_downstream_steps("review_answers")) & {*STEPS}
    ),
    description="Score one slide with a reader's latest answers and taught cells. Cell detection is reused.",
)

judge_control = dg.define_asset_job(
    "judge_control",
    selection=dg.AssetSelection.assets("control_reading"),
    description="Check one control slide against its baseline.",
)

report_agreement = dg.define_asset_job(
    "report_agreement",
    # The checks have a job of their own, since loading Great Expectations takes longer than a report.
    selection=dg.AssetSelection.groups("cohort").without_checks(),
    description="Issue an assay's agreement report from the current labels and scores.",
)

check_cohort = dg.define_asset_job(
    "check_cohort",
    selection=["reference_scores", "cohort_scores"],
    description="Check an assay's labels and scores for ranges, orphans and duplicates.",
)

run_experiment = dg.define_asset_job(
    "run_experiment",
    selection=dg.AssetSelection.groups("experiment"),
    description="Train and test the classifiers that an experiment file defines. Cached stages are skipped.",
)


@dg.op(name="take_up_and_score")
def run_ingestion_loop(
    context: dg.OpExecutionContext, database: DatabaseResource, store: StoreResource
) -> None:
    # Poll for interrupts, since an exception could abort a query. Unfinished slides stay queued.
    with capture_interrupts():
        counts = loop.run_ingestion(
            open_pool, context.log, check_captured_interrupt, partial(link_slide_run, context)
        )
    context.add_output_metadata(dict(counts))


@dg.job
def ingest() -> None:
    """Process the inbox files. Each slide then gets a score_slide run in a persistent worker."""
    run_ingestion_loop()


@dg.op(name="find_loose_ends")
def requeue_incomplete_work(database: DatabaseResource, store: StoreResource) -> None:
    inbox_polling.poll_inbox()
    with database.begin_transaction() as db:
        requeue_inbox_files(db)
        requeue_incomplete_slides(db)


@dg.job
def catch_up() -> None:
    """Resubmit duplicate and rejected files, and requeue the slides of a killed command."""
    requeue_incomplete_work()
