"""All steps of a slide, and how they depend on each other."""

from collections.abc import Mapping
from graphlib import TopologicalSorter

from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.measures import Measure, import_submodules, list_measures
from pdl1_assets.domain.results import Result
from pdl1_assets.domain.steps import Step


def _collect_steps() -> dict[str, Step]:
    members = [
        member for module in import_submodules("pdl1_assets.steps") for member in vars(module).values()
    ]
    found = [member for member in members if isinstance(member, Step) and member.group]
    steps = {step.name: step for step in (*found, *(measure.step for measure in list_measures().values()))}
    parameters = {
        name: [parameter for function in (step, *step.checks) for parameter in function.parameters]
        for name, step in steps.items()
    }
    dependencies = {name: [p for p in parameters[name] if p in steps and p != name] for name in steps}
    return {name: steps[name] for name in TopologicalSorter(dependencies).static_order()}


STEPS = _collect_steps()
"""In dependency order."""


def list_upstream_steps(step: Step) -> list[str]:
    return [name for name in step.parameters if name in STEPS]


def list_downstream_steps(name: str) -> set[str]:
    """Return `name` and every step that depends on it."""
    names = {name}
    for step in STEPS.values():
        if names.intersection(step.parameters):
            names.add(step.name)
    return names


def list_requiring_measures(step: Step) -> list[Measure]:
    """A step that no measure names runs whenever its upstream steps do."""
    return [m for m in list_measures().values() if step is m.step or step.name in m.required_steps]


def is_step_required(step: Step, assay: Assay) -> bool:
    measures = list_requiring_measures(step)
    if measures:
        return any(measure.name in assay.scales for measure in measures)
    return all(is_step_required(STEPS[name], assay) for name in list_upstream_steps(step))


def list_applicable_steps(assay: Assay, results: Mapping[str, Result]) -> list[str]:
    """Return the steps that `assay` requires or that have a value in `results`, and their upstream steps."""
    names: set[str] = set()
    for name, step in reversed(STEPS.items()):
        has_value = name in results and results[name].outcome != "nothing_to_do"
        if name in names or has_value or is_step_required(step, assay):
            names.update([name], *map(list_upstream_steps, (step, *step.checks)))
    return [name for name in STEPS if name in names]


def select_step_measure(step: Step, assay: Assay) -> str:
    """Return the first measure of `assay` that `step` computes, checks or serves, else the primary one."""
    owner = next((other for other in STEPS.values() if step in other.checks), step)
    names = {measure.name for measure in list_requiring_measures(owner)}
    return next((name for name in assay.scales if name in names), assay.measure)


def find_step_measure(step: Step, assay: Assay) -> str | None:
    """Return the measure of `assay` whose score `step` computes."""
    return next((name for name in assay.scales if list_measures()[name].step is step), None)
