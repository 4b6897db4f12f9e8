"""Estimates that count every cell once, bounded by the classings that the cells without an answer allow."""

import numpy as np

from pdl1_assets.analysis.cell_review.contributions import (
    AS_MEASURED,
    AS_STAINED,
    CLASS_COUNT,
    OUTCOME_COUNT,
    Contributions,
    compute_ratio,
    select_extreme_outcomes,
)
from pdl1_assets.analysis.cell_review.estimate import Estimate
from pdl1_assets.analysis.cell_review.population import AMBIGUOUS, MEMBRANE, Population
from pdl1_assets.analysis.cell_review.responses import Responses
from pdl1_assets.domain.arrays import BoolArray, FloatArray
from pdl1_assets.domain.cell_classes import IMMUNE, PLAUSIBLE_LOGIT_SHIFT, TUMOR

VALIDATED_LOGIT_SHIFT = PLAUSIBLE_LOGIT_SHIFT / 2
# The stain groups, with MEMBRANE split by intensity.
_GROUP_STAINS = np.minimum(np.arange(MEMBRANE + 3), MEMBRANE)
_CALLS, _CLASSES = np.divmod(np.arange(OUTCOME_COUNT), CLASS_COUNT)
_ITERATION_COUNT = 8


def estimate_from_census(
    population: Population, contributions: Contributions, responses: Responses
) -> Estimate:
    """The interval lets each cell without an answer be of any class."""
    is_allowed = _allow_stain_calls(responses)
    return _bound_estimate(population, contributions, responses, [(np.ones(len(population)), is_allowed)])


def estimate_from_classifier(
    population: Population, contributions: Contributions, responses: Responses
) -> Estimate:
    """The interval spans every plausible classing.

    Only the assured part of a cell's probability binds it. Even that may be a macrophage if the cell is
    stained, and a membrane just under the DAB threshold may be stained.
    """
    tumor, immune = population.probabilities[[TUMOR, IMMUNE]]
    assured_tumor, assured_either = compute_assured_weights(tumor), compute_assured_weights(tumor + immune)
    is_allowed = _allow_stain_calls(responses) | np.outer(_GROUP_STAINS == AMBIGUOUS, _CALLS == AS_STAINED)
    is_tumor_or_mimic = (_CLASSES == TUMOR) | np.outer(_GROUP_STAINS == MEMBRANE, _CLASSES == IMMUNE)
    parts = [
        (assured_tumor, is_allowed & is_tumor_or_mimic),
        (assured_either - assured_tumor, is_allowed & np.isin(_CLASSES, (TUMOR, IMMUNE))),
        (1 - assured_either, is_allowed),
    ]
    return _bound_estimate(population, contributions, responses, parts)


def estimate_from_validated_classifier(
    population: Population, contributions: Contributions, responses: Responses
) -> Estimate:
    """The interval shifts the odds of tumour in opposite directions for stained and for unstained cells."""
    totals = _compute_cell_totals(population, contributions, responses)
    values = []
    for sign in (-1, 1):
        probabilities = population.probabilities.copy()
        shifts = sign * VALIDATED_LOGIT_SHIFT * np.where(population.stain_groups == MEMBRANE, 1, -1)
        probabilities[TUMOR] *= np.exp(shifts)
        expected = contributions.compute_expected_totals(probabilities / probabilities.sum(axis=0))
        values.append(
            100 * float(compute_ratio(np.where(responses.is_answered, totals[:2], expected).sum(1)))
        )
    return Estimate(totals.sum(axis=1), (min(values), max(values)), totals[:2])


def compute_assured_weights(probabilities: FloatArray) -> FloatArray:
    """Return each probability with its log-odds lowered by PLAUSIBLE_LOGIT_SHIFT, or 0 if it is under 0.5.

    The cut keeps many improbable cells from adding up to a tumour.
    """
    lowered = probabilities * np.exp(-PLAUSIBLE_LOGIT_SHIFT)
    return np.where(probabilities >= 0.5, lowered / (lowered + (1 - probabilities).clip(0)), 0)


def _allow_stain_calls(responses: Responses) -> BoolArray:
    """Return a (group, OUTCOME_COUNT) mask."""
    return np.asarray((_CALLS == AS_MEASURED) | responses.is_stain_uncertain[_GROUP_STAINS, None])


def _compute_cell_totals(
    population: Population, contributions: Contributions, responses: Responses
) -> FloatArray:
    outcomes = np.where(responses.is_answered, responses.outcomes, population.predicted_classes)
    return contributions.compute_cell_totals(outcomes)


def _bound_estimate(
    population: Population,
    contributions: Contributions,
    responses: Responses,
    parts: list[tuple[FloatArray, BoolArray]],
) -> Estimate:
    """Each of `parts` is an (n,) fraction of every cell, and its allowed (group, OUTCOME_COUNT)."""
    cell_totals = _compute_cell_totals(population, contributions, responses)
    totals, known_totals = cell_totals.sum(axis=1), cell_totals[:, responses.is_answered].sum(axis=1)
    stain_groups = population.stain_groups
    groups = stain_groups + (stain_groups == MEMBRANE) * (population.intensities - 1)
    group_totals = np.concatenate(
        [
            contributions.sum_groups(groups, len(_GROUP_STAINS), weights * ~responses.is_answered)
            for weights, _ in parts
        ]
    )
    is_allowed = np.concatenate([mask for _, mask in parts])

    def find_extreme_value(sign: int) -> float:
        """Dinkelbach's iteration for the extreme of a ratio."""
        ratios = [float(compute_ratio(totals))]
        for _ in range(_ITERATION_COUNT):
            outcomes = select_extreme_outcomes(group_totals, is_allowed, ratios[-1], sign)
            free_totals = group_totals[np.arange(len(outcomes)), outcomes].sum(axis=0)
            ratios.append(float(compute_ratio(known_totals + free_totals)))
        return 100 * sign * max(sign * ratio for ratio in ratios)

    return Estimate(totals, (find_extreme_value(-1), find_extreme_value(1)), cell_totals[:2])
