"""A small graph network from the geometry of nuclei to their classes. It never sees a pixel or a stain."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pdl1_assets.analysis.cell_classes.graph import KERNEL_COUNT, NEIGHBOUR_RADIUS_UM, CellGraph
from pdl1_assets.domain.arrays import FloatArray

LAYER_COUNT = 2
RECEPTIVE_RADIUS_UM = (LAYER_COUNT + 1) * NEIGHBOUR_RADIUS_UM
_MAX_STANDARD_SCORE = 5


def standardize_inputs(weights: Mapping[str, FloatArray], inputs: FloatArray) -> FloatArray:
    scores = (inputs - weights["input_mean"]) / weights["input_sd"]
    return scores.clip(-_MAX_STANDARD_SCORE, _MAX_STANDARD_SCORE)


def apply_linear(weights: Mapping[str, Any], name: str, values: Any) -> Any:
    return values @ weights[f"{name}_weight"] + weights[f"{name}_bias"]


def run_layers(weights: Mapping[str, Any], inputs: Any, average_neighbours: Callable[[Any], Any]) -> Any:
    """Return (n, width) activations. All arguments use NumPy arrays, or all use torch tensors."""
    hidden = apply_linear(weights, "input", inputs).clip(min=0)
    for layer in range(LAYER_COUNT):
        messages = apply_linear(weights, f"message{layer}", hidden).clip(min=0)
        averages = average_neighbours(messages.reshape(len(hidden), KERNEL_COUNT, -1))
        update = apply_linear(weights, f"neighbour{layer}", averages.reshape(len(hidden), -1))
        hidden = hidden + (update + apply_linear(weights, f"own{layer}", hidden)).clip(min=0)
    return hidden


def compute_head_inputs(weights: Mapping[str, FloatArray], graph: CellGraph) -> FloatArray:
    """Return the activations and the standardised inputs, for the layers `log_odds` and `embedding`."""
    inputs, totals = standardize_inputs(weights, graph.inputs), graph.sum_weights()
    return np.hstack(
        [run_layers(weights, inputs, lambda values: graph.sum_neighbours(values) / totals), inputs]
    )
