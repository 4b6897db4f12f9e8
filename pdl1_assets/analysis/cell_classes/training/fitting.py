"""Fit the bundled cell classifier to labelled detections."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn

from pdl1_assets.analysis.cell_classes.graph import (
    KERNEL_COUNT,
    CellGraph,
    build_cell_graph,
    compute_size_context,
)
from pdl1_assets.analysis.cell_classes.network import (
    LAYER_COUNT,
    apply_linear,
    compute_head_inputs,
    run_layers,
    standardize_inputs,
)
from pdl1_assets.analysis.cell_classes.training.fields import LabelledNuclei
from pdl1_assets.analysis.cell_classes.training.labels import IMMUNE_LABEL, STROMAL_LABEL, TUMOR_LABEL
from pdl1_assets.analysis.learning.loop import TrainingCallbacks, TrainingTask, run_training
from pdl1_assets.domain.arrays import FloatArray, IntArray

_WIDTH, _MESSAGE_WIDTH, _EMBEDDING_WIDTH = 32, 16, 8
_CROP_UM, _CROPS_PER_BATCH = 300, 10
_STATISTICS_BATCH_COUNT = 30
_LEARNING_RATE, _WEIGHT_DECAY, _WARMUP_STEPS = 8e-3, 0.05, 20
# Fixation, the scanner's stated pixel size and the detector's outlines all change the apparent sizes.
_LOG_SCALE_MEAN, _LOG_SCALE_SD, _LOG_RADIUS_SD = 0.02, 0.15, 0.04
_MAX_DROPPED_FRACTION = 0.25
_LABEL_ERROR_RATE = 0.02


@dataclass(frozen=True)
class _Batch:
    graph: CellGraph
    labels: IntArray
    loss_weights: FloatArray


def fit_cell_classifier(
    fields: Sequence[LabelledNuclei],
    source_weights: Mapping[str, float],
    steps: int,
    seed: int,
    callbacks: TrainingCallbacks,
) -> dict[str, FloatArray]:
    """Return the weights of a CellClassifier. Each source is sampled in proportion to its weight."""
    task = _ClassifierTrainingTask(fields, source_weights, steps, seed)
    run_training(task, callbacks)
    weights = task.statistics | {name: value.detach().numpy() for name, value in task.weights.items()}
    head_inputs = np.vstack([compute_head_inputs(weights, graph) for graph in task.sample_graphs])
    weights["log_odds_weight"] = np.pad(weights["log_odds_weight"], ((0, len(weights["input_mean"])), (0, 0)))
    return weights | _fit_embedding(head_inputs)


def _fit_embedding(head_inputs: FloatArray) -> dict[str, FloatArray]:
    """Return the linear layer that gives the leading principal components, with a variance of 1."""
    scales = np.ones(head_inputs.shape[1])
    scales[:_WIDTH] = np.sqrt(
        head_inputs[:, _WIDTH:].var(axis=0).sum() / head_inputs[:, :_WIDTH].var(axis=0).sum()
    )
    variances, vectors = np.linalg.eigh(np.cov((head_inputs * scales).T))
    weight = scales[:, None] * vectors[:, -_EMBEDDING_WIDTH:] / np.sqrt(variances[-_EMBEDDING_WIDTH:])
    return {
        "embedding_weight": weight.astype(np.float32),
        "embedding_bias": (-head_inputs.mean(axis=0) @ weight).astype(np.float32),
    }


class _SumNeighbours(torch.autograd.Function):
    """The graph is symmetric, so the sum is its own adjoint."""

    @staticmethod
    def forward(context: Any, values: Tensor, graph: CellGraph) -> Tensor:
        context.graph = graph
        return torch.from_numpy(graph.sum_neighbours(values.detach().numpy()))

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return torch.from_numpy(context.graph.sum_neighbours(gradient.numpy())), None


class _ClassifierTrainingTask(TrainingTask):
    def __init__(
        self, fields: Sequence[LabelledNuclei], source_weights: Mapping[str, float], steps: int, seed: int
    ) -> None:
        self.steps, self._seed = steps, seed
        self._fields = [field for field in fields if field.source in source_weights and field.labels.any()]
        sources = [field.source for field in self._fields]
        rates = np.array([source_weights[source] / sources.count(source) for source in sources])
        self._rates = rates / rates.sum()
        self.sample_graphs = [self._sample_batch(step).graph for step in range(_STATISTICS_BATCH_COUNT)]
        inputs = np.vstack([graph.inputs for graph in self.sample_graphs])
        self.statistics = {"input_mean": inputs.mean(axis=0), "input_sd": inputs.std(axis=0).clip(1e-3)}
        self.learner = self.weights = _create_weights(np.random.default_rng(seed), inputs.shape[1])
        self.optimizers = [
            torch.optim.AdamW(self.learner.parameters(), _LEARNING_RATE, weight_decay=_WEIGHT_DECAY)
        ]

    def get_learning_rate_factor(self, step: int) -> float:
        return min((step + 1) / _WARMUP_STEPS, 1 - step / self.steps)

    def backpropagate(self, step: int) -> Iterator[Tensor]:
        batch, weights = self._sample_batch(step), dict(self.weights.items())
        totals = torch.from_numpy(batch.graph.sum_weights())
        inputs = torch.from_numpy(standardize_inputs(self.statistics, batch.graph.inputs))
        hidden = run_layers(
            weights, inputs, lambda values: _SumNeighbours.apply(values, batch.graph) / totals
        )
        tumor, immune = apply_linear(weights, "log_odds", hidden).sigmoid().T
        is_tumor, is_immune, is_stromal = (
            torch.from_numpy(batch.labels & label > 0) for label in (TUMOR_LABEL, IMMUNE_LABEL, STROMAL_LABEL)
        )
        likelihood = tumor * is_tumor + (1 - tumor) * (immune * is_immune + (1 - immune) * is_stromal)
        loss = -(likelihood + _LABEL_ERROR_RATE).log() @ torch.from_numpy(batch.loss_weights)
        loss.backward()
        yield loss

    def _sample_batch(self, step: int) -> _Batch:
        rng = np.random.default_rng([self._seed, step])
        indices = rng.choice(len(self._fields), _CROPS_PER_BATCH, p=self._rates)
        graphs, labels = zip(*(_sample_crop(rng, self._fields[index]) for index in indices), strict=True)
        # A crop of dense lymphocytes must not outweigh the others.
        weights = np.concatenate([(crop > 0) / np.sqrt(np.count_nonzero(crop) + 50) for crop in labels])
        return _Batch(
            _concatenate_graphs(graphs), np.concatenate(labels), (weights / weights.sum()).astype(np.float32)
        )


def _create_weights(rng: Generator, input_count: int) -> nn.ParameterDict:
    message_width = KERNEL_COUNT * _MESSAGE_WIDTH
    shapes = {"input": (input_count, _WIDTH), "log_odds": (_WIDTH, 2)}
    for layer in range(LAYER_COUNT):
        shapes[f"message{layer}"] = (_WIDTH, message_width)
        shapes[f"neighbour{layer}"] = (message_width, _WIDTH)
        shapes[f"own{layer}"] = (_WIDTH, _WIDTH)
    return nn.ParameterDict(
        {
            f"{name}_{part}": torch.tensor(rng.uniform(-1, 1, size) / np.sqrt(shape[0]), dtype=torch.float32)
            for name, shape in shapes.items()
            for part, size in (("weight", shape), ("bias", shape[1:]))
        }
    )


def _sample_crop(rng: Generator, field: LabelledNuclei) -> tuple[CellGraph, IntArray]:
    """Cut a square around a labelled nucleus, rescale it, and drop some nuclei as a detector would."""
    centres_um = field.nuclei.centres_um
    side_um = np.minimum(field.size_um, _CROP_UM)
    origin_um = centres_um[rng.choice(np.flatnonzero(field.labels))] - side_um * rng.random(2)
    centres_um = centres_um - origin_um.clip(0, field.size_um - side_um)
    is_kept = ((centres_um >= 0) & (centres_um <= side_um)).all(axis=1)
    is_kept &= rng.random(len(is_kept)) > rng.uniform(-_MAX_DROPPED_FRACTION, _MAX_DROPPED_FRACTION)
    scale = rng.lognormal(_LOG_SCALE_MEAN, _LOG_SCALE_SD)
    centres_um = centres_um[is_kept] * scale
    radii_um = field.nuclei.radii_um[is_kept] * scale * rng.lognormal(0, _LOG_RADIUS_SD)
    context = compute_size_context(centres_um, radii_um)
    return build_cell_graph(centres_um, radii_um, context, tuple(side_um * scale)), field.labels[is_kept]


def _concatenate_graphs(graphs: Sequence[CellGraph]) -> CellGraph:
    offsets = np.cumsum([0, *(len(graph.inputs) for graph in graphs[:-1])], dtype=np.int32)
    return CellGraph(
        np.vstack([graph.inputs for graph in graphs]),
        np.cumsum(np.concatenate([[0], *(np.diff(graph.row_starts) for graph in graphs)])),
        np.concatenate([graph.neighbours + offset for graph, offset in zip(graphs, offsets, strict=True)]),
        np.vstack([graph.edge_weights for graph in graphs]),
    )
