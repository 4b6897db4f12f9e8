"""Complete the labels of training images with a detector from an earlier training stage."""

import cv2
import numpy as np

from pdl1_assets.analysis.cells.matching import match_centres
from pdl1_assets.analysis.cells.network import NucleusDetector
from pdl1_assets.analysis.cells.nuclei import find_nuclei
from pdl1_assets.analysis.cells.outlines import Nuclei, draw_labels
from pdl1_assets.analysis.cells.training.images import IhcImage, OutlinedImage, PointImage, TrainingImage
from pdl1_assets.analysis.cells.training.specimens import (
    DAB,
    HAEMATOXYLIN,
    IGNORE_LABEL,
    Specimen,
    separate_h_and_e,
    separate_ihc,
)
from pdl1_assets.analysis.cells.training.textures import blur_image
from pdl1_assets.domain.arrays import Color, FloatArray, IntArray, RgbArray
from pdl1_assets.domain.cells import CELL_MPP, OUTLINE_RAYS

MIN_OUTLINE_CONFIDENCE = 0.05
"""A candidate at a marked point only supplies the outline, so a low confidence is sufficient."""
_MIN_POSITIVE_CONFIDENCE, _MAX_NEGATIVE_CONFIDENCE = 0.28, 0.12
_DEFAULT_RADIUS_UM = 3.5
_CLUMP_DAB_DENSITY = 0.48
_MIN_BLUE_DENSITY = 0.08
_MIN_RING_DAB_DENSITY, _MIN_RINGED_HAEMATOXYLIN_DENSITY, _MIN_RINGED_AREA_UM2 = 0.22, 0.035, 28


def estimate_field_glass(rgb: RgbArray) -> Color:
    """The brightest colour of a (y, x, 3) field, which may contain little or no glass."""
    red, green, blue = np.percentile(cv2.blur(rgb, (3, 3))[::3, ::3], 99.5, axis=(0, 1)).tolist()
    return red, green, blue


def label_points(points_px: FloatArray, candidates: Nuclei, shape: tuple[int, ...]) -> IntArray:
    """Give each of (n, 2) points the outline of its candidate, or else a circle of the median radius."""
    centres = (points_px * CELL_MPP).astype(np.float32)
    matched, marked = match_centres(candidates.centres_um, centres)
    median_um = np.median(candidates.radii_um[matched]) if len(matched) else _DEFAULT_RADIUS_UM
    radii = np.full((len(centres), OUTLINE_RAYS), median_um, np.float32)
    centres[marked], radii[marked] = candidates.centres_um[matched], candidates.radii_um[matched]
    return draw_labels(Nuclei(centres, radii, np.ones(len(centres), np.float32)), shape, CELL_MPP)


def label_image(image: TrainingImage, teacher: NucleusDetector | None) -> Specimen | None:
    """Return None for an image that needs a `teacher` when there is none."""
    if isinstance(image, OutlinedImage):
        return separate_h_and_e(image.rgb, image.labels, image.mpp)
    if isinstance(image, IhcImage):
        return _label_ihc(image, teacher)
    return _label_point_image(image, teacher) if teacher else None


def _mark_unsure(labels: IntArray, candidates: Nuclei) -> IntArray:
    possible = candidates[candidates.confidence > _MAX_NEGATIVE_CONFIDENCE]
    return np.where((labels == 0) & (draw_labels(possible, labels.shape, CELL_MPP) > 0), IGNORE_LABEL, labels)


def _label_point_image(image: PointImage, teacher: NucleusDetector) -> Specimen:
    candidates = find_nuclei(image.rgb, estimate_field_glass(image.rgb), teacher, MIN_OUTLINE_CONFIDENCE)
    labels = _mark_unsure(label_points(image.points_px, candidates, image.rgb.shape), candidates)
    return separate_h_and_e(image.rgb, labels, CELL_MPP)


def _label_ihc(image: IhcImage, teacher: NucleusDetector | None) -> Specimen:
    """Without a `teacher`, only dark DAB and acellular fields are labelled, and the rest is IGNORE_LABEL."""
    shape = image.rgb.shape[:2]
    specimen = separate_ihc(image.rgb, np.zeros(shape, np.int32), image.stain_model)
    haematoxylin, dab = (blur_image(specimen.stains[..., stain], 1.5) for stain in (HAEMATOXYLIN, DAB))
    if image.source == "acellular":
        is_blue = (haematoxylin > _MIN_BLUE_DENSITY) & (dab < 0.3 * haematoxylin)
        specimen.labels[cv2.dilate(is_blue.astype(np.uint8), np.ones((7, 7), np.uint8)) > 0] = IGNORE_LABEL
        return specimen
    is_clump = (dab > _CLUMP_DAB_DENSITY) & (image.source != "nuclear")
    if teacher is None:
        specimen.labels[~is_clump] = IGNORE_LABEL
        return specimen
    glass, counterstain = image.stain_model.glass, image.stain_model.counterstain
    candidates = find_nuclei(image.rgb, glass, teacher, MIN_OUTLINE_CONFIDENCE, counterstain)
    columns, rows = (candidates.centres_um / CELL_MPP).astype(int).clip(0, np.array(shape[::-1]) - 1).T
    is_positive = candidates.confidence > _MIN_POSITIVE_CONFIDENCE
    is_ring_interior = np.zeros(shape, bool)
    if image.source == "lymphoma":
        # These cells have little cytoplasm, so a ring that is not empty holds a nucleus, however pale.
        surrounding_dab = blur_image(dab, 9)
        is_ring_interior = (surrounding_dab > _MIN_RING_DAB_DENSITY) & (dab < 0.7 * surrounding_dab)
        is_ring_interior &= haematoxylin > _MIN_RINGED_HAEMATOXYLIN_DENSITY
        is_positive |= is_ring_interior[rows, columns] & (candidates.area_um2 > _MIN_RINGED_AREA_UM2)
    on_clump = is_clump[rows, columns]
    labels = _mark_unsure(
        draw_labels(candidates[is_positive & ~on_clump], shape, CELL_MPP), candidates[~on_clump]
    )
    is_far_from_label = cv2.dilate((labels > 0).astype(np.uint8), np.ones((7, 7), np.uint8)) == 0
    specimen.labels[:] = np.where(is_ring_interior & is_far_from_label, IGNORE_LABEL, labels)
    return specimen
