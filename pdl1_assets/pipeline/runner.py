"""Compute one asset of one slide, once: fingerprint, skip or compute, save, commit the row."""

import hashlib
import json
import math
from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from typing import Any

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db import results as result_rows
from pdl1_assets.db.assays import save_assays
from pdl1_assets.db.connection import Connection, begin_transaction
from pdl1_assets.db.migrations import SOFTWARE_VERSION
from pdl1_assets.db.scoring_queue import enqueue_unless_queued
from pdl1_assets.db.slides import get_slide, lock_slide
from pdl1_assets.domain.errors import InputError, Pdl1Error, PrerequisiteMissingError
from pdl1_assets.domain.measures import get_measure
from pdl1_assets.domain.results import Outcome, Result
from pdl1_assets.domain.scores import CheckResult, Score
from pdl1_assets.domain.steps import Step, StepOutput
from pdl1_assets.pipeline.cell_inputs import load_slide_assay
from pdl1_assets.pipeline.graph import (
    STEPS,
    find_step_measure,
    is_step_required,
    list_upstream_steps,
    select_step_measure,
)
from pdl1_assets.pipeline.inputs import require_same_geometry, resolve_step_input
from pdl1_assets.pipeline.slide_pixels import (
    TILE_STORE,
    load_slide_pixels,
    release_decoded_pixels,
    save_slide_pixels,
    share_decoded_pixels,
)
from pdl1_assets.pipeline.step_input import StepInput
from pdl1_assets.reports.previews import encode_preview_jpeg
from pdl1_assets.store.results import StoredResult, get_slide_directory
from pdl1_assets.system_resources import release_freed_memory


def get_stored_result(step: Step, slide_id: str, result: Result) -> StoredResult:
    return StoredResult(get_slide_directory(slide_id), step.name, result.fingerprint, step.value_type)


def run_step(step: Step, slide_id: str, selected_steps: Collection[str] | None = None) -> tuple[Result, bool]:
    """Return the step's current result, and whether it had to be computed.

    A new result withdraws those made from the old one. If any of them is not among the `selected_steps` of
    a partial run, the slide is queued for a full run.
    """
    if step.name == "slide_metadata":
        # In its own transaction, since all slides of the assay share the row.
        with begin_transaction() as db:
            save_assays(db, [load_assay(get_slide(db, slide_id).assay)])
    with begin_transaction() as db:
        lock_slide(db, slide_id)
        planner = SlidePlanner(db, slide_id)
        result = planner.plan_result(step)
        if planner.is_cached(step, result):
            return planner.results[step.name], False
        score_id = None
        if result.outcome == "computed":
            result, value = _compute_result(planner, step, result)
            if isinstance(value, Score):
                score_id = result_rows.add_score(db, slide_id, planner.assay, value, result)
        withdrawn = result_rows.commit_result(db, slide_id, result, score_id)
        if selected_steps is not None and not withdrawn <= {*selected_steps}:
            enqueue_unless_queued(db, slide_id)
    _delete_stale_files(step, slide_id)
    return result, True


def run_checks(step: Step, slide_id: str) -> dict[str, list[CheckResult]]:
    """Return the results of each of the step's checks. A step that computed nothing has none."""
    if not step.checks:
        return {}
    with begin_transaction() as db:
        lock_slide(db, slide_id)
        planner = SlidePlanner(db, slide_id)
        if planner.needs_checks(step):
            with ExitStack() as resources:
                suites = {
                    check.name: check.compute(**planner.load_inputs(check, resources))
                    for check in step.checks
                }
            result_rows.commit_checks(
                db, slide_id, step.name, planner.compute_check_fingerprint(step), suites
            )
        return {check.name: result_rows.list_check_results(db, slide_id, check.name) for check in step.checks}


