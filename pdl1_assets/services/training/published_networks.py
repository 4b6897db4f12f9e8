"""Train the published pipeline's detector from points, and its segmenter from outlines."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from pdl1_assets.analysis.cells.matching import DetectionCounts, count_matches
from pdl1_assets.analysis.cells.published.cfcrn import STRIDE, Cfcrn, create_cfcrn_task, detect_centres
from pdl1_assets.analysis.cells.published.masks import compute_mask_dice
from pdl1_assets.analysis.cells.published.nuclick import NuClick, compute_label_centres, create_nuclick_task
from pdl1_assets.analysis.learning.devices import prepare_for_inference
from pdl1_assets.analysis.learning.loop import create_seeded_network, run_training
from pdl1_assets.domain.arrays import FloatArray
from pdl1_assets.domain.cells import NUCLICK_WIDTH, PUBLISHED_PIPELINE_MPP
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.domain.models import Model
from pdl1_assets.domain.training import PATCH_PX, PointField
from pdl1_assets.formats.nucleus_sets import read_labelled_fields
from pdl1_assets.formats.point_sets import read_point_fields
from pdl1_assets.services.training.field_sets import Split, resample_field, split_fields
from pdl1_assets.services.training.runs import (
    Metrics,
    TrainingRequest,
    open_resumable_run,
    register_trained_model,
)
from pdl1_assets.store.weights_file import write_weights


def train_cfcrn(directory: Path, mpp: float, request: TrainingRequest, patch_px: int = PATCH_PX) -> Model:
    if patch_px < 4 * STRIDE or patch_px % STRIDE:
        raise UsageError(f"A patch's side must be a multiple of {STRIDE} pixels, and at least {4 * STRIDE}.")
    split = read_point_split(directory, mpp, PUBLISHED_PIPELINE_MPP, request)
    parameters = {
        "network": "cfcrn",
        "patch_px": patch_px,
        "images": len(split.training),
        **dict(request.schedule),
    }
    data = (array for field in split.training for array in (field.rgb, field.points_px))
    with open_resumable_run(parameters, data, request.on_progress) as run:
        network = create_seeded_network(Cfcrn, request.schedule.seed)
        run_training(
            create_cfcrn_task(network, split.training, patch_px, request.schedule), run.create_callbacks()
        )
        write_weights(run.weights, network, PUBLISHED_PIPELINE_MPP)
        prepare_for_inference(network)
        detected_um = [
            detect_centres(field.rgb, network) * PUBLISHED_PIPELINE_MPP for field in split.held_out
        ]
        metrics = compute_detection_metrics(split.held_out, PUBLISHED_PIPELINE_MPP, detected_um)
        return register_trained_model(run, request, "cell_detector", split.slide_ids, parameters, metrics)


def train_nuclick(directory: Path, mpp: float, request: TrainingRequest, width: int = NUCLICK_WIDTH) -> Model:
    request.validate_and_get_assay()
    fields = [resample_field(field, mpp, PUBLISHED_PIPELINE_MPP) for field in read_labelled_fields(directory)]
    split = split_fields(fields, request.schedule.seed)
    _require_nuclei(*([field.labels.any() for field in part] for part in (split.training, split.held_out)))
    parameters = {
        "network": "nuclick",
        "width": width,
        "images": len(split.training),
        **dict(request.schedule),
    }
    data = (array for field in split.training for array in (field.rgb, field.labels))
    with open_resumable_run(parameters, data, request.on_progress) as run:
        network = create_seeded_network(lambda: NuClick(width), request.schedule.seed)
        run_training(create_nuclick_task(network, split.training, request.schedule), run.create_callbacks())
        write_weights(run.weights, network, PUBLISHED_PIPELINE_MPP, width=width)
        prepare_for_inference(network)
        dice = [
            d
            for field in split.held_out
            for d in compute_mask_dice(field, *compute_label_centres(field.labels), network)
        ]
        metrics: Metrics = {"images": len(split.held_out), "nuclei": len(dice), "dice": float(np.mean(dice))}
        return register_trained_model(run, request, "cell_segmenter", split.slide_ids, parameters, metrics)


def read_point_split(
    directory: Path, mpp: float, target_mpp: float, request: TrainingRequest
) -> Split[PointField]:
    request.validate_and_get_assay()
    fields = [resample_field(field, mpp, target_mpp) for field in read_point_fields(directory)]
    split = split_fields(fields, request.schedule.seed)
    _require_nuclei(*([len(field.points_px) for field in part] for part in (split.training, split.held_out)))
    return split


def compute_detection_metrics(
    fields: Sequence[PointField], mpp: float, detected_um: Sequence[FloatArray]
) -> Metrics:
    total = sum(
        map(count_matches, detected_um, (field.points_px * mpp for field in fields)), DetectionCounts()
    )
    counts = {"images": len(fields), "nuclei": total.labelled}
    return {**counts, "precision": total.precision, "recall": total.recall, "f1": total.f1}


def _require_nuclei(training: Sequence[object], held_out: Sequence[object]) -> None:
    if not any(training) or not any(held_out):
        subset = "held-out" if any(training) else "training"
        raise InputError(f"No nucleus is marked in the {subset} images. Mark more images, or change --seed.")
