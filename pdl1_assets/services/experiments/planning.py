"""Choose an experiment's slides, split them, and store that plan."""

from dataclasses import replace
from itertools import product

import numpy as np

from pdl1_assets.analysis.agreement.cohort import build_panel, select_round, select_usable_reads
from pdl1_assets.analysis.agreement.reference import compute_reference_call
from pdl1_assets.analysis.weak_labels.duplicates import is_same_content
from pdl1_assets.analysis.weak_labels.splits import split_slides
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db import cohort as cohort_rows
from pdl1_assets.db import experiments as experiment_rows
from pdl1_assets.db.connection import Connection
from pdl1_assets.db.slides import get_slide_by_name
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.domain.experiments import Design, Experiment, ExperimentPlan, LabelledSlide, Subset
from pdl1_assets.services.agreement.report_builder import choose_round
from pdl1_assets.services.experiments.slide_data import INPUT_ASSET_TYPES, SlideData
from pdl1_assets.store.atomic import remove_path
from pdl1_assets.store.experiments import get_experiment_report_path


def create_plan(db: Connection, experiment: Experiment) -> ExperimentPlan:
    assay = load_assay(experiment.assay)
    if "slide_prediction" not in assay.primary_measure.required_steps:
        raise UsageError(
            f"Slide classifiers are for assays like sp142-breast, "
            f"and {assay.name} measures {assay.primary_measure.label}."
        )
    round_ = choose_round(assay, cohort_rows.count_reads_by_round(db, assay), experiment.round)
    experiment = experiment.model_copy(update={"assay": assay.name, "round": round_})
    previous_plan = experiment_rows.get_plan(db, experiment.name)
    if previous_plan and previous_plan.experiment.assay != assay.name:
        raise UsageError(
            f"{experiment.name} is an experiment of {previous_plan.experiment.assay}. Choose another name."
        )
    labelled = _list_labelled_slides(db, experiment, assay, round_)
    usable = [slide for slide in labelled if not slide.left_out]
    if not usable:
        raise InputError(f"No slide of {assay.name} has both a label and a score. Run `pdl1 score` on them.")
    designs = dict.fromkeys(configuration.design for configuration in experiment.configurations)
    previous = {design: _get_previous_assignments(previous_plan, experiment, design) for design in designs}
    assignments = {d: previous[d] | split_slides(usable, d, experiment, previous[d]) for d in designs}
    # An excluded slide keeps its assignment, in case it is included again.
    assigned = [
        replace(s, sides={d: assignments[d][s.group] for d in designs if s.group in assignments[d]})
        for s in labelled
    ]
    plan = ExperimentPlan(
        experiment, [s for s in assigned if not s.left_out], [s for s in assigned if s.left_out]
    )
    _reject_leaked_duplicates(plan)
    if plan != previous_plan:
        remove_path(get_experiment_report_path(experiment.name))
        experiment_rows.save_plan(db, plan)
    return plan


def _list_labelled_slides(
    db: Connection, experiment: Experiment, assay: Assay, round_: int
) -> list[LabelledSlide]:
    cases, reads = select_round(cohort_rows.list_cases(db, assay), cohort_rows.list_reads(db, assay), round_)
    rows = experiment_rows.get_training_slide_details(db, [case.key for case in cases])
    cases = sorted((case for case in cases if case.key in rows), key=lambda case: case.key)
    calls = compute_reference_call(build_panel(cases, select_usable_reads(reads)), assay.scale.cutoffs[0])
    excluded_ids = {get_slide_by_name(db, name).slide_id for name in experiment.leave_out}
    slides = []
    for case, call in zip(cases, calls, strict=True):
        row = rows[case.key]
        fingerprints = {
            name: fingerprint
            for name, fingerprint in row["fingerprints"].items()
            if name in INPUT_ASSET_TYPES
        }
        reasons = {
            "the experiment's file leaves it out": case.key in excluded_ids,
            "it is a control": row["is_control"],
            case.why_no_score or "it has no score that may be used": case.score is None,
            "it is not fully scored": fingerprints.keys() != INPUT_ASSET_TYPES.keys(),
            "its blind reads have no majority": np.isnan(call),
        }
        exclusion_reason = next((reason for reason, applies in reasons.items() if applies), None)
        positive = None if np.isnan(call) else bool(call)
        slides.append(
            LabelledSlide(
                case.key, case.name, row["patient"], case.site, positive, exclusion_reason, fingerprints, {}
            )
        )
    return slides


def _get_previous_assignments(
    previous_plan: ExperimentPlan | None, experiment: Experiment, design: Design
) -> dict[str, Subset]:
    """Map each patient group to its previous set. The result is empty if the seed or split has changed."""
    if (
        not previous_plan
        or previous_plan.experiment.seed != experiment.seed
        or previous_plan.experiment.split != experiment.split
    ):
        return {}
    slides = [*previous_plan.left_out, *previous_plan.slides]
    return {slide.group: slide.sides[design] for slide in slides if design in slide.sides}


def _reject_leaked_duplicates(plan: ExperimentPlan) -> None:
    slides = [SlideData(plan.experiment.name, slide, "included") for slide in plan.slides]
    for first, second in product(slides, slides):
        trained, tested = first.slide, second.slide
        crosses_split = any(
            side == "training" != tested.sides[design] for design, side in trained.sides.items()
        )
        if crosses_split and is_same_content(first.roi, first.histogram, second.roi, second.histogram):
            raise InputError(
                f"{trained.name} would be trained on and {tested.name} tested, but they show the same "
                "content. Name one of them in `leave_out`, or give both one patient in the manifest."
            )
