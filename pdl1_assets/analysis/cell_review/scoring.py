"""Score a ratio measure from the best evidence at hand, and decide whether the score may be used."""

from dataclasses import dataclass, replace

import numpy as np

from pdl1_assets.analysis.artefacts.scoring import measure_ratio_uncertainty, withhold_doubtful_category
from pdl1_assets.analysis.cell_review.area_variants import list_area_variants
from pdl1_assets.analysis.cell_review.classings import (
    compute_assured_weights,
    estimate_from_census,
    estimate_from_classifier,
    estimate_from_validated_classifier,
)
from pdl1_assets.analysis.cell_review.contributions import DENOMINATOR, NUMERATOR
from pdl1_assets.analysis.cell_review.design import Design
from pdl1_assets.analysis.cell_review.estimate import Estimate, merge_estimates
from pdl1_assets.analysis.cell_review.population import Population
from pdl1_assets.analysis.cell_review.responses import Responses, match_answers
from pdl1_assets.analysis.cell_review.sample_estimate import estimate_from_sample, select_sample
from pdl1_assets.analysis.cells.tps_score import MIN_CELLS_TO_COMPARE
from pdl1_assets.analysis.tissue.pieces import count_influential_pieces
from pdl1_assets.analysis.tissue.roi_geometry import get_tile_indices
from pdl1_assets.domain.arrays import BoolArray
from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.cell_classes import TUMOR
from pdl1_assets.domain.cell_review import MIN_ANSWER_COUNT, ReviewAnswers
from pdl1_assets.domain.measures import Measure
from pdl1_assets.domain.results import Metadata
from pdl1_assets.domain.scores import Score, format_interval

MIN_CENSUS_FRACTION = 0.5
MAX_UNANSWERED_FRACTION = 0.1
"""With more, a review is usable only if its interval, which allows them any class, spans no cut-off."""
MIN_CONTRADICTING_COUNT = 10
"""This many answers without a tumour cell withhold an automatic score."""
MIN_TUMOR_ANSWER_COUNT = 5
"""With fewer, a sample gives no reliable tumour cell count."""
MIN_OWN_BROWN_FRACTION = 0.5
"""Stain on less of a cell's circumference may belong to a neighbouring cell."""


@dataclass(frozen=True)
class _Evidence:
    estimate: Estimate
    answer_count: int = 0
    """0 for an automatic estimate."""
    doubt: str | None = None
    """Why the estimate may not be used."""


def compute_cell_score(
    population: Population, answers: ReviewAnswers, measure: Measure, scale: Scale
) -> tuple[Score, Metadata]:
    """Return the score, and the totals behind it."""
    score, min_count = Score(measure.name, population.roi.region), population.ratio.min_tumor_cell_count
    metadata: Metadata = {"cells_in_roi": len(population)}
    if len(population) < min_count:
        reason = (
            f"Too few cells: {len(population)} were found, and {measure.label} needs {min_count} tumour "
            "cells. Scan more tissue, or check the pixel size and any drawn regions."
        )
        return replace(score, reason=reason), metadata
    evidence = _select_evidence(population, answers, measure, scale)
    estimate, is_reviewed = evidence.estimate, evidence.answer_count > 0
    metadata |= {
        "answers": evidence.answer_count,
        "tumor_cells": round(estimate.tumor_cell_count),
        "numerator": float(estimate.totals[NUMERATOR]),
        "denominator": float(estimate.totals[DENOMINATOR]),
    }
    if evidence.doubt:
        score = replace(score, provisional=True, reason=evidence.doubt)
        if not estimate.tumor_cell_count:
            return score, metadata
    elif round(estimate.tumor_cell_count) < min_count:
        reason = (
            f"Too few tumour cells: the review gives about {estimate.tumor_cell_count:.0f}, and "
            f"{measure.label} needs {min_count}. Scan more tissue, or review more cells."
        )
        return replace(score, reason=reason, reviewed=True), metadata
    value, low, high = (min(number, measure.maximum) for number in (estimate.value, *estimate.interval))
    score = replace(
        score,
        value=value,
        ci_low=low,
        ci_high=high,
        borderline=scale.spans_cutoff(low, high),
        reviewed=is_reviewed and not score.provisional,
    )
    if not score.provisional:
        score = _add_category(score, population, estimate, measure, scale)
    return score, metadata


