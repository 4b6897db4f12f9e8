"""The mixture of scenes and stains that the detector is trained on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from pdl1_assets.analysis.cells.training.images import Source
from pdl1_assets.analysis.cells.training.procedural import generate_scene
from pdl1_assets.analysis.cells.training.restaining import add_cell_dab, add_dense_dab, add_other_dab
from pdl1_assets.analysis.cells.training.specimens import (
    DAB,
    Specimen,
    crop_scene,
    vary_counterstain,
    vary_ihc,
)
from pdl1_assets.analysis.cells.training.targets import build_target_maps
from pdl1_assets.domain.arrays import FloatArray

SpecimensBySource = Mapping[Source, Sequence[Specimen]]

_GENERATED_WEIGHT = 23
_MAX_UNSTAINED_DAB_DENSITY = 0.04


@dataclass(frozen=True)
class Example:
    scene: Specimen
    targets: FloatArray
    with_eosin: bool = False
    twin: Specimen | None = None
    """The same scene with DAB around its nuclei."""


def _sample_scene(rng: Generator, specimens: Sequence[Specimen]) -> Specimen:
    return crop_scene(rng, specimens[int(rng.integers(len(specimens)))])


def sample_example(
    rng: Generator, specimens: SpecimensBySource, source_weights: Mapping[Source, float]
) -> Example:
    """Draw from a source in proportion to its weight. Generated tissue has a weight of its own."""
    sources = list(specimens)
    weights = np.array([*(source_weights[source] for source in sources), _GENERATED_WEIGHT])
    index = rng.choice(len(weights), p=weights / weights.sum())
    is_generated = index == len(sources)
    scene = generate_scene(rng) if is_generated else _sample_scene(rng, specimens[sources[index]])
    if not is_generated and sources[index] == "lymphoma":
        # Most of the slide is unstained kidney, so prefer scenes with ringed nuclei.
        scenes = [scene, *(_sample_scene(rng, specimens["lymphoma"]) for _ in range(3))]
        scene = max(scenes, key=lambda each: each.stains[each.labels > 0, DAB].clip(0, 0.2).sum())
    targets = build_target_maps(scene.labels)

    def sample_real_dab() -> FloatArray:
        stained = specimens["lymphoma" if rng.random() < 0.5 else "markers"]
        return _sample_scene(rng, stained).stains[..., DAB].clip(0)

    if scene.counterstain is not None:
        is_unstained = scene.stains[..., DAB].mean() < _MAX_UNSTAINED_DAB_DENSITY
        scene = vary_ihc(rng, scene)
        has_twin = is_unstained and (scene.labels > 0).any() and rng.random() < 0.4
        return Example(scene, targets, twin=add_cell_dab(rng, scene, sample_real_dab()) if has_twin else None)
    if not is_generated:
        scene = vary_counterstain(rng, scene)
    choice = rng.random()
    if choice < (0.05 if is_generated else 0.2):
        return Example(scene, targets, with_eosin=True)
    # On real tissue, painted rings would reveal the labels of nuclei that the counterstain does not show.
    if is_generated and choice < 0.25:
        return Example(add_dense_dab(rng, scene, sample_real_dab()), targets)
    if choice > 0.91:
        return Example(add_other_dab(rng, scene, nuclear_probability=1), targets)
    scene = add_other_dab(rng, scene, nuclear_probability=0.02)
    return Example(scene, targets, twin=add_cell_dab(rng, scene, sample_real_dab()))
