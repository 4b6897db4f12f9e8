"""Synthetic artefacts on images at 1 um a pixel, for the artefact tests and benchmark."""

from functools import partial

import cv2
import numpy as np

from pdl1_assets.analysis.artefacts.detection import detect_artefacts
from pdl1_assets.analysis.artefacts.scoring import (
    apply_artefact_mask,
    measure_ic_uncertainty,
    withhold_doubtful_category,
)
from pdl1_assets.analysis.tissue.ic_score import compute_ic_score
from pdl1_assets.analysis.tissue.immune_cells import estimate_ic
from pdl1_assets.analysis.tissue.roi import select_roi
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
from pdl1_assets.domain.artefacts import ArtefactConfig
from pdl1_assets.domain.regions import AnnotatedTiles, ControlTissueConfig
from pdl1_assets.domain.tissue import DabConfig, IcConfig
from pdl1_assets_tests.sections import DAB, create_slide_pixels
from pdl1_assets_tests.stain_cases import SCALE, add_density, fit_slide

RED_CELL = np.array([0.38, 0.6, 0.7])
HAEMOSIDERIN = np.array([0.2, 0.48, 0.85])


def detect_in_image(rgb):
    tissue, model = fit_slide(rgb)
    return detect_artefacts(create_slide_pixels(rgb), tissue.mask, model, ArtefactConfig())


def score_with_mask(rgb, detect=True):
    """Return the IC score by the functions that the assets call."""
    tissue, model = fit_slide(rgb)
    mask = detect_artefacts(create_slide_pixels(rgb), tissue.mask, model, ArtefactConfig(detect=detect))
    roi = select_roi(tissue.mask, AnnotatedTiles(), ControlTissueConfig(), rgb.shape)
    roi = apply_artefact_mask(roi, mask, AnnotatedTiles(), rgb.shape)
    estimate = estimate_ic(rgb, RoiGeometry.from_roi(roi), model, DabConfig(), IcConfig())
    score = compute_ic_score(estimate, roi, SCALE)
    return withhold_doubtful_category(score, measure_ic_uncertainty(estimate, roi), SCALE)


def _add_stain(rgb, amount, vector=DAB):
    return add_density(rgb, amount[..., None] * np.float32(vector))


def _create_noise(rgb, sigma_um):
    """Return [y, x] noise with a standard deviation of 1."""
    noise = np.random.default_rng(0).standard_normal(rgb.shape[:2], np.float32)
    noise = cv2.GaussianBlur(noise, (0, 0), sigma_um)
    return noise / noise.std()


def _measure_radius(rgb):
    """Return each pixel's distance from the centre in um, and a radius of a quarter of the shorter side."""
    y, x = np.indices(rgb.shape[:2], np.float32)
    return np.hypot(y - rgb.shape[0] / 2, x - rgb.shape[1] / 2), min(rgb.shape[:2]) / 4


def _create_patch(rgb, softness_um=10):
    distance, radius = _measure_radius(rgb)
    return ((radius + 15 * _create_noise(rgb, 25) - distance) / softness_um).clip(0, 1)


def _create_stroke(rgb, width_um):
    y, x = np.indices(rgb.shape[:2], np.float32)
    return ((width_um / 2 - np.abs(y - rgb.shape[0] / 2 - 0.2 * x - 20 * np.sin(x / 120))) / 2).clip(0, 1)


def _create_discs(rgb, probability, diameter_um):
    centres = np.random.default_rng(1).random(rgb.shape[:2]) < probability
    disc = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (diameter_um, diameter_um))
    return cv2.GaussianBlur(cv2.dilate(centres.astype(np.float32), disc), (0, 0), 0.6)


def paint_pen(rgb, width_um=120, density=0.6):
    return _add_stain(rgb, density * _create_stroke(rgb, width_um))


def paint_fold(rgb, width_um=60):
    """Add two more layers of the section along a stroke, with DAB between them."""
    stroke, glass = _create_stroke(rgb, width_um), np.float32(fit_slide(rgb)[0].glass)
    layers = sum(-np.log10(np.roll(rgb, shift, axis=0).clip(1) / glass) for shift in (37, 81))
    return add_density(rgb, stroke[..., None] * (layers + 0.35 * DAB))


def paint_necrosis(rgb, density=0.3, grain_um=2.0, variation=0.3):
    """Add granular stain to a patch, and blur the tissue in it."""
    patch = _create_patch(rgb)
    faded = rgb + 0.8 * patch[..., None] * (cv2.GaussianBlur(rgb, (0, 0), 12) - np.float32(rgb))
    return _add_stain(faded, density * patch * np.exp(variation * _create_noise(rgb, grain_um)))


def paint_edge_stain(rgb, depth_um=50, density=0.4):
    """Add stain that decays from the image's edges, and pad the image with glass."""
    depth = cv2.distanceTransform(np.pad(np.ones(rgb.shape[:2], np.uint8), 1), cv2.DIST_L2, 3)[1:-1, 1:-1]
    stained = _add_stain(rgb, density * np.exp(-depth / depth_um + 0.2 * _create_noise(rgb, 3)))
    return cv2.copyMakeBorder(stained, *[150] * 4, cv2.BORDER_CONSTANT, value=fit_slide(rgb)[0].glass)


def paint_blood(rgb, density=0.25, cells_per_um2=0.02):
    return _add_stain(rgb, density * _create_discs(rgb, cells_per_um2, 7) * _create_patch(rgb, 1), RED_CELL)


def paint_bubble(rgb, rim_um=12, film_density=0.0):
    """Add DAB along the rim of a bubble, and `film_density` of DAB inside it."""
    distance, radius = _measure_radius(rgb)
    rim = (rim_um / 2 - np.abs(distance - radius)).clip(0, 1)
    return _add_stain(rgb, 0.5 * rim + film_density * (distance < radius))


def paint_pigment(rgb, density=0.7):
    return _add_stain(rgb, density * _create_discs(rgb, 0.0008, 5), HAEMOSIDERIN)


def paint_scale_bar(rgb, color=(160, 40, 40)):
    marked, (height, width) = rgb.copy(), rgb.shape[:2]
    cv2.rectangle(marked, (width - 340, height - 150), (width - 40, height - 148), color, -1)
    return cv2.putText(marked, "300 um", (width - 280, height - 165), cv2.FONT_HERSHEY_SIMPLEX, 0.7, color, 1)


ARTEFACTS = {
    "pen": paint_pen,
    "pale pen": partial(paint_pen, density=0.18),
    "dark pen": partial(paint_pen, density=1.3),
    "narrow pen": partial(paint_pen, width_um=18),
    "fold": paint_fold,
    "narrow fold": partial(paint_fold, width_um=25),
    "necrosis": paint_necrosis,
    "pale necrosis": partial(paint_necrosis, density=0.13),
    "dark necrosis": partial(paint_necrosis, density=0.6),
    "granular necrosis": partial(paint_necrosis, grain_um=1.0, variation=0.6),
    "edge stain": paint_edge_stain,
    "dark edge stain": partial(paint_edge_stain, density=0.9, depth_um=30),
    "narrow edge stain": partial(paint_edge_stain, depth_um=10),
    "blood": paint_blood,
    "dark blood": partial(paint_blood, density=0.5),
    "sparse blood": partial(paint_blood, cells_per_um2=0.008),
    "bubble": partial(paint_bubble, film_density=0.2),
    "bubble rim": paint_bubble,
    "pigment": paint_pigment,
    "pale pigment": partial(paint_pigment, density=0.4),
    "red scale bar": paint_scale_bar,
    "brown scale bar": partial(paint_scale_bar, color=(140, 70, 30)),
}
