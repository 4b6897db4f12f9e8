"""The networks that an assay's [stages] choose, as inputs of a step."""

import hashlib
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from pdl1_assets.db.connection import Connection
from pdl1_assets.db.models import get_released_model
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.cell_classes import CELL_CLASS_STEPS
from pdl1_assets.domain.errors import PrerequisiteMissingError
from pdl1_assets.domain.method_versions import METHOD_VERSIONS
from pdl1_assets.domain.models import Model
from pdl1_assets.domain.slides import Slide
from pdl1_assets.pipeline.model_inputs import resolve_released_model_input
from pdl1_assets.pipeline.step_input import StepInput
from pdl1_assets.store.cell_classifiers import BUNDLED_CELL_CLASSIFIER_PATH, load_cell_classifier
from pdl1_assets.store.networks import BUNDLED_DETECTOR_PATH, load_nucleus_detector
from pdl1_assets.store.published_networks import load_cfcrn, load_nuclick, load_roi_classifier, load_sam

if TYPE_CHECKING:
    from pdl1_assets.analysis.cells.pipeline import CellPipeline

_UNUSED_INPUT = StepInput(None, lambda _: None)
_load_cached_detector, _load_cached_sam = cache(load_nucleus_detector), cache(load_sam)


def resolve_roi_classifier_input(db: Connection, slide: Slide, assay: Assay) -> StepInput:
    """Control slides skip the classifier, which is trained only on patient tissue."""
    if assay.stages.roi != "classifier" or slide.control_role:
        return _UNUSED_INPUT
    return _require_model(
        resolve_released_model_input(db, assay.name, "roi_classifier", load_roi_classifier), "roi"
    )


def resolve_cell_pipeline_input(db: Connection, assay: Assay) -> StepInput:
    detector, segmenter, brown = (
        _resolve_detector_input(db, assay),
        _resolve_segmenter_input(db, assay),
        assay.stages.brown,
    )

    def load_pipeline(resources: ExitStack) -> "CellPipeline":
        from pdl1_assets.analysis.cells.pipeline import CellPipeline

        return CellPipeline(detector.load(resources), segmenter.load(resources), brown == "published")

    identity = {assay.stages.detector: detector.identity, "brown": brown}
    return StepInput(
        identity if segmenter is _UNUSED_INPUT else identity | {assay.stages.segmenter: segmenter.identity},
        load_pipeline,
    )


def resolve_cell_classifier_input(db: Connection, assay: Assay) -> StepInput:
    if not (model := get_released_model(db, assay.name, "cell_classifier")):
        return StepInput(
            _hash_bundled_weights(BUNDLED_CELL_CLASSIFIER_PATH), lambda _: load_cell_classifier()
        )
    released = _require_model(
        resolve_released_model_input(db, assay.name, "cell_classifier", load_cell_classifier), "cells"
    )
    is_validated = is_cell_classifier_validated(db, model, assay)
    return StepInput(
        released.identity | {"validated": is_validated},
        lambda resources: replace(released.load(resources), name=model.model_id, is_validated=is_validated),
    )


def resolve_bundled_cell_models_input() -> StepInput:
    """The value is a function that loads the detector and the classifier, which the step may not need."""
    return StepInput(
        [_hash_bundled_weights(path) for path in (BUNDLED_DETECTOR_PATH, BUNDLED_CELL_CLASSIFIER_PATH)],
        lambda _: lambda: (_load_cached_detector(), load_cell_classifier()),
    )


def is_cell_classifier_validated(db: Connection, model: Model, assay: Assay) -> bool:
    """`model` passed its cross-validation, under the conditions that still apply."""
    return bool(model.details["validated_for"] == describe_validation_conditions(db, assay))


def describe_validation_conditions(db: Connection, assay: Assay) -> dict[str, Any]:
    """Return, as JSON data, what a cell classifier's agreement with reviews depends on."""
    return {
        "cell_pipeline": resolve_cell_pipeline_input(db, assay).identity,
        "cutoffs": {name: list(scale.cutoffs) for name, scale in assay.add_review_measures().scales.items()},
        "versions": [METHOD_VERSIONS.get(step, 1) for step in CELL_CLASS_STEPS],
    }


def _resolve_detector_input(db: Connection, assay: Assay) -> StepInput:
    if assay.stages.detector == "cfcrn":
        return _require_model(
            resolve_released_model_input(db, assay.name, "cell_detector", load_cfcrn), "cfcrn"
        )
    fine_tuned = resolve_released_model_input(db, assay.name, "cell_finder", load_nucleus_detector)
    if fine_tuned.identity is None:
        return StepInput(_hash_bundled_weights(BUNDLED_DETECTOR_PATH), lambda _: _load_cached_detector())
    return _require_model(fine_tuned, "fine-tune")


def _resolve_segmenter_input(db: Connection, assay: Assay) -> StepInput:
    match assay.stages.segmenter:
        case "nuclick":
            return _require_model(
                resolve_released_model_input(db, assay.name, "cell_segmenter", load_nuclick), "nuclick"
            )
        case "sam":
            return StepInput(assay.stages.sam_model, lambda _: _load_cached_sam(assay.stages.sam_model))
        case "finder":
            return _UNUSED_INPUT


def _require_model(model: StepInput, command: str) -> StepInput:
    """Make the slide wait if the model is missing or damaged. There is no fallback model."""

    def raise_missing_model(_: ExitStack) -> NoReturn:
        remedy = f" Run `pdl1 train {command}`, then `pdl1 release promote`." * (model.identity is None)
        raise PrerequisiteMissingError(f"{model.absence_reason}{remedy}")

    return (
        StepInput(model.identity or "none released", raise_missing_model) if model.absence_reason else model
    )


@cache
def _hash_bundled_weights(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
