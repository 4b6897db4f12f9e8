"""Generated tissue, for what the labelled sets lack: packed, hollow and very large nuclei."""

import math

import cv2
import numpy as np
from numba import njit
from numpy.random import Generator

from pdl1_assets.analysis.cells.training.specimens import Specimen
from pdl1_assets.analysis.cells.training.textures import (
    SCENE_PX,
    apply_soft_step,
    blur_image,
    generate_fibres,
    generate_smooth_noise,
    sample_log_uniform,
)
from pdl1_assets.domain.arrays import FloatArray, IntArray
from pdl1_assets.domain.cells import CELL_MPP

_CANDIDATES = 1200


@njit(cache=True, fastmath=True)
def _pack_shapes(
    shapes: FloatArray, overlap: float, owner: IntArray, depth: FloatArray, layers: IntArray
) -> None:
    """Draw the shapes within the `overlap` limit. `depth` is in pixels, and positive inside a nucleus."""
    for index in range(len(shapes)):
        x, y, long, short, angle, egg, lobes, bend, spacing = shapes[index]
        if depth[int(y), int(x)] > -0.5 * short - spacing:
            continue
        cos, sin, extent = math.cos(angle), math.sin(angle), 1.3 * long + 5
        top, left = max(0, int(y - extent)), max(0, int(x - extent))
        bottom, right = min(SCENE_PX, int(y + extent) + 1), min(SCENE_PX, int(x + extent) + 1)
        own = np.empty((bottom - top, right - left), np.float32)
        overlap_count = 0
        for row in range(top, bottom):
            for column in range(left, right):
                u = ((column + 0.5 - x) * cos + (row + 0.5 - y) * sin) / long
                v = ((row + 0.5 - y) * cos - (column + 0.5 - x) * sin) / short + bend * (u * u - 0.25)
                radius = math.sqrt(u * u + v * v) + 1e-6
                u, v = u / radius, v / radius
                edge = 1 + egg * u * (4 * u * u - 3) + lobes * u * v * (u * u - v * v) * 4
                inside = (edge - radius) / (math.sqrt((u / long) ** 2 + (v / short) ** 2) + 1e-6)
                own[row - top, column - left] = inside
                overlap_count += inside > 0 and depth[row, column] > -spacing
        if overlap_count > overlap * math.pi * long * short:
            continue
        for row in range(top, bottom):
            for column in range(left, right):
                inside = own[row - top, column - left]
                layers[row, column] += inside > 0
                if inside > depth[row, column]:
                    owner[row, column], depth[row, column] = index + 1, inside


def _sample_shapes(rng: Generator) -> tuple[FloatArray, IntArray]:
    """Return shapes for _pack_shapes, and their kinds: 0 tumour, 1 lymphocyte, 2 spindle cell."""
    count = int(_CANDIDATES * (sample_log_uniform(rng, 0.01, 1) if rng.random() < 0.4 else 1))
    position = rng.uniform(0, SCENE_PX - 0.01, (count, 2))
    kind = rng.choice(3, count, p=rng.dirichlet([0.9, 0.5, 0.2]))
    radius_um = np.array([rng.uniform(3, 7), rng.uniform(2, 3.2), rng.uniform(2, 3.3)])[kind]
    radius = radius_um * rng.lognormal(0, np.array([rng.uniform(0.1, 0.3), 0.12, 0.2])[kind]) / CELL_MPP
    radius = radius.clip(3, 20)
    elongation = np.array([sample_log_uniform(rng, 0.2, 1.2), 0.2, 2])[kind] * rng.gamma(3, 1 / 3, count)
    stretch = np.sqrt(1 + elongation.clip(0, 4))
    angle = rng.uniform(0, math.pi) + rng.normal(0, sample_log_uniform(rng, 0.2, 4), count)
    egg, lobes, bend = rng.normal(0, rng.uniform(0.3, 1.3) * np.array([[0.07], [0.04], [0.25]]), (3, count))
    spacing = np.where(kind == 1, 0.4, 1) * sample_log_uniform(rng, 0.2, 5) - 0.3
    shapes = np.column_stack([position, radius * stretch, radius / stretch, angle, egg, lobes, bend, spacing])
    return shapes, kind


