"""Show each slide's status on its score assets, also when it changes without a run."""

from contextlib import suppress
from typing import Any

import dagster as dg

from pdl1_assets.db import published_statuses
from pdl1_assets.db.connection import Connection, begin_transaction
from pdl1_assets.db.dagster_cleanup import delete_runless_check_evaluations
from pdl1_assets.db.results import get_results
from pdl1_assets.db.slides import list_slides_by_id
from pdl1_assets.db.summaries import refresh_summaries_in_chunks
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.results import Result
from pdl1_assets.domain.scores import Score
from pdl1_assets.domain.steps import Step
from pdl1_assets.orchestration.liveness import try_lock_runs
from pdl1_assets.orchestration.metadata import build_result_metadata, build_viewer_link
from pdl1_assets.pipeline.cell_inputs import load_slide_assay
from pdl1_assets.pipeline.graph import STEPS, find_step_measure

USABLE_CHECK = "usable"
STATUS_TAG = "pdl1/status"
MAX_SLIDES_PER_TICK = 100

Status = tuple[str, str | None]
"""A slide's status and its reason."""


def is_applicable(db: Connection, step: Step, slide_id: str) -> bool:
    """Whether the score asset `step` has a value for this slide, or is the one that its assay requires."""
    result = get_results(db, slide_id).get(step.name)
    if result and result.outcome == "computed":
        return True
    # An assay whose file is gone requires nothing.
    with suppress(UsageError):
        return find_step_measure(step, load_slide_assay(db, slide_id)) is not None
    return False


def get_run_status(db: Connection, step: Step, slide_id: str) -> Status | None:
    """Return the status that a run must show on the score asset `step`, or None if it does not apply."""
    if not is_applicable(db, step, slide_id):
        return None
    status = published_statuses.record_published_status(db, slide_id)
    if load_slide_assay(db, slide_id).other_measures:
        # A later measure of this run may change the status, so the sensor must publish it again.
        published_statuses.delete_published_status(db, slide_id)
    return status


def build_score_metadata(step: Step, slide_id: str, result: Result | None, status: Status) -> dict[str, Any]:
    """As everywhere else, only a usable score shows its value."""
    name, reason = _get_score_status(status, result)
    if name == "scored" and result:
        return {"status": name} | build_result_metadata(step, slide_id, result)
    return {"status": name, "reason": reason, "viewer": build_viewer_link(f"slides/{slide_id}")}


def evaluate_usability(slide_id: str, result: Result | None, status: Status | None) -> dg.AssetCheckResult:
    if status is None:
        return dg.AssetCheckResult(
            check_name=USABLE_CHECK, passed=True, description="Does not apply to this slide."
        )
    name, reason = _get_score_status(status, result)
    return dg.AssetCheckResult(
        check_name=USABLE_CHECK,
        passed=name == "scored",
        severity=dg.AssetCheckSeverity.WARN if name == "waiting" else dg.AssetCheckSeverity.ERROR,
        description=f"{name.capitalize()}. {reason or ''}".strip(),
        metadata={"slide": slide_id, "status": name, "viewer": build_viewer_link(f"slides/{slide_id}")},
    )


def publish_changed_statuses(instance: dg.DagsterInstance) -> int:
    """Return the number of changed slides. One with an active run is left to that run or the next call."""
    refresh_summaries_in_chunks()
    with begin_transaction() as db:
        slide_ids = published_statuses.list_unpublished_slides(db, MAX_SLIDES_PER_TICK)
    for slide_id in slide_ids:
        with begin_transaction() as db:
            if try_lock_runs(db, slide_id) and list_slides_by_id(db, [slide_id]):
                _publish_status(db, instance, slide_id)
    return len(slide_ids)


def _get_score_status(status: Status, result: Result | None) -> Status:
    """A second measure may wait for a review of the cells although its slide is scored."""
    if status[0] == "scored" and result and result.facts.get("provisional"):
        return "waiting", f"This score is provisional. {result.facts['note']}"
    return status


def _publish_status(db: Connection, instance: dg.DagsterInstance, slide_id: str) -> None:
    status, results = published_statuses.record_published_status(db, slide_id), get_results(db, slide_id)
    with begin_transaction() as separate_db:
        # Dagster allows one runless evaluation per check and partition.
        delete_runless_check_evaluations(separate_db, slide_id)
    for step in STEPS.values():
        result = results.get(step.name)
        if step.value_type is not Score or not is_applicable(db, step, slide_id):
            continue
        metadata = build_score_metadata(step, slide_id, result, status)
        check = evaluate_usability(slide_id, result, status)
        instance.report_runless_asset_event(
            dg.AssetMaterialization(step.name, metadata=metadata, partition=slide_id)
        )
        instance.report_runless_asset_event(
            dg.AssetCheckEvaluation(
                dg.AssetKey(step.name),
                USABLE_CHECK,
                check.passed,
                check.metadata,
                severity=check.severity,
                description=check.description,
                partition=slide_id,
            )
        )
