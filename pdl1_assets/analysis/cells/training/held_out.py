"""Evaluate a detector on labelled fields that it was not trained on."""

from collections.abc import Sequence

import numpy as np

from pdl1_assets.analysis.cells.matching import DetectionCounts, count_matches
from pdl1_assets.analysis.cells.network import NucleusDetector
from pdl1_assets.analysis.cells.nuclei import find_nuclei
from pdl1_assets.analysis.cells.outlines import trace_labels
from pdl1_assets.analysis.cells.training.images import OutlinedImage
from pdl1_assets.analysis.cells.training.restaining import add_cell_dab, add_other_dab
from pdl1_assets.analysis.cells.training.scanning import render_scan
from pdl1_assets.analysis.cells.training.specimens import DAB, crop_scene, separate_h_and_e

_SCENES_PER_FIELD = 20


def evaluate_on_restained(
    nucleus_detector: NucleusDetector, images: Sequence[OutlinedImage]
) -> DetectionCounts:
    """Evaluate on the same restained scenes in every call, so that detectors can be compared."""
    rng = np.random.default_rng(0)
    total = DetectionCounts()
    for specimen in [
        separate_h_and_e(each.rgb, each.labels, each.mpp) for each in images
    ] * _SCENES_PER_FIELD:
        scene = add_other_dab(rng, crop_scene(rng, specimen), nuclear_probability=0)
        if rng.random() < 0.5:
            scene = add_cell_dab(rng, scene, scene.stains[..., DAB])
        rgb, stain_model = render_scan(rng, scene.stains)
        found = find_nuclei(rgb, stain_model.glass, nucleus_detector, counterstain=stain_model.counterstain)
        total += count_matches(found.centres_um, trace_labels(scene.labels, scene.mpp).centres_um)
    return total
