"""Rescore one slide in this process, after an edit that leaves its pixel results valid."""

from pdl1_assets.analysis.blocks import ExecutionOptions, use_execution_options
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.results import get_results
from pdl1_assets.db.slides import get_slide_status
from pdl1_assets.domain.errors import DamagedResultError
from pdl1_assets.domain.slides import SlideStatus
from pdl1_assets.system_resources import get_cpu_count


def rescore_in_process(slide_id: str, job_name: str) -> SlideStatus:
    """Run the job `job_name`, or all of `score_slide` if results outside that job are missing or damaged."""
    from pdl1_assets.orchestration.runs import get_job, run_job
    from pdl1_assets.pipeline.rescore_plan import list_slide_steps
    from pdl1_assets.store.cells import reuse_cell_table

    selected_steps = {key.to_user_string() for key in get_job(job_name).asset_layer.selected_asset_keys}
    with begin_transaction() as db:
        has_upstream_results = (
            get_results(db, slide_id).keys() >= {*list_slide_steps(db, slide_id)} - selected_steps
        )
    with use_execution_options(ExecutionOptions(get_cpu_count())), reuse_cell_table():
        try:
            run_job(job_name if has_upstream_results else "score_slide", slide_id)
        except DamagedResultError:
            run_job("score_slide", slide_id)
    with begin_transaction() as db:
        return get_slide_status(db, slide_id)
