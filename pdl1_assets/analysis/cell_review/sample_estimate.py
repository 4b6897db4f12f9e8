"""The design-weighted estimate from a stratified sample, and its 95% interval.

The interval is a Bayesian bootstrap within strata. For each end, the strata share one pseudo-answer with the
most adverse outcome, as in the Clopper-Pearson interval. Without it, unanimous answers would give no width.
"""

from dataclasses import dataclass

import numpy as np

from pdl1_assets.analysis.cell_review.contributions import (
    CLASS_COUNT,
    DENOMINATOR,
    NUMERATOR,
    OUTCOME_COUNT,
    Contributions,
    compute_ratio,
    select_extreme_outcomes,
)
from pdl1_assets.analysis.cell_review.design import STRATUM_COUNT, Design, select_sampled_cells
from pdl1_assets.analysis.cell_review.estimate import Estimate
from pdl1_assets.analysis.cell_review.population import Population
from pdl1_assets.analysis.cell_review.responses import Responses
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray

PSEUDO_ANSWER_COUNT = 1.0
_REPLICATE_COUNT = 1000
_MAX_WEIGHT_COUNT = 10**7
_TINY_WEIGHT = 1e-6


@dataclass(frozen=True)
class Sample:
    """One entry per cell of the ROI."""

    strata: IntArray
    is_answered: BoolArray
    is_skipped: BoolArray

    @property
    def unanswered_fraction(self) -> float:
        """The skipped fraction of the sample, or that of the cells in unanswered strata if larger."""
        skipped_fraction = self.is_skipped.sum() / max((self.is_skipped | self.is_answered).sum(), 1)
        has_answers = np.bincount(self.strata[self.is_answered], minlength=STRATUM_COUNT) > 0
        return float(max(skipped_fraction, 1 - has_answers[self.strata].mean()))


def select_sample(population: Population, design: Design, responses: Responses) -> Sample:
    strata = design.strata[population.indices]
    is_sampled = select_sampled_cells(strata, design.rank_cells(population.indices), responses.is_presented)
    return Sample(strata, is_sampled & responses.is_answered, is_sampled & ~responses.is_answered)


@dataclass(frozen=True)
class _Stratum:
    """Totals are (OUTCOME_COUNT, TOTAL_COUNT): what the cells add if all have that outcome."""

    undrawn_totals: FloatArray
    skipped_totals: FloatArray
    answered_totals: FloatArray
    """With a first axis over the answered cells."""
    outcomes: IntArray
    undrawn_count: int
    skipped_count: int
    frequencies: FloatArray
    """Of each outcome, among the answers or else by the classifier."""
    is_allowed: BoolArray

    def compute_totals(
        self, weights: FloatArray, adverse_outcome: int | None = None, adverse_weights: FloatArray | float = 0
    ) -> FloatArray:
        """Return (replicate, TOTAL_COUNT) totals for the (replicate, answer) `weights`.

        An outcome's fraction of each total is weighted by the cells' values, since large cells are more
        often tumour. Skipped cells have `adverse_outcome`, or the mean outcome if that is None.
        """
        is_adverse = np.arange(OUTCOME_COUNT) == adverse_outcome
        used = np.flatnonzero((self.frequencies > 0) | is_adverse)
        values, undrawn = self.answered_totals[:, used], self.undrawn_totals[used]
        own_values = values * (self.outcomes[:, None] == used)[..., None]
        mean = undrawn / max(self.undrawn_count, 1)
        pseudo_weights = _TINY_WEIGHT * self.frequencies[used] + np.outer(adverse_weights, is_adverse[used])
        matching = np.tensordot(weights, own_values, 1) + pseudo_weights[..., None] * mean
        overall = np.tensordot(weights, values, 1) + pseudo_weights.sum(axis=1)[:, None, None] * mean
        skipped = (self.frequencies if adverse_outcome is None else is_adverse) @ self.skipped_totals
        estimated = (undrawn * matching / np.maximum(overall, 1e-30)).sum(axis=1)
        return np.asarray(own_values.sum(axis=(0, 1)) + skipped + estimated)


