"""Train the published cell pipeline on public data, and compare cell methods for docs/methods-cells.md."""

import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
import torch
from PIL import Image
from scipy import ndimage
from skimage.feature import peak_local_max
from skimage.filters import threshold_otsu
from skimage.segmentation import expand_labels, watershed

from benchmarks.cell_accuracy import find_field_nuclei, resample_image
from benchmarks.harness import time_pdl1, use_temporary_home
from pdl1_assets.analysis.cells.matching import DetectionCounts, count_matches
from pdl1_assets.analysis.cells.outlines import Nuclei, draw_labels, trace_labels
from pdl1_assets.analysis.cells.published.cfcrn import Cfcrn, detect_centres
from pdl1_assets.analysis.cells.published.masks import Segmenter, outline_points
from pdl1_assets.analysis.cells.published.nuclick import NuClick, compute_label_centres
from pdl1_assets.analysis.cells.training.scanning import render_scan
from pdl1_assets.analysis.cells.training.specimens import DAB, HAEMATOXYLIN, separate_h_and_e
from pdl1_assets.analysis.learning.devices import prepare_for_inference
from pdl1_assets.domain.arrays import FloatArray, IntArray, RgbArray
from pdl1_assets.domain.cells import CELL_MPP, PUBLISHED_PIPELINE_MPP, LabelledField
from pdl1_assets.domain.models import Model
from pdl1_assets.domain.stages import StageConfig
from pdl1_assets.domain.training import Schedule
from pdl1_assets.formats.nucleus_sets import read_labelled_fields, read_rgb
from pdl1_assets.services.training import releases
from pdl1_assets.services.training.field_sets import resample_field
from pdl1_assets.services.training.published_networks import train_cfcrn, train_nuclick
from pdl1_assets.services.training.runs import TrainingRequest
from pdl1_assets.settings import get_settings
from pdl1_assets.store.models import get_verified_model_path
from pdl1_assets.store.networks import load_nucleus_detector
from pdl1_assets.store.published_networks import load_cfcrn, load_nuclick, load_sam

ASSAY = "chain"
# The public sets have no drawn regions to train an ROI classifier on, and a crop holds few cells.
ASSAY_CONFIG = 'extends = "22c3-dlbcl-published"\nstages.roi = "tissue"\ntps.k = 500'
SETS = ("nuclei-monuseg", "cells-deepliif", "cells-bcdata")
FIELDS_PER_SET, SIDE_PX = 6, 384
Method = Callable[[RgbArray], Nuclei]


def restain_as_h_dab(rng: np.random.Generator, field: LabelledField) -> RgbArray:
    """Restain an H&E field with haematoxylin, and DAB in or around a random fraction of the nuclei."""
    stains = separate_h_and_e(field.rgb, field.labels, PUBLISHED_PIPELINE_MPP).stains
    labels = field.labels
    if rng.random() < 0.4:
        labels = expand_labels(labels, rng.uniform(6, 14)) * (expand_labels(labels, rng.uniform(0, 4)) == 0)
    is_brown = np.append(False, rng.random(field.labels.max()) < rng.uniform(0, 0.8))
    brown = cv2.GaussianBlur(is_brown[labels].astype(np.float32), (0, 0), 1.5)
    stains[..., DAB] = rng.uniform(0.3, 1.2) * brown * (0.3 + 0.7 * stains[..., HAEMATOXYLIN])
    return render_scan(rng, stains)[0]


def write_training_set(data_directory: Path, directory: Path) -> None:
    """Write each TNBC field, original and restained, at a random scale, in one directory per patient."""
    rng = np.random.default_rng(0)
    for original in read_labelled_fields(data_directory / "nuclei-tnbc"):
        patient = directory / original.name.partition("_")[0]
        patient.mkdir(exist_ok=True)
        for stain in ("he", "dab"):
            field = resample_field(
                original, rng.uniform(0.7, 1.2) * PUBLISHED_PIPELINE_MPP, PUBLISHED_PIPELINE_MPP
            )
            image = patient / f"{field.name}-{stain}.png"
            Image.fromarray(field.rgb if stain == "he" else restain_as_h_dab(rng, field)).save(
                image, compress_level=1
            )
            Image.fromarray(field.labels.astype(np.uint16)).save(image.with_suffix(".labels.png"))
            points = compute_label_centres(field.labels)[1]
            np.savetxt(image.with_suffix(".csv"), points, "%.1f", ",", header="x,y", comments="")


def train_networks(data_directory: Path, directory: Path) -> list[Model]:
    """Train for a few minutes on nuclei-tnbc only, far less than the paper does."""
    directory.mkdir()
    write_training_set(data_directory, directory)
    detector = TrainingRequest(ASSAY, "cfcrn", Schedule(epochs=2, batch_size=4, learning_rate=5e-4))
    segmenter = TrainingRequest(ASSAY, "nuclick", Schedule(epochs=1, batch_size=8, learning_rate=3e-3))
    models = [
        train_cfcrn(directory, PUBLISHED_PIPELINE_MPP, detector, patch_px=64),
        train_nuclick(directory, PUBLISHED_PIPELINE_MPP, segmenter, width=8),
    ]
    for model in models:
        releases.promote_model(model.model_id)
        print(model.name, "on held-out patients:", model.details["held_out"], flush=True)
    return models