def _select_evidence(
    population: Population, answers: ReviewAnswers, measure: Measure, scale: Scale
) -> _Evidence:
    """Prefer the narrowest usable review. An unusable one still overrules the classifier."""
    responses, min_count = match_answers(population, answers), population.ratio.min_tumor_cell_count
    sample_answer_count, reviews = 0, []
    if responses.is_answered.mean() >= MIN_CENSUS_FRACTION:
        variants = list_area_variants(population, responses)
        estimate = merge_estimates([estimate_from_census(population, v, responses) for v in variants])
        has_minimum = int(np.sum(responses.classes == TUMOR)) >= min_count
        doubt = _describe_unanswered_doubt(
            estimate, 1 - responses.is_answered.mean(), scale, has_minimum=has_minimum
        )
        reviews.append(_Evidence(estimate, int(responses.is_answered.sum()), doubt))
    if answers.design and not responses.is_answered.all():
        design = Design.decode(answers.design, population.cells, answers.mpp)
        sample = select_sample(population, design, responses)
        if (sample_answer_count := int(sample.is_answered.sum())) >= MIN_ANSWER_COUNT:
            variants = list_area_variants(population, responses, sample.is_answered)
            estimate = merge_estimates(
                [estimate_from_sample(population, variant, sample, responses) for variant in variants]
            )
            has_minimum = round(estimate.tumor_cell_count) >= min_count
            doubt = _describe_unanswered_doubt(
                estimate, sample.unanswered_fraction, scale, has_minimum=has_minimum
            )
            doubt = doubt or _describe_denominator_doubt(population, estimate, responses, sample.is_answered)
            reviews.append(_Evidence(estimate, sample_answer_count, doubt))
    if usable := [review for review in reviews if not review.doubt]:
        best = min(usable, key=lambda review: float(np.ptp(review.estimate.interval)))
        return replace(
            best, doubt=_describe_neighbour_stain_doubt(population, best.estimate, responses, scale)
        )
    if reviews:
        return reviews[-1]
    automatic = _estimate_automatically(population, responses, measure, scale)
    if not automatic.doubt:
        return automatic
    if responses.is_answered.any() and answers.design:
        progress = f"The random sample has {sample_answer_count} answers, and needs {MIN_ANSWER_COUNT}."
    elif responses.is_answered.any():
        progress = "The cells that were classed are not a random sample."
    else:
        return automatic
    return replace(automatic, doubt=f"{automatic.doubt} {progress}")


def _estimate_automatically(
    population: Population, responses: Responses, measure: Measure, scale: Scale
) -> _Evidence:
    variants, min_count = list_area_variants(population, responses), population.ratio.min_tumor_cell_count
    drawn_classes = responses.classes[responses.is_drawn & responses.is_answered]
    if is_validated := population.classes.is_validated:
        estimate = merge_estimates([estimate_from_validated_classifier(population, variants[0], responses)])
        assured_count = estimate.tumor_cell_count
    else:
        estimate = merge_estimates([estimate_from_classifier(population, v, responses) for v in variants])
        assured = compute_assured_weights(population.probabilities[TUMOR])
        assured_count = np.where(responses.is_answered, responses.classes == TUMOR, assured).sum()
    low, high = (min(bound, measure.maximum) for bound in estimate.interval)
    if not is_validated and scale.spans_cutoff(low, high):
        doubt = (
            f"The category depends on the cells' classes: {measure.label} could be "
            f"{format_interval(low, high)}{measure.suffix}."
        )
    elif assured_count < min_count:
        doubt = (
            f"{measure.label} needs {min_count} tumour cells, and the classifier is not sure of that many."
        )
    elif len(drawn_classes) >= MIN_CONTRADICTING_COUNT and TUMOR not in drawn_classes:
        doubt = "No answered cell is tumour."
    else:
        doubt = None
    return _Evidence(estimate, doubt=doubt)