def estimate_from_sample(
    population: Population, contributions: Contributions, sample: Sample, responses: Responses
) -> Estimate:
    strata = _summarize_strata(population, contributions, sample, responses)
    totals = np.sum([s.compute_totals(np.ones((1, len(s.outcomes))))[0] for s in strata.values()], axis=0)
    ratio = float(compute_ratio(totals))
    low, high = (_compute_bound([*strata.values()], ratio, sign) for sign in (-1, 1))
    class_frequencies = np.zeros((CLASS_COUNT, STRATUM_COUNT))
    for index, stratum in strata.items():
        class_frequencies[:, index] = stratum.frequencies.reshape(-1, CLASS_COUNT).sum(axis=0)
    cell_totals = contributions.compute_expected_totals(class_frequencies[:, sample.strata])
    return Estimate(totals, (low, high), cell_totals)


def _summarize_strata(
    population: Population, contributions: Contributions, sample: Sample, responses: Responses
) -> dict[int, _Stratum]:
    answered = np.flatnonzero(sample.is_answered)
    groups = sample.strata + STRATUM_COUNT * sample.is_skipped
    groups[answered] = 2 * STRATUM_COUNT + np.arange(len(answered))
    group_count = 2 * STRATUM_COUNT + len(answered)
    totals, sizes = contributions.sum_groups(groups, group_count), np.bincount(groups, minlength=group_count)
    is_uncertain = responses.is_stain_uncertain[population.stain_groups]
    may_overrule = np.bincount(sample.strata, is_uncertain, STRATUM_COUNT) > np.bincount(
        sample.strata, ~is_uncertain, STRATUM_COUNT
    )
    strata = {}
    for index in np.flatnonzero(np.bincount(sample.strata)).tolist():
        members = np.flatnonzero(sample.strata[answered] == index)
        outcomes = responses.outcomes[answered[members]]
        known = outcomes if len(outcomes) else population.predicted_classes[sample.strata == index]
        strata[index] = _Stratum(
            totals[index],
            totals[STRATUM_COUNT + index],
            totals[2 * STRATUM_COUNT + members],
            outcomes,
            int(sizes[index]),
            int(sizes[STRATUM_COUNT + index]),
            np.bincount(known, minlength=OUTCOME_COUNT) / len(known),
            (np.arange(OUTCOME_COUNT) < CLASS_COUNT) | may_overrule[index],
        )
    return strata


def _compute_bound(strata: list[_Stratum], ratio: float, sign: int) -> float:
    """Return the lower (`sign` -1) or upper (1) end of the interval around the estimate `ratio`, per 100."""
    adverse_outcomes = [
        int(select_extreme_outcomes(s.undrawn_totals + s.skipped_totals, s.is_allowed, ratio, sign))
        for s in strata
    ]
    influences = np.zeros(len(strata))
    for index, (stratum, outcome) in enumerate(zip(strata, adverse_outcomes, strict=True)):
        change = stratum.undrawn_totals[outcome] - stratum.frequencies @ stratum.undrawn_totals
        if len(stratum.outcomes):
            influences[index] = abs(change[NUMERATOR] - ratio * change[DENOMINATOR]) / len(stratum.outcomes)
    pseudo_counts = PSEUDO_ANSWER_COUNT * influences / max(influences.sum(), 1e-30)
    answer_count = sum(len(stratum.outcomes) for stratum in strata)
    replicate_count = int(np.clip(_MAX_WEIGHT_COUNT / max(answer_count, 1), 100, _REPLICATE_COUNT))
    rng, replicates = np.random.default_rng(0), []
    for stratum, outcome, pseudo_count in zip(strata, adverse_outcomes, pseudo_counts, strict=True):
        count = len(stratum.outcomes)
        # A shape under 1 adds variance: for few undrawn cells, and as Bessel's correction for few answers.
        shape = max(stratum.undrawn_count / (stratum.undrawn_count + count + 1), 0.05)
        shape *= max(1 - 1 / max(count, 1), 0.5)
        weights = rng.gamma(shape, size=(replicate_count, count))
        # A skipped cell stands for as many undrawn cells as an answered one. A stratum without answers is
        # wholly adverse.
        unknown_count = stratum.skipped_count if count else 1
        adverse_weights = rng.gamma(shape * unknown_count + pseudo_count, size=replicate_count)
        replicates.append(stratum.compute_totals(weights, outcome, adverse_weights))
    return 100 * float(np.quantile(compute_ratio(np.sum(replicates, axis=0)), 0.5 + sign * 0.475))