def segment_with_watershed(field_rgb: RgbArray) -> Nuclei:
    """Threshold the red channel (both stains absorb it) with Otsu's method, and split at distance peaks."""
    red = ndimage.gaussian_filter(resample_image(field_rgb, PUBLISHED_PIPELINE_MPP)[..., 0], 1)
    inside = ndimage.binary_opening(ndimage.binary_fill_holes(red < threshold_otsu(red)), iterations=2)
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(inside), 1)
    seeds = np.zeros(red.shape, np.int32)
    peaks = peak_local_max(depth, min_distance=5, threshold_abs=2, exclude_border=False)
    seeds[*peaks.T] = np.arange(len(peaks)) + 1
    return trace_labels(watershed(-depth, seeds, mask=inside), CELL_MPP)


def segment_with_pipeline(rgb: RgbArray, detector: Cfcrn, segmenter: Segmenter) -> Nuclei:
    return outline_points(rgb, detect_centres(rgb, detector), segmenter)


def iter_crops(data_directory: Path, name: str) -> Iterator[tuple[RgbArray, FloatArray, IntArray | None]]:
    """Yield the top left crop of a set's first fields, its centres in um, and its labels or None."""
    corner = np.s_[:SIDE_PX, :SIDE_PX]
    if name.startswith("nuclei"):
        for field in read_labelled_fields(data_directory / name)[:FIELDS_PER_SET]:
            labels = field.labels[corner]
            yield field.rgb[corner].copy(), trace_labels(labels, PUBLISHED_PIPELINE_MPP).centres_um, labels
        return
    for image, annotations in list(pd.read_csv(data_directory / name / "points.csv").groupby("image"))[
        :FIELDS_PER_SET
    ]:
        points = annotations[["x_px", "y_px"]].to_numpy()
        yield (
            read_rgb(data_directory / name / image)[corner].copy(),
            points[points.max(axis=1) < SIDE_PX] * PUBLISHED_PIPELINE_MPP,
            None,
        )


def evaluate_method(method: Method, data_directory: Path) -> dict[str, float]:
    metrics, dice, seconds = {}, [], []
    method(next(iter_crops(data_directory, SETS[1]))[0][:128, :128].copy())
    for name in SETS:
        counts = DetectionCounts()
        for rgb, centres_um, labels in iter_crops(data_directory, name):
            start = time.process_time()
            detected = method(rgb)
            seconds.append(time.process_time() - start)
            counts += count_matches(detected.centres_um, centres_um)
            if labels is not None:
                predicted, labelled = (
                    draw_labels(detected, labels.shape, PUBLISHED_PIPELINE_MPP) > 0,
                    labels > 0,
                )
                dice.append(2 * (predicted & labelled).sum() / (predicted.sum() + labelled.sum()))
        metrics[f"F1 {name}"] = counts.f1
    return metrics | {
        "Dice": np.mean(dice),
        "CPU s/mm2": np.mean(seconds) / (SIDE_PX * PUBLISHED_PIPELINE_MPP / 1000) ** 2,
    }


def score_real_tissue(data_directory: Path, directory: Path) -> None:
    """Print TPS* from the released networks for the centres of two HER2 cores."""
    (fields := directory / "cores").mkdir()
    for path in (
        path for name in ("score0", "score3") for path in data_directory.glob(f"membrane-her2/{name}.*")
    ):
        rgb = read_rgb(path)
        y, x = (side // 2 - 1024 for side in rgb.shape[:2])
        Image.fromarray(rgb[y:, x:][:2048, :2048]).save(fields / f"{path.stem}.png", compress_level=1)
    print(time_pdl1("score", fields, "--assay", ASSAY, "--mpp", PUBLISHED_PIPELINE_MPP).output, flush=True)


def main() -> None:
    if not (directory_name := os.environ.get("PDL1_REFERENCE_DATA")):
        print("Skipped: PDL1_REFERENCE_DATA does not name the public reference data.")
        return
    data_directory = Path(directory_name)
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with use_temporary_home() as directory:
        (get_settings().get_data_directory("assays") / f"{ASSAY}.toml").write_text(ASSAY_CONFIG)
        cfcrn, nuclick = (
            get_verified_model_path(ASSAY, model.file)
            for model in train_networks(data_directory, directory / "training")
        )
        score_real_tissue(data_directory, directory)
        segment = partial(segment_with_pipeline, detector=load_cfcrn(cfcrn))
        methods = {
            "default": lambda: partial(find_field_nuclei, detector=load_nucleus_detector()),
            "watershed": lambda: segment_with_watershed,
            "C-FCRN, NuClick of width 8": lambda: partial(segment, segmenter=load_nuclick(nuclick)),
            "C-FCRN, SAM": lambda: partial(segment, segmenter=load_sam(StageConfig().sam_model)),
        }
        for name, load in methods.items():
            print(
                name,
                {
                    key: round(float(value), 3)
                    for key, value in evaluate_method(load(), data_directory).items()
                },
                flush=True,
            )
        full_size, points = prepare_for_inference(NuClick()), np.full((32, 2), 64.0)
        start = time.process_time()
        list(full_size.predict_masks(np.zeros((128, 128, 3), np.uint8), points))
        seconds_per_cell = (time.process_time() - start) / len(points)
        print(f"NuClick at the paper's width: {1000 * seconds_per_cell:.0f} ms a cell")