def _describe_unanswered_doubt(
    estimate: Estimate, unanswered_fraction: float, scale: Scale, *, has_minimum: bool
) -> str | None:
    if unanswered_fraction <= MAX_UNANSWERED_FRACTION:
        return None
    if scale.spans_cutoff(*estimate.interval):
        return (
            f"{unanswered_fraction:.0%} of the cells to review have no answer, and could change the category."
        )
    if not has_minimum:
        return f"{unanswered_fraction:.0%} of the cells to review have no answer, and few others are tumour."
    return None


def _describe_denominator_doubt(
    population: Population, estimate: Estimate, responses: Responses, is_sampled: BoolArray
) -> str | None:
    count, min_count = np.sum(responses.classes[is_sampled] == TUMOR), population.ratio.min_tumor_cell_count
    # By the rule of three, the sample may have missed this many tumour cells.
    missed_count = float(3 * np.sum(~is_sampled) / np.sum(is_sampled))
    if round(estimate.tumor_cell_count) >= min_count:
        is_settled = population.ratio.weight == "area"
    else:
        is_settled = estimate.tumor_cell_count + missed_count < min_count
    if is_settled or count >= MIN_TUMOR_ANSWER_COUNT:
        return None
    return (
        f"The random sample has {count} tumour cells, and needs {MIN_TUMOR_ANSWER_COUNT}. "
        "A drawn tumour region makes them more frequent."
    )


def _describe_neighbour_stain_doubt(
    population: Population, estimate: Estimate, responses: Responses, scale: Scale
) -> str | None:
    """Require stain calls for a positive TPS that partial membranes amid stained immune cells produce."""
    ratio, is_stained = population.ratio, population.is_stained[TUMOR]
    is_tps = ratio.stained_classes == (TUMOR,) and ratio.weight == "count"
    if not is_tps or estimate.value < scale.cutoffs[0] or estimate.totals[NUMERATOR] >= is_stained.sum() / 2:
        return None
    is_stained_tumor = is_stained & (responses.classes == TUMOR)
    is_partial = population.cells.brown_fraction[population.indices] < MIN_OWN_BROWN_FRACTION
    if np.sum(is_stained_tumor & is_partial & ~responses.has_stain_call) <= is_stained_tumor.sum() / 2:
        return None
    return (
        "Most stained cells are not tumour, and the partial stain on the tumour cells may be theirs. "
        "Fill in `positive` for each tumour cell, by its own membrane, and import the file again."
    )


def _add_category(
    score: Score, population: Population, estimate: Estimate, measure: Measure, scale: Scale
) -> Score:
    """Add the category, with the doubts that possible control tissue and doubtful stain raise."""
    roi, (numerators, denominators) = population.roi, estimate.cell_totals
    # Stain that only the reader saw has no position, so it is spread evenly.
    numerators = numerators if numerators.any() else denominators
    numerators = numerators * estimate.value * denominators.sum() / max(numerators.sum(), 1e-9)
    tile_indices = get_tile_indices(*population.positions_um, roi.mask.shape)
    tile_totals = np.array(
        [np.bincount(tile_indices, values, roi.mask.size) for values in (numerators, denominators, None)]
    )

    def compute_value(tiles: BoolArray) -> float | None:
        numerator, denominator, cell_count = tile_totals @ tiles.ravel()
        if cell_count < MIN_CELLS_TO_COMPARE:
            return None
        # Pieces without tumour have no score. Then the other pieces supply it all, as a control would.
        return float(numerator / denominator) if denominator else 0.0

    category = scale.get_category(min(estimate.value, measure.maximum))
    piece_count = count_influential_pieces(roi, category, compute_value, scale)
    points, total = numerators / denominators.sum(), float(denominators.sum())
    uncertainty = measure_ratio_uncertainty(population.cells, population.indices, points, total, roi, measure)
    score = replace(score, category=category, deciding_pieces=piece_count)
    return withhold_doubtful_category(score, uncertainty, scale, measure.maximum, measure.suffix)
