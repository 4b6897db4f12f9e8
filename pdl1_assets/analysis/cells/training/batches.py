"""The detector's batches. Each depends only on the seed and its step, whichever process builds it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import cv2
import numpy as np
import torch
from numpy.random import Generator, default_rng
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from pdl1_assets.analysis.blocks import Window, get_thread_count
from pdl1_assets.analysis.cells.detector import MAP_STRIDE
from pdl1_assets.analysis.cells.network import build_input
from pdl1_assets.analysis.cells.training.examples import Example, SpecimensBySource, sample_example
from pdl1_assets.analysis.cells.training.images import Source
from pdl1_assets.analysis.cells.training.scanning import render_scan
from pdl1_assets.analysis.cells.training.specimens import Specimen
from pdl1_assets.analysis.cells.training.textures import SCENE_PX
from pdl1_assets.analysis.learning.devices import get_device

Batch = tuple[Tensor, Tensor, Tensor]
"""The images of the examples and then of the twins, the examples' targets, and each twin's example index."""

_CROP_PX = 96
# Building a scene costs far more than cropping and rendering it again. Steps are assigned to shards
# round-robin, and each shard, which stays in one process, caches its recent scenes.
_SHARD_COUNT, _USES_PER_SCENE, _SCENE_LIFETIME_STEPS = 14, 7, 24
_INDEPENDENT_TWIN_PROBABILITY = 0.3


@dataclass
class Batches(Dataset[Batch]):
    specimens: SpecimensBySource
    source_weights: Mapping[Source, float]
    size: int
    seed: int
    _cache: dict[int, dict[int, Example]] = field(default_factory=dict)

    def __getitem__(self, step: int) -> Batch:
        shard_step, shard = divmod(step, _SHARD_COUNT)
        new_per_step = -(-self.size // _USES_PER_SCENE)
        live = range(shard_step * new_per_step, (shard_step + _SCENE_LIFETIME_STEPS) * new_per_step)
        cached = self._cache[shard] = {n: e for n, e in self._cache.get(shard, {}).items() if n in live}
        rng = default_rng([self.seed, 1, step])
        numbers = rng.choice(live, self.size, replace=False).tolist()
        for number in set(numbers) - cached.keys():
            scene_rng = default_rng([self.seed, 0, shard, number])
            cached[number] = sample_example(scene_rng, self.specimens, self.source_weights)
        return _render_batch(rng, [cached[number] for number in numbers])

    def iterate_batches(self, steps: range) -> Iterator[Batch]:
        """With a GPU, worker processes prefetch the batches."""
        spare_cores = get_thread_count() - 1 if get_device().type == "cuda" else 0
        worker_count = max((n for n in range(1, spare_cores + 1) if _SHARD_COUNT % n == 0), default=0)
        loader = DataLoader(
            self,
            None,
            sampler=steps,
            num_workers=worker_count,
            pin_memory=worker_count > 0,
            worker_init_fn=_disable_threads,
        )
        return iter(loader)


def _disable_threads(worker_id: int) -> None:
    cv2.setNumThreads(0)


def _render_input(seed: int, scene: Specimen, crop: Window, with_eosin: bool) -> Tensor:
    rgb, stain_model = render_scan(default_rng(seed), scene.stains[crop], with_eosin, scene.counterstain)
    return build_input(rgb, stain_model.glass, stain_model.counterstain, torch.float16)


def _render_batch(rng: Generator, examples: Sequence[Example]) -> Batch:
    images, twins, targets, twin_indices = [], [], [], []
    side = _CROP_PX // MAP_STRIDE
    for index, example in enumerate(examples):
        y, x = rng.integers((SCENE_PX - _CROP_PX) // MAP_STRIDE + 1, size=2)
        crop = np.s_[y * MAP_STRIDE : (y + side) * MAP_STRIDE, x * MAP_STRIDE : (x + side) * MAP_STRIDE]
        seed = int(rng.integers(2**62))
        images.append(_render_input(seed, example.scene, crop, example.with_eosin))
        targets.append(example.targets[y : y + side, x : x + side])
        if example.twin is not None:
            twin_seed = seed + (rng.random() < _INDEPENDENT_TWIN_PROBABILITY)
            twins.append(_render_input(twin_seed, example.twin, crop, example.with_eosin))
            twin_indices.append(index)
    stacked_targets = torch.from_numpy(np.stack(targets)).half()
    return torch.cat(images + twins), stacked_targets, torch.tensor(twin_indices, dtype=torch.long)
