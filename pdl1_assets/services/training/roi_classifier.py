"""Train the patch ROI classifier on the slides whose non-ROI a lab has drawn."""

import tempfile
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from sklearn.metrics import roc_auc_score

from pdl1_assets.analysis.cells.published.roi_classifier import (
    RoiClassifier,
    create_roi_task,
    read_tile,
    split_into_batches,
)
from pdl1_assets.analysis.learning.devices import prepare_for_inference
from pdl1_assets.analysis.learning.folds import FOLDS, assign_patient_folds
from pdl1_assets.analysis.learning.loop import create_seeded_network, run_training
from pdl1_assets.analysis.tissue.roi import rasterize_annotations, select_roi
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.annotation_sets import get_annotation_set
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.slides import get_slide
from pdl1_assets.db.training import list_slides_with_exclusions
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray, LazyImage, RgbArray
from pdl1_assets.domain.errors import InputError, Pdl1Error, PrerequisiteMissingError
from pdl1_assets.domain.models import Model
from pdl1_assets.domain.slides import Slide, SlideMetadata
from pdl1_assets.domain.stages import MIN_ROI_PROBABILITY
from pdl1_assets.domain.tissue import TILE_UM, Tissue
from pdl1_assets.domain.training import PatientSlide, RoiTraining
from pdl1_assets.pipeline.inputs import open_source_image, resolve_step_input
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.services.training.runs import (
    Metrics,
    TrainingRequest,
    TrainingRun,
    open_resumable_run,
    register_trained_model,
)
from pdl1_assets.store.weights_file import write_weights


@dataclass(frozen=True)
class _TileSample:
    """Some tiles of one slide, each as its row and column."""

    slide: Slide
    patient: str
    mpp: float
    positions: IntArray
    is_roi: BoolArray


def train_roi_classifier(
    request: TrainingRequest, training: RoiTraining, pretrained: bool | Path = True
) -> Model:
    """Compute metrics by patient-level cross-validation, then train the model on every patient."""
    samples = _sample_slides(
        request.validate_and_get_assay(), training.tiles_per_class, request.schedule.seed
    )
    is_roi = np.concatenate([sample.is_roi for sample in samples])
    folds = assign_patient_folds([s.patient for s in samples for _ in s.is_roi], request.schedule.seed)
    if any(len(set(is_roi[folds != fold])) < 2 for fold in range(FOLDS)):
        raise InputError("Too few patients have tissue outside their drawn exclusions. Annotate more slides.")
    parameters = {"network": "roi", "pretrained": str(pretrained), **dict(training), **dict(request.schedule)}
    data = (
        a for s in samples for a in (np.array(s.slide.content_hash), np.array(s.mpp), s.positions, s.is_roi)
    )
    with open_resumable_run(parameters, [*data, folds], request.on_progress) as run:
        initial_state = _create_classifier(training, request.schedule.seed, pretrained).state_dict()
        tiles, probability = _read_tiles(samples, training.input_px, run), np.zeros(len(is_roi))
        for fold in range(FOLDS + 1):
            classifier = _create_classifier(training, request.schedule.seed, False)
            classifier.load_state_dict(initial_state)
            task = create_roi_task(classifier, tiles, is_roi, np.flatnonzero(folds != fold), request.schedule)
            run_training(task, run.create_callbacks(fold, FOLDS + 1))
            for batch in split_into_batches(np.flatnonzero(folds == fold)):
                probability[batch] = prepare_for_inference(classifier).predict_probabilities(
                    list(tiles[batch])
                )
        write_weights(
            run.weights, classifier, classifier.mpp, backbone=training.backbone, input_px=training.input_px
        )
        metrics = {
            "patients": len({sample.patient for sample in samples}),
            **_compute_metrics(is_roi, probability),
        }
        return register_trained_model(
            run, request, "roi_classifier", [s.slide.slide_id for s in samples], parameters, metrics
        )


