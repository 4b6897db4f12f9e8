"""A reader's answers, matched to the cells of an ROI."""

from dataclasses import dataclass

import numpy as np

from pdl1_assets.analysis.cell_review.cell_ids import UNMATCHED, match_positions
from pdl1_assets.analysis.cell_review.contributions import AS_MEASURED, AS_STAINED, AS_UNSTAINED, CLASS_COUNT
from pdl1_assets.analysis.cell_review.population import AMBIGUOUS, STAIN_GROUP_COUNT, Population
from pdl1_assets.domain.arrays import BoolArray, IntArray
from pdl1_assets.domain.cell_classes import IMMUNE, TUMOR
from pdl1_assets.domain.cell_review import UNANSWERED, ReviewAnswers


@dataclass(frozen=True)
class Responses:
    outcomes: IntArray
    """(n,) outcomes, or UNANSWERED."""
    is_drawn: BoolArray
    is_presented: BoolArray
    """Drawn no later than the last answered cell. Such a cell without an answer was skipped."""
    is_stain_uncertain: BoolArray
    """Per stain group, whether this reader may overrule the measured stain."""
    has_stain_call: BoolArray

    @property
    def is_answered(self) -> BoolArray:
        return np.asarray(self.outcomes != UNANSWERED)

    @property
    def classes(self) -> IntArray:
        return np.where(self.is_answered, self.outcomes % CLASS_COUNT, UNANSWERED)


def match_answers(population: Population, answers: ReviewAnswers) -> Responses:
    rows = match_positions(answers.x_um, answers.y_um, population.cells.x_um, population.cells.y_um)
    # The extra element maps UNMATCHED to itself.
    index_by_row = np.full(len(population.cells) + 1, UNMATCHED)
    index_by_row[population.indices] = np.arange(len(population))
    indices = index_by_row[rows]
    is_inside, has_class = indices != UNMATCHED, answers.classes != UNANSWERED

    answered = indices[is_inside & has_class]
    classes, positives = (values[is_inside & has_class] for values in (answers.classes, answers.positives))
    has_call = (positives != UNANSWERED) & np.isin(classes, (TUMOR, IMMUNE))
    is_overruled = has_call & (positives != population.is_stained[classes, answered])
    calls = np.where(is_overruled, np.where(positives == 1, AS_STAINED, AS_UNSTAINED), AS_MEASURED)
    outcomes = np.full(len(population), UNANSWERED)
    outcomes[answered] = calls * CLASS_COUNT + classes
    overruled_groups = population.stain_groups[answered[is_overruled]]
    is_stain_uncertain = np.bincount(overruled_groups, minlength=STAIN_GROUP_COUNT) > 0
    is_stain_uncertain[AMBIGUOUS] |= has_call.any()

    last_answered = np.flatnonzero(answers.is_drawn & has_class).max(initial=-1)
    is_drawn, is_presented, has_stain_call = np.zeros((3, len(population)), bool)
    has_stain_call[answered] = has_call
    is_drawn[indices[is_inside & answers.is_drawn]] = True
    is_presented[indices[is_inside & answers.is_drawn & (np.arange(len(answers)) <= last_answered)]] = True
    return Responses(outcomes, is_drawn, is_presented, is_stain_uncertain, has_stain_call)
