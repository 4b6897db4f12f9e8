"""Class a slide's cells, and refit the classes to the cells that a reader has taught.

The refit is a Gaussian process on the classifier's log-odds. Its covariance has a constant and a term in the
embeddings, which act on the whole slide, and a term in the distance, which acts around each taught cell.
"""

import numpy as np

from pdl1_assets.analysis.cell_classes.smoothing import sum_nearby_values
from pdl1_assets.analysis.cell_classes.tumor_area import compute_tumor_area
from pdl1_assets.analysis.cell_review.cell_ids import UNMATCHED, match_positions
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.cell_classes import (
    EMBEDDING_STEP,
    IMMUNE,
    LOG_ODDS_STEP,
    STROMAL,
    TUMOR,
    UNTAUGHT,
    CellClasses,
    CellFeatures,
    TaughtCells,
    compute_probabilities,
    dequantize_values,
    select_classes,
)
from pdl1_assets.domain.cells import Cells

MAX_EXAMPLES_PER_SIDE = 300
_BIAS_VARIANCE, _EMBEDDING_VARIANCE, _LOCAL_VARIANCE = 4.0, 0.8, 8.0
_LOCAL_SIGMA_UM = 24.0
_NEWTON_STEPS, _MAX_LOG_ODDS_STEP = 15, 2.0


def predict_cell_classes(cells: Cells, features: CellFeatures, taught: TaughtCells) -> CellClasses:
    log_odds = dequantize_values(features.log_odds_codes, LOG_ODDS_STEP)
    probabilities = untaught = compute_probabilities(log_odds)
    taught_classes = match_taught_cells(cells, taught)
    if len(taught):
        centres_um = np.column_stack([cells.x_um, cells.y_um])
        embeddings = dequantize_values(features.embedding_codes, EMBEDDING_STEP)
        is_tumor, is_immune, is_stromal = (taught_classes == index for index in (TUMOR, IMMUNE, STROMAL))
        is_untaught = taught_classes == UNTAUGHT
        contrasts = (
            (is_tumor, is_immune | is_stromal, is_untaught),
            (is_immune, is_stromal, is_untaught & (log_odds[:, 0] < 0)),
        )
        for column, masks in zip(log_odds.T, contrasts, strict=True):
            column += _compute_correction(column, embeddings, centres_um, *masks)
        probabilities = compute_probabilities(log_odds, taught_classes)
    tumor_area = compute_tumor_area(cells.x_um, cells.y_um, select_classes(probabilities) == TUMOR)
    # The validation did not cover a refitted classifier.
    is_validated = features.is_validated and not np.isin(taught_classes, (TUMOR, IMMUNE, STROMAL)).any()
    return CellClasses(probabilities, untaught, taught_classes, tumor_area, features.classifier, is_validated)


def match_taught_cells(cells: Cells, taught: TaughtCells) -> IntArray:
    """Return each cell's taught class or UNTAUGHT. A position without a cell nearby is ignored."""
    classes = np.full(len(cells), UNTAUGHT, np.int8)
    indices = match_positions(taught.x_um, taught.y_um, cells.x_um, cells.y_um)
    classes[indices[indices != UNMATCHED]] = taught.classes[indices != UNMATCHED]
    return classes


def _compute_correction(
    log_odds: FloatArray,
    embeddings: FloatArray,
    centres_um: FloatArray,
    is_positive: BoolArray,
    is_negative: BoolArray,
    is_candidate_anchor: BoolArray,
) -> FloatArray | float:
    """Return the posterior mean change of the (n,) `log_odds`, given the taught examples of either side."""
    rng = np.random.default_rng(0)
    positives, negatives = (_thin_examples(rng, centres_um, mask) for mask in (is_positive, is_negative))
    if not len(examples := np.concatenate([positives, negatives])):
        return 0.0
    # Examples of one side alone would move the whole slide to it. Anchors keep their own probability.
    surplus = len(positives) - len(negatives)
    candidates = np.flatnonzero(is_candidate_anchor & (log_odds * surplus < 0))
    anchors = rng.choice(candidates, min(abs(surplus), len(candidates)), replace=False)
    indices = np.concatenate([examples, anchors])
    targets = np.concatenate([is_positive[examples], _compute_sigmoid(log_odds[anchors])])

    covariance = _BIAS_VARIANCE + _EMBEDDING_VARIANCE * (
        embeddings[indices] @ embeddings[indices].T.astype(float)
    )
    squared_distances = np.square(centres_um[examples, None] - centres_um[examples]).sum(axis=2)
    covariance[: len(examples), : len(examples)] += _LOCAL_VARIANCE * np.exp(
        -squared_distances / (2 * _LOCAL_SIGMA_UM**2)
    )
    coefficients = _fit_coefficients(covariance, log_odds[indices], targets)

    local = np.zeros((len(log_odds), 1), np.float32)
    local[examples, 0] = _LOCAL_VARIANCE * coefficients[: len(examples)]
    slopes = (_EMBEDDING_VARIANCE * coefficients @ embeddings[indices]).astype(np.float32)
    correction = embeddings @ slopes + sum_nearby_values(centres_um, local, _LOCAL_SIGMA_UM)[:, 0]
    return np.asarray(correction + float(_BIAS_VARIANCE * coefficients.sum()))


def _thin_examples(rng: np.random.Generator, centres_um: FloatArray, is_example: BoolArray) -> IntArray:
    """Select at most MAX_EXAMPLES_PER_SIDE indices. Single clicks take priority over the cells of a lasso."""
    indices = np.flatnonzero(is_example)
    if len(indices) <= MAX_EXAMPLES_PER_SIDE:
        return indices
    crowding = sum_nearby_values(centres_um[indices], np.ones((len(indices), 1)), 3 * _LOCAL_SIGMA_UM)[:, 0]
    priorities = rng.random(len(indices)) * crowding
    return indices[np.argpartition(priorities, MAX_EXAMPLES_PER_SIDE)[:MAX_EXAMPLES_PER_SIDE]]


def _fit_coefficients(covariance: FloatArray, prior_log_odds: FloatArray, targets: FloatArray) -> FloatArray:
    """Return the a for which `prior_log_odds + covariance @ a` is the posterior mode, by Newton's method."""
    coefficients = np.zeros(len(targets))
    for _ in range(_NEWTON_STEPS):
        probabilities = _compute_sigmoid(prior_log_odds + covariance @ coefficients)
        jacobian = np.eye(len(targets)) + (probabilities * (1 - probabilities))[:, None] * covariance
        step = np.linalg.solve(jacobian, targets - probabilities - coefficients)
        largest_change = float(np.abs(covariance @ step).max())
        coefficients += step / max(1, largest_change / _MAX_LOG_ODDS_STEP)
        if largest_change < LOG_ODDS_STEP:
            break
    return coefficients


def _compute_sigmoid(log_odds: FloatArray) -> FloatArray:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)
