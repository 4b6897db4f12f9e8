import numpy as np
import pytest
import torch

from pdl1_assets.analysis.cells.detector import CENTRE, LOG_RADII
from pdl1_assets.analysis.cells.matching import match_centres
from pdl1_assets.analysis.cells.network import wrap_maps
from pdl1_assets.analysis.cells.nuclei import decode_maps
from pdl1_assets.analysis.cells.outlines import trace_labels
from pdl1_assets.analysis.cells.training.procedural import generate_scene
from pdl1_assets.analysis.cells.training.specimens import HAEMATOXYLIN, IGNORE_LABEL, Specimen, crop_scene
from pdl1_assets.analysis.cells.training.targets import build_target_maps, compute_detector_loss


@pytest.mark.parametrize("seed", range(3))
def test_decoding_perfect_maps_gives_the_labels_back(seed):
    labels = generate_scene(np.random.default_rng(seed)).labels
    maps = torch.from_numpy(build_target_maps(labels)).permute(2, 0, 1)[: LOG_RADII.stop]
    maps[CENTRE] = maps[CENTRE].logit(1e-6)
    found, labelled = decode_maps(wrap_maps(maps), min_confidence=0.15), trace_labels(labels, 0.5)
    labelled = labelled[labelled.area_um2 > 8]
    ours, theirs = match_centres(found.centres_um, labelled.centres_um)
    assert len(theirs) >= 0.98 * len(labelled) > 0
    assert np.median(np.abs(found.centres_um[ours] - labelled.centres_um[theirs])) < 0.01
    assert np.median(np.abs(found.radii_um[ours] - labelled.radii_um[theirs])) < 0.01


def test_unsure_pixels_cost_nothing():
    targets = torch.from_numpy(build_target_maps(np.full((16, 16), IGNORE_LABEL, np.int32)))[None]
    assert compute_detector_loss(torch.ones(1, 8, 8, LOG_RADII.stop), targets) == 0


@pytest.mark.parametrize("seed", range(5))
def test_labels_stay_on_their_nuclei_when_a_scene_is_cut(seed):
    labels = (np.hypot(*(np.indices((100, 100)) - 40)) < 20).astype(np.int32)
    scene = crop_scene(
        np.random.default_rng(seed), Specimen(np.dstack([labels] * 3).astype("f4"), labels, 0.25)
    )
    stained = trace_labels((scene.stains[..., HAEMATOXYLIN] > 0.5).astype(np.int32), 1)
    assert stained.centres_um == pytest.approx(trace_labels(scene.labels, 1).centres_um, abs=0.2)
