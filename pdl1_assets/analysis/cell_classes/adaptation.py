"""Adapt a cell classifier to a lab: refit its last layer to the lab's labels, starting from its weights."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from pdl1_assets.analysis.cell_classes.features import visit_head_inputs
from pdl1_assets.domain.arrays import FloatArray, IntArray
from pdl1_assets.domain.cell_classes import IMMUNE, TUMOR, CellClassifier
from pdl1_assets.domain.cells import Cells

_WEIGHT_PRIOR_SD, _BIAS_PRIOR_SD = 0.15, 1.0
_MAX_SLIDE_WEIGHT = 200
"""In cells. One slide with a large lasso or a census must not outweigh the others."""


@dataclass(frozen=True)
class SlideExamples:
    head_inputs: FloatArray
    classes: IntArray
    """(n,) TUMOR, IMMUNE or STROMAL."""


def extract_head_inputs(
    cells: Cells, size_um: tuple[float, float], classifier: CellClassifier, indices: IntArray
) -> FloatArray:
    """Return the input of the last layer for the unique rows `indices` of `cells`."""
    positions = np.full(len(cells), -1)
    positions[indices] = np.arange(len(indices))
    extracted = np.empty((len(indices), len(classifier.weights["log_odds_weight"])), np.float32)

    def store_block(block_indices: IntArray, head_inputs: FloatArray) -> None:
        is_selected = positions[block_indices] >= 0
        extracted[positions[block_indices[is_selected]]] = head_inputs[is_selected]

    visit_head_inputs(cells, size_um, classifier, store_block)
    return extracted


def adapt_classifier(base: CellClassifier, slides: Sequence[SlideExamples]) -> CellClassifier:
    classes = np.concatenate([slide.classes for slide in slides])
    design = np.column_stack([np.vstack([slide.head_inputs for slide in slides]), np.ones(len(classes))])
    weights = np.concatenate(
        [np.full(len(slide.classes), min(1, _MAX_SLIDE_WEIGHT / len(slide.classes))) for slide in slides]
    )
    tumor, immune = np.vstack([base.weights["log_odds_weight"], base.weights["log_odds_bias"]]).T
    head = np.column_stack(
        [
            _fit_logistic(design, classes == TUMOR, weights, tumor),
            _fit_logistic(design, classes == IMMUNE, weights * (classes != TUMOR), immune),
        ]
    ).astype(np.float32)
    return CellClassifier(base.weights | {"log_odds_weight": head[:-1], "log_odds_bias": head[-1]})


def _fit_logistic(
    design: FloatArray, targets: np.ndarray, weights: FloatArray, prior_mean: FloatArray
) -> FloatArray:
    """Return the posterior mode under a Gaussian prior. The last column of `design` is the constant."""
    prior_sd = np.append(np.full(len(prior_mean) - 1, _WEIGHT_PRIOR_SD), _BIAS_PRIOR_SD)

    def compute_loss(scores: FloatArray) -> tuple[float, FloatArray]:
        log_odds = design @ (prior_mean + prior_sd * scores)
        loss = weights @ (np.logaddexp(0, log_odds) - targets * log_odds) + scores @ scores / 2
        return float(loss), prior_sd * ((weights * (expit(log_odds) - targets)) @ design) + scores

    scores = minimize(compute_loss, np.zeros(len(prior_mean)), jac=True, method="L-BFGS-B").x
    return np.asarray(prior_mean + prior_sd * scores)
