"""Run the cell classifier over a slide, block by block."""

from collections.abc import Callable

import numpy as np

from pdl1_assets.analysis.blocks import map_blocks
from pdl1_assets.analysis.cell_classes.graph import build_cell_graph, compute_size_context
from pdl1_assets.analysis.cell_classes.network import RECEPTIVE_RADIUS_UM, apply_linear, compute_head_inputs
from pdl1_assets.domain.arrays import FloatArray, IntArray
from pdl1_assets.domain.cell_classes import (
    EMBEDDING_STEP,
    LOG_ODDS_STEP,
    CellClassifier,
    CellFeatures,
    quantize_values,
)
from pdl1_assets.domain.cells import Cells

BLOCK_UM = 1536


def compute_cell_features(
    cells: Cells, size_um: tuple[float, float], classifier: CellClassifier
) -> CellFeatures:
    """`size_um` is the image's width and height."""
    log_odds, embeddings = (
        np.empty((len(cells), len(classifier.weights[f"{name}_bias"])), np.int8)
        for name in ("log_odds", "embedding")
    )

    def store_block(indices: IntArray, head_inputs: FloatArray) -> None:
        log_odds[indices] = quantize_values(
            apply_linear(classifier.weights, "log_odds", head_inputs), LOG_ODDS_STEP
        )
        embeddings[indices] = quantize_values(
            apply_linear(classifier.weights, "embedding", head_inputs), EMBEDDING_STEP
        )

    visit_head_inputs(cells, size_um, classifier, store_block)
    return CellFeatures(log_odds, embeddings, classifier.name, classifier.is_validated)


def visit_head_inputs(
    cells: Cells,
    size_um: tuple[float, float],
    classifier: CellClassifier,
    visit: Callable[[IntArray, FloatArray], None],
) -> None:
    """Call `visit`, on several threads, with each block's rows of `cells` and their `compute_head_inputs`."""
    centres_um = np.column_stack([cells.x_um, cells.y_um])
    context = compute_size_context(centres_um, cells.radii_um)

    def visit_block(block: tuple[IntArray, tuple[int, int]]) -> None:
        indices, position = block
        is_inside = (centres_um[indices].clip(0) // BLOCK_UM == position).all(axis=1)
        if is_inside.any():
            graph = build_cell_graph(centres_um[indices], cells.radii_um[indices], context[indices], size_um)
            visit(indices[is_inside], compute_head_inputs(classifier.weights, graph)[is_inside])

    blocks = [
        (strip[indices], (column, row))
        for row, strip in enumerate(_split_with_halo(cells.y_um))
        for column, indices in enumerate(_split_with_halo(cells.x_um[strip]))
    ]
    list(map_blocks(visit_block, blocks))


def _split_with_halo(coordinates_um: FloatArray) -> list[IntArray]:
    """Return the indices within RECEPTIVE_RADIUS_UM of each span of BLOCK_UM."""
    return [
        np.flatnonzero(np.abs(coordinates_um - (start + BLOCK_UM / 2)) <= BLOCK_UM / 2 + RECEPTIVE_RADIUS_UM)
        for start in range(0, int(coordinates_um.max(initial=0)) + 1, BLOCK_UM)
    ]