def _sample_slides(assay: str, tiles_per_class: int, seed: int) -> list[_TileSample]:
    with begin_transaction() as db:
        slides = list_slides_with_exclusions(db, assay)
    samples = [
        sample for slide in slides if not (sample := _sample_tiles(slide, tiles_per_class, seed)).is_roi.all()
    ]
    if (patients := len({sample.patient for sample in samples})) < FOLDS:
        raise InputError(
            f"{FOLDS}-fold cross-validation needs {FOLDS} patients whose non-ROI tissue is drawn, and "
            f"{assay} has {patients}. Submit slides with `pdl1 score`, then use `pdl1 annotations import`."
        )
    return samples


def _sample_tiles(patient_slide: PatientSlide, tiles_per_class: int, seed: int) -> _TileSample:
    """Non-ROI has its centre in an exclusion, and ROI is clear of them all. Control tissue is neither."""
    with open_stored_slide(patient_slide.slide_id) as stored, begin_transaction() as db:
        metadata: SlideMetadata = stored.load("slide_metadata", SlideMetadata)
        image_shape = stored.load("tile_store", LazyImage).tiles.shape
        tissue = stored.load("tissue_mask", Tissue).mask
        slide = get_slide(db, patient_slide.slide_id)
        annotation_set = get_annotation_set(db, patient_slide.slide_id)
        config = resolve_step_input("control_tissue", db, slide, load_assay(slide.assay)).load(ExitStack())
    try:
        regions = annotation_set.get_aligned_regions(metadata.geometry)
        annotated = rasterize_annotations(regions, metadata)
        patient_tissue = select_roi(tissue, annotated, config, image_shape).with_artefacts
    except PrerequisiteMissingError as error:
        raise InputError(f"{patient_slide.name}: {error}") from error
    centred = rasterize_annotations(
        [replace(r, role="tissue") for r in regions if r.role == "exclude"], metadata
    ).tissue
    assert annotated.exclude is not None
    assert centred is not None
    rng = np.random.default_rng([seed, int(slide.content_hash[:8], 16)])
    inside, outside = (
        rng.permutation(np.argwhere(patient_tissue & tiles))[:tiles_per_class]
        for tiles in (~annotated.exclude, centred)
    )
    is_roi = np.arange(len(inside) + len(outside)) < len(inside)
    return _TileSample(slide, patient_slide.patient, metadata.mpp, np.vstack([inside, outside]), is_roi)


def _create_classifier(training: RoiTraining, seed: int, pretrained: bool | Path) -> RoiClassifier:
    try:
        return create_seeded_network(
            lambda: RoiClassifier(training.backbone, training.input_px, pretrained), seed
        )
    except Exception as error:  # the hub's client, timm and safetensors each have error types of their own
        raise Pdl1Error(
            f"The first weights of {training.backbone} cannot be loaded: {error}\n"
            "Without a way to the Hugging Face hub, give timm's file with --weights, or use --from-scratch."
        ) from error


def _read_tiles(samples: list[_TileSample], side_px: int, run: TrainingRun) -> RgbArray:
    """Read the tiles into a memory-mapped anonymous file, since they may not fit in memory."""
    tile_count = sum(len(sample.positions) for sample in samples)
    with tempfile.TemporaryFile(dir=run.directory) as file:
        tiles = np.memmap(file, np.uint8, "w+", shape=(tile_count, side_px, side_px, 3))
    slots = iter(tiles)
    for sample in samples:
        try:
            with open_source_image(sample.slide) as source_image:
                image = source_image.resample_to_mpp(sample.mpp, TILE_UM / side_px)
                for row, column in sample.positions.tolist():
                    next(slots)[:] = read_tile(image, row, column, side_px)
        except InputError as error:
            raise InputError(f"{sample.slide.path}: {error}") from error
    return tiles


def _compute_metrics(is_roi: BoolArray, probability: FloatArray) -> Metrics:
    is_correct = (probability >= MIN_ROI_PROBABILITY) == is_roi
    return {
        "roi_tiles": int(is_roi.sum()),
        "non_roi_tiles": int((~is_roi).sum()),
        "roi_kept": float(is_correct[is_roi].mean()),
        "non_roi_left_out": float(is_correct[~is_roi].mean()),
        "auc": float(roc_auc_score(is_roi, probability)),
    }