def _generate_chromatin(rng: Generator, kind: IntArray, owner: IntArray, depth: FloatArray) -> FloatArray:
    def sample_per_nucleus(tumour: float, lymphocyte: float, spindle: float, spread: float) -> FloatArray:
        values = np.array([tumour, lymphocyte, spindle])[kind] * rng.lognormal(0, spread, len(kind))
        return np.append(0, values).astype(np.float32)[owner]

    strength = sample_per_nucleus(rng.uniform(0.6, 1.2), rng.uniform(1, 1.9), 1, rng.uniform(0.1, 0.5))
    hollow = sample_per_nucleus(rng.uniform(0, 0.7), rng.uniform(0, 0.25), 0.15, 0.3).clip(0, 0.85)
    grain = sample_per_nucleus(rng.uniform(0.08, 0.4), rng.uniform(0.05, 0.25), 0.15, 0.3)
    rim = np.exp(-np.square(depth.clip(0) / rng.uniform(1, 2.5))) * (1 + 0.25 * generate_smooth_noise(rng, 5))
    texture = 0.8 * generate_smooth_noise(rng, rng.uniform(1.2, 2.5)) + 0.6 * generate_smooth_noise(
        rng, rng.uniform(2.5, 6)
    )
    nucleoli = apply_soft_step(
        2 * (generate_smooth_noise(rng, rng.uniform(2.5, 5)) - rng.uniform(1.2, 2.5))
    ) * (depth > 2)
    chromatin: FloatArray = strength * (1 - hollow * (1 - rim) + grain * texture + 0.8 * nucleoli).clip(0.05)
    return chromatin


def generate_scene(rng: Generator) -> Specimen:
    shapes, kind = _sample_shapes(rng)
    cellular = generate_smooth_noise(rng, rng.uniform(30, 70)) + rng.uniform(-0.3, 3)
    kept = (cellular[shapes[:, 1].astype(int), shapes[:, 0].astype(int)] > 0) | (rng.random(len(kind)) < 0.03)
    owner, layers = np.zeros((2, SCENE_PX, SCENE_PX), np.int32)
    depth = np.full((SCENE_PX, SCENE_PX), -20, np.float32)
    _pack_shapes(shapes[kept], sample_log_uniform(rng, 0.02, 0.25), owner, depth, layers)
    depth += rng.uniform(0, 0.45) * generate_smooth_noise(rng, 4)
    nuclear = apply_soft_step(depth / rng.uniform(1, 1.8))

    mottle = 1 + rng.uniform(0.05, 0.35) * (
        generate_smooth_noise(rng, rng.uniform(1.3, 3)) + generate_smooth_noise(rng, rng.uniform(4, 14))
    )
    cytoplasm = apply_soft_step((depth + rng.uniform(1, 12) + 1.5 * generate_smooth_noise(rng, 8)) / 2)
    stroma = (rng.uniform(0.2, 1) + rng.uniform(0.1, 0.6) * generate_fibres(rng)).clip(0)
    holes = apply_soft_step(
        4 * (generate_smooth_noise(rng, sample_log_uniform(rng, 4, 50)) - rng.uniform(0.3, 2.5))
    )
    halo = 1 - rng.uniform(0, 0.8) * (rng.random() < 0.3) * apply_soft_step(
        depth + 2 + generate_smooth_noise(rng, 8)
    )
    tissue = ((cytoplasm * mottle + (1 - cytoplasm) * stroma) * (1 - holes) * halo).clip(0)
    if rng.random() < 0.4:
        borders = (
            cv2.morphologyEx(owner.astype(np.float32), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 0
        )
        tissue += rng.uniform(0, 0.8) * blur_image(borders.astype(np.float32), 0.6) * (1 - holes)

    background = rng.uniform(0.03, 0.55) * tissue
    chromatin = _generate_chromatin(rng, kind[kept], owner, depth) * (1 + rng.uniform(0, 0.5) * (layers > 1))
    haematoxylin = nuclear * (chromatin + 0.4 * background) + (1 - nuclear) * background
    eosin = rng.uniform(0.2, 0.8) * tissue * (1 - 0.6 * nuclear)
    stains = np.dstack([haematoxylin, eosin, np.zeros_like(eosin)]).astype(np.float32)
    return Specimen(blur_image(stains, rng.uniform(0.3, 0.7)), np.where(depth > 0, owner, 0), CELL_MPP)
