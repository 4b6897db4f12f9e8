"""The IC estimate: stain measured over the area of the ROI."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.cell_classes import CellClassifier
from pdl1_assets.domain.measures import Measure
from pdl1_assets.domain.scores import CheckResult, Roi, Score
from pdl1_assets.domain.steps import StepOutput, define_step
from pdl1_assets.domain.tissue import DabConfig, IcConfig, SlidePixels, StainingLimits, StainModel

if TYPE_CHECKING:
    from pdl1_assets.analysis.cells.detector import Detector


@define_step(group="breast")
def ic_estimate(
    tile_store: SlidePixels,
    stain_model: StainModel,
    roi_mask: Roi,
    dab: DabConfig,
    ic: IcConfig,
    scale: Scale,
    load_cell_models: Callable[[], tuple["Detector", CellClassifier]],
) -> StepOutput[Score]:
    """An estimate of IC: the fraction of the ROI that stained cells occupy, immune cells or not."""
    from pdl1_assets.analysis.artefacts.scoring import measure_ic_uncertainty, withhold_doubtful_category
    from pdl1_assets.analysis.tissue.ic_interval import compute_ic_interval
    from pdl1_assets.analysis.tissue.ic_score import compute_ic_score, withhold_tumor_stain_category
    from pdl1_assets.analysis.tissue.immune_cells import estimate_ic
    from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
    from pdl1_assets.reports.previews import render_stain_preview

    geometry = RoiGeometry.from_roi(roi_mask)
    estimate = estimate_ic(tile_store.tiles, geometry, stain_model, dab, ic)
    interval = compute_ic_interval(tile_store.tiles, geometry, estimate, stain_model, dab, ic)
    score = compute_ic_score(estimate, roi_mask, scale, interval)
    score = withhold_doubtful_category(score, measure_ic_uncertainty(estimate, roi_mask), scale)
    tumor_fraction = None
    if score.category in scale.categories[1:]:
        from pdl1_assets.analysis.tissue.tumor_stain import estimate_tumor_stain_fraction

        tumor_fraction = estimate_tumor_stain_fraction(
            tile_store.tiles, geometry, estimate, stain_model, dab, ic, *load_cell_models()
        )
        score = withhold_tumor_stain_category(score, tumor_fraction, scale)
    return StepOutput(
        score,
        score.get_metadata()
        | {"densest_part_percent": estimate.hotspot_percent, "tumor_stain_fraction": tumor_fraction},
        render_stain_preview(tile_store, estimate.stained_fraction, scale.cutoffs[0]),
    )


@ic_estimate.add_check
def scored_region(ic_estimate: Score, roi_mask: Roi, staining_limits: StainingLimits) -> list[CheckResult]:
    """The ROI is large enough, and no distant fragment (possibly control tissue) decides the category."""
    from pdl1_assets.quality.suites import check_region

    return check_region(ic_estimate, roi_mask.area_mm2, staining_limits)


MEASURE = Measure(
    name="ic_estimate",
    label="IC estimate",
    step=ic_estimate,
    limitation="The IC estimate measures stained area, and is not the clinical IC score. "
    "It counts stained tumour cells too, and is indeterminate where they could decide its category.",
    clinical_name="IC",
    reading_prompt="Tumour area occupied by stained immune cells (IC), in percent",
    required_steps=("color_histogram", "slide_embeddings", "slide_prediction"),
    layers=("stain",),
)
