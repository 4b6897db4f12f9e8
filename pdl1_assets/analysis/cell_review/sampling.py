"""Draw the cells that a reader is asked to class."""

import numpy as np

from pdl1_assets.analysis.cell_review.cell_ids import compute_cell_ids
from pdl1_assets.analysis.cell_review.contributions import (
    CLASS_COUNT,
    DENOMINATOR,
    NUMERATOR,
    Contributions,
    compute_ratio,
)
from pdl1_assets.analysis.cell_review.design import (
    MAX_BINS_PER_STAIN_GROUP,
    STRATUM_COUNT,
    Design,
    stratify_cells,
)
from pdl1_assets.analysis.cell_review.population import STAIN_GROUP_COUNT, Population
from pdl1_assets.analysis.cell_review.responses import match_answers
from pdl1_assets.domain.arrays import FloatArray, IntArray
from pdl1_assets.domain.cell_classes import TUMOR
from pdl1_assets.domain.cell_review import DEFAULT_SAMPLE_SIZE, UNANSWERED, ReviewAnswers, ReviewSample

CELLS_PER_STRATUM = 5
CLASSIFIER_WEIGHT = 0.9
"""The allocation mixes the classifier's probabilities with this weight, and _UNINFORMED with the rest."""
PROPORTIONAL_FRACTION, AREA_PROPORTIONAL_FRACTION = 0.1, 0.35
"""This part of the sample is spread evenly, to count tumour cells and to check the stain calls. The second
value is for a measure of area, whose variance alone would send every cell to the stained strata."""
_UNINFORMED = np.array([0.5, 0.25, 0.2, 0.05])
_PRIOR_ANSWER_COUNT = 6


def draw_review_sample(
    population: Population, answers: ReviewAnswers, count: int = DEFAULT_SAMPLE_SIZE, seed: int = 0
) -> ReviewSample:
    """Draw up to `count` cells that `answers` does not list as drawn. `seed` applies to the first draw."""
    if not len(population):
        return ReviewSample(np.empty(0, np.intp), answers.design or b"")
    contributions = population.compute_contributions(population.predicted_classes == TUMOR)
    responses = match_answers(population, answers)
    if answers.design:
        design = Design.decode(answers.design, population.cells, answers.mpp)
    else:
        design = _create_design(population, contributions, seed, answers.mpp)
    strata, ranks = design.strata[population.indices], design.rank_cells(population.indices)
    sampled_classes = np.where(responses.is_drawn, responses.classes, UNANSWERED)
    shares = _allocate_sample(population, contributions, strata, STRATUM_COUNT, sampled_classes)
    # Each next cell is the one that lowers the variance most. A stratum's first cell precedes all others.
    candidates = np.flatnonzero(~responses.is_drawn & (ranks < count + responses.is_drawn.sum()))
    gains = shares[strata[candidates]] / np.sqrt(ranks[candidates] * (ranks[candidates] + 1) + 1e-12)
    drawn = candidates[np.argsort(-gains, kind="stable")[:count]]
    return ReviewSample(population.indices[drawn], design.encode())


def _create_design(population: Population, contributions: Contributions, seed: int, mpp: float) -> Design:
    cells, no_answers = population.cells, np.full(len(population), UNANSWERED)
    groups = population.stain_groups
    shares = _allocate_sample(population, contributions, groups, STAIN_GROUP_COUNT, no_answers)
    expected_counts = np.minimum(shares * DEFAULT_SAMPLE_SIZE, np.bincount(groups, minlength=len(shares)))
    strata = stratify_cells(
        population.table_stain_groups,
        population.classes.tumor_probability,
        population.indices,
        np.rint(expected_counts / CELLS_PER_STRATUM).clip(1, MAX_BINS_PER_STAIN_GROUP).astype(np.intp),
    )
    return Design(compute_cell_ids(cells.x_um, cells.y_um), strata, seed, mpp)


def _allocate_sample(
    population: Population,
    contributions: Contributions,
    strata: IntArray,
    stratum_count: int,
    answered_classes: IntArray,
) -> FloatArray:
    """Return each stratum's fraction of the sample: Neyman's allocation for the linearised ratio."""
    sizes = np.bincount(strata, minlength=stratum_count)
    predicted = np.column_stack([np.bincount(strata, p, stratum_count) for p in population.probabilities])
    prior = CLASSIFIER_WEIGHT * predicted / sizes.clip(1)[:, None] + (1 - CLASSIFIER_WEIGHT) * _UNINFORMED
    frequencies = _PRIOR_ANSWER_COUNT * prior
    is_answered = answered_classes != UNANSWERED
    np.add.at(frequencies, (strata[is_answered], answered_classes[is_answered]), 1)
    frequencies /= frequencies.sum(axis=1, keepdims=True)
    totals = contributions.sum_groups(strata, stratum_count)[:, :CLASS_COUNT]
    ratio = compute_ratio(np.einsum("sc,sct->t", frequencies, totals))
    residuals = totals[..., NUMERATOR] - ratio * totals[..., DENOMINATOR]
    residuals -= (frequencies * residuals).sum(axis=1, keepdims=True)
    deviations = np.sqrt((frequencies * residuals**2).sum(axis=1))
    neyman = deviations / max(deviations.sum(), 1e-9)
    fraction = AREA_PROPORTIONAL_FRACTION if population.ratio.weight == "area" else PROPORTIONAL_FRACTION
    shares = (1 - fraction) * neyman + fraction * sizes / sizes.sum()
    return np.asarray(shares / shares.sum())
