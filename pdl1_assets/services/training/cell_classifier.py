"""Fit a lab's own cell classifier to the cells that its readers have classed."""

import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from pdl1_assets.analysis.cell_classes.adaptation import SlideExamples, adapt_classifier, extract_head_inputs
from pdl1_assets.analysis.cell_classes.features import compute_cell_features
from pdl1_assets.analysis.cell_classes.network import apply_linear
from pdl1_assets.analysis.cell_classes.teaching import match_taught_cells, predict_cell_classes
from pdl1_assets.analysis.cell_classes.validation import Requirement, ScorePair, list_requirements
from pdl1_assets.analysis.learning.folds import FOLDS, assign_patient_folds
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.cohort import record_fitted_slides
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.slides import lock_slide
from pdl1_assets.db.training import list_slides_with_cell_labels
from pdl1_assets.domain.arrays import BoolArray
from pdl1_assets.domain.cell_classes import NOT_A_CELL, TUMOR, UNTAUGHT, CellClassifier, TaughtCells
from pdl1_assets.domain.cell_review import ReviewAnswers
from pdl1_assets.domain.cells import Cells
from pdl1_assets.domain.errors import InputError, Pdl1Error, UsageError
from pdl1_assets.domain.measures import Measure, get_measure
from pdl1_assets.domain.models import Model
from pdl1_assets.domain.scores import Score
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.domain.training import PatientSlide
from pdl1_assets.pipeline.cell_inputs import CellRecords
from pdl1_assets.pipeline.network_inputs import describe_validation_conditions
from pdl1_assets.pipeline.runner import SlidePlanner
from pdl1_assets.pipeline.stored_slide import StoredSlide, open_stored_slide
from pdl1_assets.services.training.models import register_model, validate_model_name
from pdl1_assets.store.cell_classifiers import load_cell_classifier, save_cell_classifier

MAX_EXAMPLES_PER_SLIDE = 2000


@dataclass(frozen=True)
class _LabelledSlide:
    slide: PatientSlide
    examples: SlideExamples
    is_drawn: BoolArray


def train_cell_classifier(
    assay_name: str,
    name: str,
    seed: int = 0,
    on_progress: Callable[[float], None] = lambda fraction_done: None,
) -> tuple[Model, list[Requirement]]:
    """Cross-validate by patient, then fit to every patient. It is validated if all requirements are met."""
    validate_model_name(name)
    assay = load_assay(assay_name).add_review_measures()
    if not (measures := [measure for measure in map(get_measure, assay.scales) if measure.cell_ratio]):
        raise UsageError(f"{assay.name} has no measure that uses cell classes.")
    with begin_transaction() as db:
        candidates = list_slides_with_cell_labels(db, assay.name)
        conditions = describe_validation_conditions(db, assay)
    base, slides = load_cell_classifier(), []
    for index, slide in enumerate(candidates):
        if labelled := _read_labelled_slide(slide, base, np.random.default_rng(seed)):
            slides.append(labelled)
        on_progress((index + 1) / len(candidates) / 2)
    _require_enough_labels(assay.name, slides)

    folds = assign_patient_folds([labelled.slide.patient for labelled in slides], seed)
    fold_classifiers = [
        adapt_classifier(base, [slides[index].examples for index in np.flatnonzero(folds != fold)])
        for fold in range(FOLDS)
    ]
    held_out = [fold_classifiers[fold] for fold in folds]
    pairs = defaultdict(list)
    for index, (labelled, classifier) in enumerate(zip(slides, held_out, strict=True)):
        for measure_name, pair in _compare_scores(labelled.slide, classifier, measures):
            pairs[measure_name].append(pair)
        on_progress((1 + (index + 1) / len(slides)) / 2)
    requirements = [
        requirement
        for measure in measures
        for requirement in list_requirements(measure.label, assay.scales[measure.name], pairs[measure.name])
    ]
    metrics = {
        "patients": len({labelled.slide.patient for labelled in slides}),
        "labelled_cells": sum(len(labelled.is_drawn) for labelled in slides),
        "drawn_cells": sum(int(labelled.is_drawn.sum()) for labelled in slides),
        "balanced_accuracy": _compute_balanced_accuracy(slides, held_out),
        "shipped_balanced_accuracy": _compute_balanced_accuracy(slides, [base] * len(slides)),
    } | {
        f"{measure_name}_mean_absolute_error": float(np.mean([abs(p.automatic - p.reviewed) for p in scores]))
        for measure_name, scores in pairs.items()
        if scores
    }
    details = {
        "held_out": metrics,
        "requirements": [asdict(requirement) for requirement in requirements],
        "validated_for": conditions if all(requirement.is_met for requirement in requirements) else None,
    }
    slide_ids = [labelled.slide.slide_id for labelled in slides]
    with tempfile.TemporaryDirectory() as directory, begin_transaction() as db:
        # `details` is part of the file, so that other evidence for the same weights gives another model id.
        path = Path(directory) / "weights.safetensors"
        save_cell_classifier(
            adapt_classifier(base, [labelled.examples for labelled in slides]), path, details
        )
        model = register_model(
            db,
            path,
            name=name,
            assay=assay.name,
            role="cell_classifier",
            trained_on=slide_ids,
            details=details,
        )
        record_fitted_slides(db, slide_ids, "training", model.model_id)
    return model, requirements


