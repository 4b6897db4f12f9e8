"""What rescoring a slide would recompute, and why."""

from contextlib import suppress

from pdl1_assets.db.connection import Connection
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.domain.results import Result
from pdl1_assets.domain.steps import Step
from pdl1_assets.pipeline.graph import STEPS, list_applicable_steps
from pdl1_assets.pipeline.runner import SlidePlanner


def is_up_to_date(db: Connection, slide_id: str) -> bool:
    """Whether a run would change nothing. An input that cannot be resolved is left for the run to report."""
    with suppress(Pdl1Error):
        planner = SlidePlanner(db, slide_id)
        return all(
            planner.is_cached(step, planner.plan_result(step)) and not planner.needs_checks(step)
            for step in _list_steps(planner)
        )
    return False


def plan_rescore(db: Connection, slide_id: str) -> dict[str, str | None]:
    """Map each asset or check that would run to its cause, or to None if only an upstream asset changes."""
    planner = SlidePlanner(db, slide_id)
    causes: dict[str, str | None] = {}
    for step in _list_steps(planner):
        stored, planned = planner.results.get(step.name), planner.plan_result(step)
        if causes.keys() & step.parameters or not planner.is_cached(step, planned):
            planner.results[step.name] = planned
            if planned.outcome == "computed":
                causes[step.name] = _describe_change(stored, planned)
        elif planner.needs_checks(step):
            causes |= {check.name: "new limits or checks" for check in step.checks}
    return causes


def list_slide_steps(db: Connection, slide_id: str) -> list[str]:
    """Return the steps that a run of the slide must include."""
    return [step.name for step in _list_steps(SlidePlanner(db, slide_id))]


def _list_steps(planner: SlidePlanner) -> list[Step]:
    return [STEPS[name] for name in list_applicable_steps(planner.assay, planner.results)]


def _describe_change(stored: Result | None, planned: Result) -> str | None:
    if stored is None:
        return "no result yet"
    old, new = stored.provenance[stored.asset], planned.provenance[planned.asset]
    if old["version"] != new["version"]:
        return f"method version {old['version']} to {new['version']}"
    if changed := [name for name in new if name != "software" and old.get(name) != new[name]]:
        return f"{', '.join(changed)} changed"
    if stored.outcome == "rejected":
        return "rejected before"
    return "damaged file" if stored.fingerprint == planned.fingerprint else None
