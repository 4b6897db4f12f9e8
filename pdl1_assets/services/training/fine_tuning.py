"""Fine-tune the bundled nucleus detector on a lab's point annotations."""

import hashlib
from pathlib import Path

import numpy as np

from pdl1_assets.analysis.cells.fine_tuning import create_fine_tuning_task, estimate_glass
from pdl1_assets.analysis.cells.nuclei import find_nuclei
from pdl1_assets.analysis.learning.devices import get_device
from pdl1_assets.analysis.learning.loop import run_training
from pdl1_assets.domain.cells import CELL_MPP
from pdl1_assets.domain.models import Model
from pdl1_assets.services.training import runs
from pdl1_assets.services.training.published_networks import compute_detection_metrics, read_point_split
from pdl1_assets.store.networks import (
    BUNDLED_DETECTOR_PATH,
    load_detector_network,
    load_nucleus_detector,
    save_nucleus_detector,
)


def fine_tune_nucleus_detector(directory: Path, mpp: float, request: runs.TrainingRequest) -> Model:
    split = read_point_split(directory, mpp, CELL_MPP, request)
    bundled_hash = hashlib.sha256(BUNDLED_DETECTOR_PATH.read_bytes()).hexdigest()
    parameters = {
        "network": "finder",
        "from": bundled_hash,
        "images": len(split.training),
        **dict(request.schedule),
    }
    data = (array for field in split.training for array in (field.rgb, field.points_px))

    def evaluate_held_out(weights: Path) -> runs.Metrics:
        detector = load_nucleus_detector(weights)
        detections = [find_nuclei(field.rgb, estimate_glass(field.rgb), detector) for field in split.held_out]
        areas = np.concatenate([nuclei.area_um2 for nuclei in detections])
        metrics = compute_detection_metrics(
            split.held_out, CELL_MPP, [nuclei.centres_um for nuclei in detections]
        )
        return metrics | {"median_area_um2": float(np.median(areas)) if len(areas) else None}

    with runs.open_resumable_run(parameters, data, request.on_progress) as run:
        detector = load_detector_network().to(get_device())
        run_training(
            create_fine_tuning_task(detector, split.training, request.schedule), run.create_callbacks()
        )
        save_nucleus_detector(detector, run.weights, {})
        baseline_metrics = evaluate_held_out(BUNDLED_DETECTOR_PATH)
        metrics = evaluate_held_out(run.weights)
        metrics |= {f"shipped_{name}": baseline_metrics[name] for name in ("f1", "median_area_um2")}
        return runs.register_trained_model(run, request, "cell_finder", split.slide_ids, parameters, metrics)
