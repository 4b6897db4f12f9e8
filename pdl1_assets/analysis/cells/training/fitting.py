"""Train the detector in stages, each of which labels the real IHC for the next."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor

from pdl1_assets.analysis.blocks import map_blocks
from pdl1_assets.analysis.cells.network import NucleusDetector
from pdl1_assets.analysis.cells.training.batches import Batch, Batches
from pdl1_assets.analysis.cells.training.images import Source, TrainingImage
from pdl1_assets.analysis.cells.training.self_labels import label_image
from pdl1_assets.analysis.cells.training.specimens import Specimen
from pdl1_assets.analysis.cells.training.targets import build_consistency_targets, compute_detector_loss
from pdl1_assets.analysis.learning.devices import get_compute_dtype, get_device
from pdl1_assets.analysis.learning.loop import TrainingCallbacks, TrainingTask, run_training

_WARM_UP_STEPS = 20


@dataclass(frozen=True)
class Stage:
    steps: int
    batch_size: int
    seed: int
    learning_rate: float
    decay_fraction: float
    """The final fraction of the steps, over which the learning rate falls linearly to 0."""
    source_weights: dict[Source, float]

    def create_batches(self, images: Sequence[TrainingImage], teacher: NucleusDetector | None) -> Batches:
        """Label the `images` of the stage's sources with `teacher`, which is left unchanged."""
        images = [image for image in images if image.source in self.source_weights]
        specimens: dict[Source, list[Specimen]] = defaultdict(list)
        labelled = map_blocks(partial(label_image, teacher=teacher), images)
        for image, specimen in zip(images, labelled, strict=True):
            if specimen:
                specimens[image.source].append(specimen)
        return Batches(dict(specimens), self.source_weights, self.batch_size, self.seed)


def _flatten_kernel(kernel: Tensor) -> Tensor:
    return kernel.detach().permute(0, 2, 3, 1).flatten(1)


class _DetectorTrainingTask(TrainingTask):
    def __init__(self, nucleus_detector: NucleusDetector, batches: Batches, stage: Stage) -> None:
        self.steps, self._batches, self._decay_fraction = stage.steps, batches, stage.decay_fraction
        self.learner = self.detector = nucleus_detector
        self._stream: Iterator[Batch] | None = None

        # Muon takes matrices only, so it gets the inner kernels as views of the same memory.
        weights = list(self.detector.parameters())
        kernels = [weight for weight in weights if weight.ndim == 4][1:-1]
        self._matrices = {kernel: _flatten_kernel(kernel) for kernel in kernels}
        others = [weight for weight in weights if weight not in self._matrices]
        self.optimizers = [
            torch.optim.Muon(
                self._matrices.values(),
                stage.learning_rate,
                weight_decay=0.05,
                adjust_lr_fn="match_rms_adamw",
            ),
            torch.optim.AdamW(others, stage.learning_rate, weight_decay=0, fused=True),
        ]

    def get_learning_rate_factor(self, step: int) -> float:
        return min((step + 1) / _WARM_UP_STEPS, 1, (1 - step / self.steps) / self._decay_fraction)

    def backpropagate(self, step: int) -> Iterator[Tensor]:
        device = get_device()
        if self._stream is None:
            self._stream = self._batches.iterate_batches(range(step, self.steps))
        images, targets, twin_indices = (part.to(device, non_blocking=True) for part in next(self._stream))
        has_bfloat16 = device.type == "cuda" or get_compute_dtype() == torch.bfloat16
        with torch.autocast(device.type, torch.bfloat16, enabled=has_bfloat16):
            output = self.detector(images.to(torch.float32, memory_format=torch.channels_last))
        output, targets = output.permute(0, 2, 3, 1).float(), targets.float()
        plain, twins = output[twin_indices], output[len(targets) :]
        # Each image of a pair is the other's target. A one-sided loss drives both outputs down.
        consistency_targets = [
            build_consistency_targets(each, targets[twin_indices]) for each in (plain, twins)
        ]
        loss = compute_detector_loss(torch.cat([output, plain]), torch.cat([targets, *consistency_targets]))
        loss.backward()
        for kernel, matrix in self._matrices.items():
            assert kernel.grad is not None
            matrix.grad = _flatten_kernel(kernel.grad)
        yield loss


def train_detector(
    nucleus_detector: NucleusDetector, batches: Batches, stage: Stage, callbacks: TrainingCallbacks
) -> None:
    """Continue the training of `detector` in place."""
    run_training(
        _DetectorTrainingTask(nucleus_detector.to(get_device()).requires_grad_(True), batches, stage),
        callbacks,
    )
    nucleus_detector.requires_grad_(False)