class SlidePlanner:
    """Resolves the parameters of steps for one slide, and fingerprints their results without computing."""

    def __init__(self, db: Connection, slide_id: str) -> None:
        self.slide = get_slide(db, slide_id)
        self.assay = load_slide_assay(db, slide_id)
        self.results = result_rows.get_results(db, slide_id)
        self._get_input = cache(
            lambda name, measure: resolve_step_input(name, db, self.slide, self.assay.select_measure(measure))
        )

    def plan_result(self, step: Step) -> Result:
        """Return the fingerprint and provenance, and the outcome unless the computation fails."""
        upstream = [self._get_result(name, step) for name in list_upstream_steps(step)]
        inputs = self._get_inputs(step)
        method = {"version": step.version} | {name: entry.identity for name, entry in inputs.items()}
        fingerprint = _hash_json([step.name, method, [result.fingerprint for result in upstream]])
        provenance = {asset: entry for result in upstream for asset, entry in result.provenance.items()}
        provenance[step.name] = method | {"software": SOFTWARE_VERSION}
        planned = Result(step.name, fingerprint, "computed", provenance, awaits_check=bool(step.checks))
        reasons = [result.reason for result in upstream if result.outcome != "computed"]
        if not is_step_required(step, self.assay):
            reasons.append(f"This slide's assay measures {self.assay.primary_measure.label}.")
        reasons += [entry.absence_reason for entry in inputs.values() if entry.absence_reason]
        if reasons:
            return replace(planned, outcome="nothing_to_do", reason=reasons[0], awaits_check=False)
        return planned

    def is_cached(self, step: Step, planned: Result) -> bool:
        """A rejection is never cached, since its cause may lie outside the file."""
        stored = self.results.get(step.name)
        if stored is None or stored.fingerprint != planned.fingerprint or stored.outcome == "rejected":
            return False
        # The fingerprint does not cover which measures the assay has, and so whether the step is required.
        if (stored.outcome == "nothing_to_do") != (planned.outcome == "nothing_to_do"):
            return False
        # The files of the tile store are rebuilt when they are read.
        if stored.outcome != "computed" or step.name == TILE_STORE:
            return True
        return get_stored_result(step, self.slide.slide_id, stored).is_intact()

    def needs_checks(self, step: Step) -> bool:
        result = self._get_result(step.name, step)
        if not step.checks or result.outcome != "computed":
            return False
        return result.check_fingerprint != self.compute_check_fingerprint(step)

    def compute_check_fingerprint(self, step: Step) -> str:
        return " ".join(self.plan_result(check).fingerprint for check in step.checks)

    def load_inputs(self, step: Step, resources: ExitStack) -> dict[str, Any]:
        values = {name: entry.load(resources) for name, entry in self._get_inputs(step).items()}
        for name in list_upstream_steps(step):
            values[name] = (
                load_slide_pixels(self.slide.slide_id, self.results, with_glass=step.name == "tissue_mask")
                if name == TILE_STORE
                else get_stored_result(STEPS[name], self.slide.slide_id, self.results[name]).load()
            )
        if {"original", "slide_metadata"} <= values.keys():
            require_same_geometry(values["original"], values["slide_metadata"])
        return values

    def _get_inputs(self, step: Step) -> dict[str, StepInput]:
        measure = select_step_measure(step, self.assay)
        return {name: self._get_input(name, measure) for name in step.parameters if name not in STEPS}

    def _get_result(self, asset: str, dependent: Step) -> Result:
        if asset not in self.results:
            raise Pdl1Error(f"{dependent.name} needs {asset}. Materialise that first, or select all assets.")
        return self.results[asset]


def _hash_json(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _compute_result(planner: SlidePlanner, step: Step, planned: Result) -> tuple[Result, Any]:
    stored = get_stored_result(step, planner.slide.slide_id, planned)
    if "cell_table" in (step.name, *step.parameters):
        # Millions of cells need the memory.
        release_decoded_pixels()
        release_freed_memory()
    try:
        with share_decoded_pixels(), ExitStack() as resources:
            output: StepOutput[Any] = step.compute(**planner.load_inputs(step, resources))
            if measure := find_step_measure(step, planner.assay):
                output = replace(output, value=_assign_measure(output.value, measure))
            if step.name == TILE_STORE:
                results = planner.results | {TILE_STORE: replace(planned, facts=output.facts)}
                save_slide_pixels(planner.slide.slide_id, results, output.value)
            else:
                stored.save(output.value)
    except (InputError, PrerequisiteMissingError) as error:
        outcome: Outcome = "rejected" if isinstance(error, InputError) else "waiting"
        return replace(
            planned, outcome=outcome, reason=str(error), error_code=error.code, awaits_check=False
        ), None
    if output.preview is not None:
        stored.save_preview(encode_preview_jpeg(output.preview))
    metadata = {
        k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in output.facts.items()
    }
    return replace(planned, facts=metadata), output.value


def _assign_measure(score: Score, measure: str) -> Score:
    if score.value is not None and not 0 <= score.value <= (maximum := get_measure(measure).maximum):
        raise ValueError(f"The value {score.value} of {measure} is outside 0 to {maximum:g}.")
    return replace(score, measure=measure)


def _delete_stale_files(step: Step, slide_id: str) -> None:
    """Call it only after the commit, so that no row ever points to a deleted file."""
    with begin_transaction() as db:
        lock_slide(db, slide_id)
        if result := result_rows.get_results(db, slide_id).get(step.name):
            get_stored_result(step, slide_id, result).remove_other_versions()
