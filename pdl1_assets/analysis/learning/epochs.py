"""A training task that runs Adam over shuffled examples for a number of epochs."""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from numpy.random import Generator, default_rng
from torch import Tensor, nn

from pdl1_assets.analysis.learning.devices import use_mixed_precision
from pdl1_assets.analysis.learning.loop import TrainingTask
from pdl1_assets.domain.arrays import IntArray
from pdl1_assets.domain.training import Schedule

# Gradients accumulate over parts of a batch, so that the paper's batch size of 256 fits in memory.
_PART_SIZE = 16
_DECAY_FRACTION = 0.3


class EpochTrainingTask(TrainingTask):
    """Random choices depend only on the seed and the step, so a resumed run equals an uninterrupted one."""

    def __init__(
        self,
        network: nn.Module,
        example_count: int,
        compute_loss: Callable[[Generator, IntArray], Tensor],
        schedule: Schedule,
    ) -> None:
        self._examples, self._mean_loss, self._schedule = example_count, compute_loss, schedule
        self._batches = math.ceil(example_count / schedule.batch_size)
        self.steps = schedule.epochs * self._batches
        self.learner = network
        rate, decay = schedule.learning_rate, schedule.weight_decay
        self.optimizers = [torch.optim.Adam(network.parameters(), rate, weight_decay=decay, fused=True)]

    def get_learning_rate_factor(self, step: int) -> float:
        return min(1, (1 - step / self.steps) / _DECAY_FRACTION)

    def backpropagate(self, step: int) -> Iterator[Tensor]:
        epoch, batch_index = divmod(step, self._batches)
        order = default_rng([self._schedule.seed, 0, epoch]).permutation(self._examples)
        batch = np.array_split(order, self._batches)[batch_index]
        rng = default_rng([self._schedule.seed, 1, step])
        for part in np.array_split(batch, math.ceil(len(batch) / _PART_SIZE)):
            with use_mixed_precision():
                loss = self._mean_loss(rng, part) * len(part) / len(batch)
            loss.backward()
            yield loss.detach()