def _read_labelled_slide(
    slide: PatientSlide, base: CellClassifier, rng: np.random.Generator
) -> _LabelledSlide | None:
    with open_stored_slide(slide.slide_id) as stored, begin_transaction() as db:
        if "cell_classes" not in stored.results:
            raise Pdl1Error(
                f"{slide.name} has not been scored since its labels or the released models changed, so its "
                "review cannot be compared. Run `pdl1 release apply` for the assay first."
            )
        cells: Cells = stored.load("cell_table", Cells)
        size_um = stored.load("slide_metadata", SlideMetadata).size_um
        records = CellRecords.from_slide(db, slide.slide_id)
        taught, sample = records.load_taught_cells(), records.load_sample()
    answers = match_taught_cells(
        cells, TaughtCells(sample.x_px * records.mpp, sample.y_px * records.mpp, sample.classes)
    )
    is_drawn = answers != UNTAUGHT
    classes = np.where(is_drawn, answers, match_taught_cells(cells, taught))
    indices = rng.permutation(np.flatnonzero((classes != UNTAUGHT) & (classes != NOT_A_CELL)))
    indices = indices[np.argsort(~is_drawn[indices], kind="stable")][:MAX_EXAMPLES_PER_SLIDE]
    if not len(indices):
        return None
    examples = SlideExamples(extract_head_inputs(cells, size_um, base, indices), classes[indices])
    return _LabelledSlide(slide, examples, is_drawn[indices])


def _require_enough_labels(assay_name: str, slides: Sequence[_LabelledSlide]) -> None:
    for description, is_tumor in (("tumour cells", True), ("immune or stromal cells", False)):
        patients = {s.slide.patient for s in slides if np.any((s.examples.classes == TUMOR) == is_tumor)}
        if len(patients) < FOLDS:
            raise InputError(
                f"Cross-validation needs classed {description} from {FOLDS} patients, and {assay_name} has "
                f"them from {len(patients)}. Review more slides, in the viewer or with `pdl1 cells sample`."
            )


def _compare_scores(
    slide: PatientSlide, classifier: CellClassifier, measures: Sequence[Measure]
) -> Iterator[tuple[str, ScorePair]]:
    """Score `slide` as it would be scored under `classifier` once validated, without any of its labels."""
    with begin_transaction() as db, ExitStack() as resources:
        lock_slide(db, slide.slide_id)
        planner = SlidePlanner(db, slide.slide_id)
        stored, classes = StoredSlide(slide.slide_id, planner.results), None
        for measure in (measure for measure in measures if stored.has_result(measure.step.name)):
            reviewed: Score = stored.load(measure.step.name, Score)
            if (
                not reviewed.reviewed
                or reviewed.value is None
                or reviewed.ci_low is None
                or reviewed.ci_high is None
            ):
                continue
            inputs = planner.load_inputs(measure.step, resources)
            if classes is None:
                cells, size_um = inputs["cell_table"], stored.load("slide_metadata", SlideMetadata).size_um
                features = compute_cell_features(cells, size_um, replace(classifier, is_validated=True))
                classes = predict_cell_classes(cells, features, TaughtCells())
            inputs |= {"cell_classes": classes, "review_answers": ReviewAnswers()}
            automatic: Score = measure.step.compute(**inputs).value
            # A score that would still wait for a review can do no harm, and is no evidence either.
            if automatic.value is not None and not automatic.provisional:
                interval = reviewed.ci_low, reviewed.ci_high
                yield measure.name, ScorePair(slide.patient, automatic.value, reviewed.value, interval)


def _compute_balanced_accuracy(
    slides: Sequence[_LabelledSlide], classifiers: Sequence[CellClassifier]
) -> float | None:
    """Tumour against other cells, on the drawn cells alone: readers choose the others for being hard."""
    is_tumor = np.concatenate([s.examples.classes[s.is_drawn] == TUMOR for s in slides])
    is_called = np.concatenate(
        [
            apply_linear(classifier.weights, "log_odds", s.examples.head_inputs[s.is_drawn])[:, 0] >= 0
            for s, classifier in zip(slides, classifiers, strict=True)
        ]
    )
    if is_tumor.all() or not is_tumor.any():
        return None
    return float(is_called[is_tumor].mean() + 1 - is_called[~is_tumor].mean()) / 2
