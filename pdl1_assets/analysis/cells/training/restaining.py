"""Paint DAB on a scene: membranes, cytoplasm, nuclei and specks, of every strength."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import distance_transform_edt

from pdl1_assets.analysis.cells.training.specimens import DAB, EOSIN, HAEMATOXYLIN, Specimen
from pdl1_assets.analysis.cells.training.textures import (
    apply_soft_step,
    blur_image,
    generate_fibres,
    generate_smooth_noise,
    sample_log_uniform,
    warp_image,
)
from pdl1_assets.domain.arrays import FloatArray, IntArray

_FACTOR_COUNT = 512


def _sample_cell_factors(rng: Generator, owner: IntArray, spread: float, fraction: float = 1) -> FloatArray:
    """Return a random factor around 1 for `fraction` of the cells, and 0 for the others."""
    factors = rng.lognormal(0, spread, _FACTOR_COUNT) * (rng.random(_FACTOR_COUNT) < fraction)
    return factors.astype(np.float32)[owner % _FACTOR_COUNT]


def _add_anuclear_cells(rng: Generator, labels: IntArray, max_count: int = 600) -> IntArray:
    """Add cells whose nucleus is outside the section, so that a DAB ring alone does not imply a nucleus."""
    seeds = np.array(labels, np.int32)
    clear = cv2.distanceTransform((labels == 0).astype(np.uint8), cv2.DIST_L2, 3)
    typical_px = rng.uniform(3.5, 9)
    for x, y in rng.integers(0, min(labels.shape), (int(sample_log_uniform(rng, 15, max_count)), 2)).tolist():
        short = min(typical_px * rng.uniform(0.5, 1.2), clear[y, x] - 1)
        if short > 2.5:
            axes = (round(short * rng.uniform(1, 1.6)), round(short))
            cv2.ellipse(seeds, (x, y), axes, rng.uniform(0, 180), 0, 360, int(rng.integers(1, 9999)), -1)
            cv2.circle(clear, (x, y), round(short + typical_px), 0, -1)
    return np.where(labels == 0, seeds, labels)


def _draw_nuclear_mask(rng: Generator, labels: IntArray) -> FloatArray:
    return blur_image((labels != 0).astype(np.float32), sample_log_uniform(rng, 0.3, 1))


def _draw_membranes(rng: Generator, owner: IntArray, beyond: FloatArray, width_px: float) -> FloatArray:
    """Ridges along free and shared cell borders. `beyond` is the signed distance to the free border."""
    shared = cv2.morphologyEx(owner.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
    between = (2.2 * width_px * blur_image(shared.astype(np.float32), 0.8 * width_px)).clip(0, 1)
    ridges = np.maximum(np.exp(-np.square(beyond / width_px)), between * apply_soft_step(-beyond / 1.5))
    return warp_image(rng, ridges, rng.uniform(0, 0.9), 6)


def generate_perinuclear_dab(rng: Generator, labels: IntArray, min_stained_fraction: float = 0) -> FloatArray:
    """Return the (y, x) DAB density of the membranes and cytoplasm around the nuclei in `labels`."""
    generate_noise = partial(generate_smooth_noise, rng, shape=labels.shape)
    seeds = _add_anuclear_cells(rng, labels)
    nuclear = _draw_nuclear_mask(rng, seeds)
    distance, nearest = distance_transform_edt(seeds == 0, return_indices=True)
    owner = seeds[tuple(nearest)]
    cytoplasm_width_px = (
        sample_log_uniform(rng, 1, 12)
        * _sample_cell_factors(rng, owner, 0.25)
        * (1 + rng.uniform(0, 0.4) * generate_noise(9))
    )
    beyond = blur_image(distance.astype(np.float32), 0.6) - cytoplasm_width_px.clip(0.7)
    body = apply_soft_step(-beyond / 1.5)
    strength = _sample_cell_factors(
        rng, owner, rng.uniform(0, 0.6), max(min_stained_fraction, rng.uniform(0.15, 1.5))
    )

    membrane = _draw_membranes(rng, owner, beyond, sample_log_uniform(rng, 0.6, 2))
    membrane *= apply_soft_step(generate_noise(rng.uniform(5, 20)) + rng.uniform(-0.3, 2.5))
    membrane *= blur_image(strength, 0.6) * (1 - min(1, rng.uniform(0.4, 1.3)) * nuclear)

    over_nucleus = max(0, rng.uniform(-0.3, 0.9)) ** 2 * _sample_cell_factors(rng, owner, 0.4)
    cytoplasm = blur_image(body * strength, 0.7) * (1 - nuclear * (1 - over_nucleus.clip(0, 0.9)))
    cytoplasm *= np.exp(rng.uniform(0, 0.35) * generate_noise(rng.uniform(4, 12)))
    membrane_weight, cytoplasm_weight = [(1, 0), (1, 0.1), (1, 0.3), (0.7, 0.7), (0, 1)][rng.integers(5)]
    grain = np.exp(rng.uniform(0, 0.35) * generate_noise(rng.uniform(1.2, 3.5)))
    painted: FloatArray = (membrane_weight * membrane + cytoplasm_weight * cytoplasm) * grain
    return sample_log_uniform(rng, 0.15, 2.6) * painted


def _generate_nuclear_dab(rng: Generator, scene: Specimen) -> tuple[FloatArray, FloatArray]:
    """Return the (y, x) density of nuclear DAB, and the fraction of haematoxylin that remains."""
    strength = _sample_cell_factors(rng, scene.labels, rng.uniform(0.2, 0.9), rng.uniform(0.1, 1)) * (
        scene.labels > 0
    )
    strength = warp_image(
        rng, blur_image(strength, rng.uniform(0.5, 1)), rng.uniform(0, 1.3), rng.uniform(3, 7)
    )
    spill = rng.uniform(0, 0.25) * blur_image(strength, rng.uniform(1, 2.5))
    texture = scene.stains[..., HAEMATOXYLIN].clip(0.2, 2) ** rng.uniform(0, 1)
    grain = (
        rng.uniform(0, 0.5)
        * _sample_cell_factors(rng, scene.labels, 0.4)
        * generate_smooth_noise(rng, rng.uniform(2, 6))
    )
    dab = sample_log_uniform(rng, 0.25, 2.2) * (strength * texture + spill) * np.exp(grain)
    return dab, 1 - rng.uniform(0.1, 1) * (3 * strength).clip(0, 1)


def _generate_clumps(rng: Generator) -> FloatArray:
    """Irregular deposits, from specks to the size of a nucleus, with values from 0 to about 1."""
    grain = generate_smooth_noise(rng, rng.uniform(1.5, 4))
    field = rng.uniform(0.4, 1) * grain + rng.uniform(0.5, 1.2) * generate_smooth_noise(
        rng, rng.uniform(6, 20)
    )
    clumps: FloatArray = apply_soft_step(2 * (field / field.std() - rng.uniform(1.3, 2.6))) * np.exp(
        0.2 * grain
    )
    return clumps


def add_other_dab(rng: Generator, scene: Specimen, nuclear_probability: float) -> Specimen:
    """Add, each at random, DAB in nuclei, diffuse DAB and clumps."""
    stains = scene.stains.copy()
    dab = stains[..., DAB]
    if rng.random() < nuclear_probability:
        in_nuclei, haematoxylin_left = _generate_nuclear_dab(rng, scene)
        dab += in_nuclei
        stains[..., HAEMATOXYLIN] *= haematoxylin_left
    if rng.random() < 0.25:
        diffuse = stains[..., EOSIN] if rng.random() < 0.6 else (0.5 + 0.5 * generate_fibres(rng)).clip(0)
        dab += (
            sample_log_uniform(rng, 0.03, 0.4) * diffuse * apply_soft_step(generate_smooth_noise(rng, 40) + 1)
        )
    if rng.random() < 0.25:
        dab += (
            sample_log_uniform(rng, 0.3, 2)
            * _generate_clumps(rng)
            * (1 - _draw_nuclear_mask(rng, scene.labels))
        )
    return replace(scene, stains=stains)


def add_cell_dab(rng: Generator, scene: Specimen, real_dab: FloatArray) -> Specimen:
    """Add DAB on membranes and in cytoplasm. `real_dab` is the (y, x) DAB density of another scene."""
    stains = scene.stains.copy()
    choice = rng.random()
    if choice < 0.15:
        # The stain belongs to another layer of cells, and carries no information on these nuclei.
        dab = generate_perinuclear_dab(rng, np.rot90(scene.labels).copy())
        stains[..., DAB] += dab / (1 + dab)
    elif choice < 0.3:
        stains[..., DAB] += real_dab * (1 - rng.uniform(0.7, 1) * _draw_nuclear_mask(rng, scene.labels))
    else:
        stains[..., DAB] += generate_perinuclear_dab(rng, scene.labels)
    return replace(scene, stains=stains)


def add_dense_dab(rng: Generator, scene: Specimen, real_dab: FloatArray) -> Specimen:
    """Paint a strongly positive tumour: pale nuclei in thick rings, holes and anuclear cells."""
    seeds = _add_anuclear_cells(rng, scene.labels, max_count=150)
    distance, nearest = distance_transform_edt(seeds == 0, return_indices=True)
    owner = seeds[tuple(nearest)]
    is_stained = _sample_cell_factors(rng, owner, 0, min(1, rng.uniform(0.4, 1.4)))
    cytoplasm_width_px = (
        sample_log_uniform(rng, 1.5, 9)
        * _sample_cell_factors(rng, owner, 0.25)
        * (1 + 0.25 * generate_smooth_noise(rng, 7))
    )
    beyond = blur_image(distance.astype(np.float32), 0.6) - cytoplasm_width_px.clip(1)
    body = blur_image(apply_soft_step(-beyond / 1.5) * is_stained, 0.7)
    membrane = _draw_membranes(rng, owner, beyond, sample_log_uniform(rng, 0.9, 2.4)) * blur_image(
        is_stained, 1
    )
    membrane *= np.exp(0.35 * generate_smooth_noise(rng, rng.uniform(5, 14)))

    is_empty = (seeds != 0) & (scene.labels == 0)
    hole = blur_image(is_empty * _sample_cell_factors(rng, owner, 0, rng.uniform(0.1, 0.6)), 0.8)
    nuclear = warp_image(
        rng, blur_image((scene.labels != 0).astype(np.float32), rng.uniform(0.6, 1.6)), 0.7, 5
    )
    grain = np.exp(
        rng.uniform(0.15, 0.45) * generate_smooth_noise(rng, rng.uniform(1.5, 3.5))
        + 0.3 * generate_smooth_noise(rng, 8)
    )
    cytoplasm = rng.uniform(0.1, 0.6) * _sample_cell_factors(rng, owner, 0.35) * grain
    if rng.random() < 0.4:
        cytoplasm = 0.4 * cytoplasm + 0.6 * real_dab
    overlap = (
        rng.uniform(0.05, 0.4)
        * _sample_cell_factors(rng, owner, 0.6)
        * np.exp(0.5 * generate_smooth_noise(rng, 9))
    ).clip(0, 0.8)
    dab = body * cytoplasm * (1 - nuclear * (1 - overlap)) + membrane * np.sqrt(grain) * (1 - 0.85 * nuclear)

    stains = scene.stains.copy()
    stains[..., DAB] += sample_log_uniform(rng, 0.5, 1.5) * dab * (1 - hole)
    # DAB deposits keep the counterstain out, so stained cells have paler nuclei than their neighbours.
    remaining = (sample_log_uniform(rng, 0.2, 0.9) * _sample_cell_factors(rng, owner, 0.25)).clip(0.15, 1)
    remaining *= nuclear + (1 - nuclear) * rng.uniform(0.2, 1)
    stains[..., :DAB] *= ((1 - body * (1 - remaining)) * (1 - hole))[..., None]
    return replace(scene, stains=stains)
