"""The training loop: it steps a TrainingTask, reports progress, and saves and restores checkpoints."""

import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from pdl1_assets.analysis.learning.devices import Network, get_device
from pdl1_assets.domain.errors import Pdl1Error

State = dict[str, Tensor]


class Checkpoint(Protocol):
    def load(self) -> State | None: ...

    def save(self, state: State) -> None: ...


@dataclass(frozen=True)
class TrainingCallbacks:
    """The callback for progress from 0 to 1, and the checkpoint from which a run can resume."""

    on_progress: Callable[[float], None] = lambda progress: None
    checkpoint: Checkpoint | None = None
    save_every_s: float = 60


class TrainingTask(ABC):
    steps: int
    learner: nn.Module
    """All trainable state apart from the optimizers."""
    optimizers: Sequence[Optimizer]

    @abstractmethod
    def get_learning_rate_factor(self, step: int) -> float:
        """Return the multiplier of each optimizer's base learning rate at `step`."""

    @abstractmethod
    def backpropagate(self, step: int) -> Iterator[Tensor]:
        """Accumulate the gradients of `step` in the optimizers' parameters, and yield its losses."""


def create_seeded_network(build: Callable[[], Network], seed: int) -> Network:
    """Return `build()` with initial weights that depend only on `seed`, on any device."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        return build().to(get_device())


def run_training(task: TrainingTask, callbacks: TrainingCallbacks) -> None:
    checkpoint = callbacks.checkpoint
    saved = checkpoint.load() if checkpoint else None
    saved_at = time.monotonic()
    task.learner.train()
    for step in range(_restore_state(task, saved) if saved else 0, task.steps):
        task.learner.zero_grad()
        if not all([loss.isfinite() for loss in task.backpropagate(step)]):  # noqa: C419 - every part runs
            raise Pdl1Error(f"Training diverged at step {step + 1}. Try a lower learning rate.")
        for optimizer in task.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = optimizer.defaults["lr"] * task.get_learning_rate_factor(step)
            optimizer.step()
        is_last = step + 1 == task.steps
        if checkpoint and (is_last or time.monotonic() - saved_at >= callbacks.save_every_s):
            checkpoint.save(_get_state(task, step + 1))
            saved_at = time.monotonic()
        callbacks.on_progress((step + 1) / task.steps)
    task.learner.eval()


def _get_state(task: TrainingTask, steps_done: int) -> State:
    state = {f"learner/{name}": value for name, value in task.learner.state_dict().items()}
    for index, optimizer in enumerate(task.optimizers):
        for weight, moments in optimizer.state_dict()["state"].items():
            state |= {f"optimizer{index}/{weight}.{name}": value for name, value in moments.items()}
    return state | {"steps_done": torch.tensor(steps_done)}


def _restore_state(task: TrainingTask, state: State) -> int:
    def select_prefix(prefix: str) -> State:
        return {name.removeprefix(prefix): value for name, value in state.items() if name.startswith(prefix)}

    task.learner.load_state_dict(select_prefix("learner/"))
    for index, optimizer in enumerate(task.optimizers):
        weights = [weight for group in optimizer.param_groups for weight in group["params"]]
        moments: dict[int, State] = defaultdict(dict)
        for key, value in select_prefix(f"optimizer{index}/").items():
            weight_index, _, name = key.partition(".")
            weight = weights[int(weight_index)]
            # A fused optimizer needs a weight and its moments to have the same memory layout.
            is_per_element = value.shape == weight.shape
            moments[int(weight_index)][name] = (
                torch.empty_like(weight).copy_(value) if is_per_element else value
            )
        optimizer.load_state_dict(optimizer.state_dict() | {"state": moments})
    return int(state["steps_done"])
