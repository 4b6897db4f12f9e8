"""TPS*, after Yan et al. (2024)."""

from pdl1_assets.domain.assay import CellLimits, Scale
from pdl1_assets.domain.cell_classes import CELL_CLASS_STEPS
from pdl1_assets.domain.cells import Cells, TpsConfig
from pdl1_assets.domain.measures import Measure
from pdl1_assets.domain.scores import CheckResult, Roi, Score
from pdl1_assets.domain.steps import StepOutput, define_step
from pdl1_assets.domain.tissue import SlidePixels


@define_step(group="lymphoma")
def tps_score(
    tile_store: SlidePixels, roi_mask: Roi, cell_table: Cells, tps: TpsConfig, scale: Scale
) -> StepOutput[Score]:
    """TPS*: the positive fraction of the k largest nuclei in the ROI, after excluding the m largest."""
    from pdl1_assets.analysis.artefacts.scoring import measure_tps_uncertainty, withhold_doubtful_category
    from pdl1_assets.analysis.cells.counting import classify_cells
    from pdl1_assets.analysis.cells.tps_score import compute_tps_star_score
    from pdl1_assets.reports.explanation import render_explanation

    calls = classify_cells(cell_table, roi_mask, tps)
    score = compute_tps_star_score(cell_table, calls, roi_mask, tps, scale)
    score = withhold_doubtful_category(score, measure_tps_uncertainty(cell_table, calls, roi_mask), scale)
    counts = {
        "cells_in_roi": int(calls.in_roi.sum()),
        "counted": int(calls.selected.sum()),
        "counted_positive": int((calls.selected & calls.positive).sum()),
    }
    return StepOutput(
        score, score.get_metadata() | counts, render_explanation(tile_store, cell_table, calls, tps, score)
    )


@tps_score.add_check
def cell_counts(
    tps_score: Score, roi_mask: Roi, cell_table: Cells, tps: TpsConfig, cell_limits: CellLimits
) -> list[CheckResult]:
    """There are enough cells for TPS*, of a plausible density and size. A slide that fails is held."""
    from pdl1_assets.analysis.cells.counting import get_cells_in_roi
    from pdl1_assets.analysis.cells.tps import get_min_cell_count
    from pdl1_assets.quality.suites import check_cells

    areas = cell_table.area_um2[get_cells_in_roi(cell_table, roi_mask)]
    return check_cells(areas, roi_mask.area_mm2, get_min_cell_count(tps), cell_limits, tps_score)


MEASURE = Measure(
    name="tps_star",
    label="TPS*",
    step=tps_score,
    limitation="TPS* picks tumour cells by their size. It stands in for TPS in DLBCL only.",
    clinical_name="TPS",
    reading_prompt="Tumour cells with membrane stain (TPS), in percent",
    required_steps=CELL_CLASS_STEPS,
    layers=("cells",),
)
