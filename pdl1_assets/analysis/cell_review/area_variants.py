"""The cells that define the tumour area. A sample cannot outline it, so intervals span three versions."""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from pdl1_assets.analysis.cell_review.contributions import Contributions
from pdl1_assets.analysis.cell_review.population import Population
from pdl1_assets.analysis.cell_review.responses import Responses
from pdl1_assets.analysis.cells.neighbourhoods import compute_neighbour_fractions
from pdl1_assets.domain.arrays import BoolArray, FloatArray
from pdl1_assets.domain.cell_classes import PLAUSIBLE_LOGIT_SHIFT, TUMOR

REVIEWED_LOGIT_SHIFT = 1.5
WINDOW_UM = 48
SEED_FRACTIONS = (0.9, 0.4)
"""The best-supported fraction of the tumour cells that defines the most likely area, and the narrow one."""
_PRIOR_PRECISION = 0.25
_NEWTON_STEP_COUNT = 12


def list_area_variants(
    population: Population, responses: Responses, is_sampled: BoolArray | None = None
) -> list[Contributions]:
    """Return the contributions for the most likely tumour area, then those for other plausible ones.

    The answers for the (n,) mask `is_sampled` recalibrate the classifier.
    """
    probabilities, is_answered_tumor = population.probabilities[TUMOR], responses.classes == TUMOR
    is_predicted = population.predicted_classes == TUMOR
    if not population.needs_tumor_area or responses.is_answered.all():
        masks = [is_predicted]
    elif is_sampled is None:
        masks = [is_predicted, *_select_tumor_cells(population, probabilities, PLAUSIBLE_LOGIT_SHIFT)[1:]]
    else:
        logits = logit(probabilities.astype(float).clip(1e-4, 1 - 1e-4))
        intercept, slope = _fit_calibration(logits[is_sampled], is_answered_tumor[is_sampled])
        masks = _select_tumor_cells(population, expit(intercept + slope * logits), REVIEWED_LOGIT_SHIFT)
    variants = [
        population.compute_contributions(np.where(responses.is_answered, is_answered_tumor, mask))
        for mask in masks
    ]
    if len(variants) == 1 or TUMOR in population.ratio.stained_classes:
        return variants
    # Immune cells gather at the tumour's edge, so an area of much the same size may hold far fewer or more.
    likely, narrow, wide = variants
    return [
        likely,
        replace(narrow, denominator=likely.denominator),
        replace(wide, denominator=(likely.denominator + narrow.denominator) / 2),
    ]


def _select_tumor_cells(
    population: Population, probabilities: FloatArray, logit_shift: float
) -> list[BoolArray]:
    """Return (n,) masks for the most likely, the narrow and the wide area.

    A few false tumour cells add much area, so the first two also need tumour among a cell's neighbours.
    """
    nearby = compute_neighbour_fractions(*population.positions_um, probabilities, WINDOW_UM)
    support, tumor_fraction = (probabilities + nearby) / 2, probabilities.mean()
    likely, narrow = np.quantile(support, 1 - tumor_fraction * np.array(SEED_FRACTIONS))
    return [
        support >= likely,
        # Where the classifier says little, no cell stands out from the mean, and the narrow area is empty.
        support >= max(narrow, expit(logit_shift), (1 + tumor_fraction) / 2),
        (support >= likely) | (probabilities >= expit(-logit_shift)),
    ]


def _fit_calibration(logits: FloatArray, is_tumor: BoolArray) -> FloatArray:
    """Return the intercept and slope of a logistic regression, with a weak prior that changes nothing."""
    features, prior = np.column_stack([np.ones(len(logits)), logits]), np.array([0.0, 1.0])
    # Newton's method can overshoot from a steep start.
    coefficients = np.zeros(2)
    for _ in range(_NEWTON_STEP_COUNT):
        fitted = expit(features @ coefficients)
        gradient = features.T @ (is_tumor - fitted) - _PRIOR_PRECISION * (coefficients - prior)
        hessian = (features.T * fitted * (1 - fitted)) @ features + _PRIOR_PRECISION * np.eye(2)
        coefficients += np.linalg.solve(hessian, gradient)
    return coefficients
