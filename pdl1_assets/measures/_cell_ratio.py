"""Build the step and the check of a measure that is a ratio of two totals over classed cells."""

from pdl1_assets.domain.assay import CellLimits, Scale
from pdl1_assets.domain.cell_classes import CELL_CLASS_STEPS, CellClasses
from pdl1_assets.domain.cell_review import CellRatio, ReviewAnswers
from pdl1_assets.domain.cells import Cells, TpsConfig
from pdl1_assets.domain.measures import Measure
from pdl1_assets.domain.scores import CheckResult, Roi, Score
from pdl1_assets.domain.steps import Step, StepOutput
from pdl1_assets.domain.tissue import DabConfig

_SHARED_LIMITATION = (
    "Only a reader can rule out normal epithelium and in-situ carcinoma. "
    "The interval does not cover the reader's errors or undetected cells."
)


def define_cell_measure(
    *,
    name: str,
    label: str,
    step_name: str,
    definition: str,
    ratio: CellRatio,
    limitation: str,
    reading_prompt: str,
    maximum: float = 100,
    unit: str = "%",
) -> Measure:
    """`definition` describes the asset in the Dagster UI."""

    def compute_score(
        cell_table: Cells,
        cell_classes: CellClasses,
        roi_mask: Roi,
        review_answers: ReviewAnswers,
        tps: TpsConfig,
        dab: DabConfig,
        scale: Scale,
    ) -> StepOutput[Score]:
        from pdl1_assets.analysis.cell_review.population import Population
        from pdl1_assets.analysis.cell_review.scoring import compute_cell_score

        population = Population(cell_table, cell_classes, roi_mask, ratio, tps, dab)
        score, totals = compute_cell_score(population, review_answers, measure, scale)
        return StepOutput(score, score.get_metadata() | totals)

    def check_cells(
        roi_mask: Roi, cell_table: Cells, cell_limits: CellLimits, **scores: Score
    ) -> list[CheckResult]:
        """The cells have a plausible density and size, and no distant fragment decides the category."""
        from pdl1_assets.analysis.cells.counting import get_cells_in_roi
        from pdl1_assets.quality.expectations import evaluate_limits
        from pdl1_assets.quality.suites import list_cell_limits

        areas = cell_table.area_um2[get_cells_in_roi(cell_table, roi_mask)]
        limits = list_cell_limits(areas, roi_mask.area_mm2, cell_limits, scores[step_name])
        return evaluate_limits(f"{name}_cells", limits)

    compute_score.__name__, compute_score.__doc__ = step_name, definition
    check_cells.__name__ = f"{name}_cells"
    check = Step(check_cells, keyword_parameters=(step_name,))
    measure = Measure(
        name=name,
        label=label,
        step=Step(compute_score, "cells", [check]),
        limitation=f"{limitation} {_SHARED_LIMITATION}",
        clinical_name=label,
        reading_prompt=reading_prompt,
        required_steps=CELL_CLASS_STEPS,
        layers=("cells",),
        maximum=maximum,
        unit=unit,
        cell_ratio=ratio,
    )
    return measure
