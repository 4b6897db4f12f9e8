"""One Dagster asset, partitioned by slide, for each step."""

import inspect
from collections.abc import Iterator

import dagster as dg

from pdl1_assets.analysis.blocks import begin_task
from pdl1_assets.defs.resources import DatabaseResource, StoreResource
from pdl1_assets.domain.scores import Score
from pdl1_assets.domain.steps import Step
from pdl1_assets.orchestration import slide_status
from pdl1_assets.orchestration.metadata import build_check_result, build_result_metadata
from pdl1_assets.orchestration.partitions import slide_partitions
from pdl1_assets.pipeline.graph import (
    STEPS,
    list_downstream_steps,
    list_requiring_measures,
    list_upstream_steps,
)
from pdl1_assets.pipeline.runner import run_checks, run_step


def build_slide_asset(step: Step) -> dg.AssetsDefinition:
    is_score = step.value_type is Score
    descriptions = {check.name: inspect.getdoc(check.compute) for check in step.checks}
    if is_score:
        descriptions[slide_status.USABLE_CHECK] = (
            "The score may be used. It fails for a held, waiting or rejected slide."
        )

    @dg.asset(
        name=step.name,
        description=inspect.getdoc(step.compute),
        deps=_list_dependencies(step),
        group_name=step.group,
        partitions_def=slide_partitions,
        code_version=str(step.version),
        check_specs=[
            dg.AssetCheckSpec(name, asset=step.name, description=description, partitions_def=slide_partitions)
            for name, description in descriptions.items()
        ],
    )
    def materialize(
        context: dg.AssetExecutionContext, database: DatabaseResource, store: StoreResource
    ) -> Iterator[dg.MaterializeResult[None]]:
        slide_id = context.partition_key
        begin_task(step.name)
        selected_steps = {key.to_user_string() for key in context.job_def.asset_layer.selected_asset_keys}
        result, is_new = run_step(step, slide_id, selected_steps)
        suites = run_checks(step, slide_id)
        checks = [build_check_result(step.name, name, suite, result.reason) for name, suite in suites.items()]
        metadata = build_result_metadata(step, slide_id, result)
        if is_score:
            with database.begin_transaction() as db:
                status = slide_status.get_run_status(db, step, slide_id)
            checks.append(slide_status.evaluate_usability(slide_id, result, status))
            if status:
                metadata = slide_status.build_score_metadata(step, slide_id, result, status)
                context.instance.add_run_tags(context.run.run_id, {slide_status.STATUS_TAG: status[0]})
        yield dg.MaterializeResult(
            metadata=metadata | {"work": "done" if is_new else "skipped: nothing changed"},
            data_version=dg.DataVersion(result.fingerprint),
            check_results=checks,
        )

    return materialize


def _list_dependencies(step: Step) -> list[str]:
    """A score asset reports the slide's status, so it also follows the assets that can hold the slide."""
    names = {name for function in (step, *step.checks) for name in list_upstream_steps(function)}
    if step.value_type is Score:
        names |= {other.name for other in STEPS.values() if other.checks and other.value_type is not Score}
        names |= {measure.step.name for measure in list_requiring_measures(step)}
    return sorted(names - list_downstream_steps(step.name))


slide_assets = [build_slide_asset(step) for step in STEPS.values()]
