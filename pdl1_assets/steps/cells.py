"""Detect every nucleus and measure its stain."""

from typing import TYPE_CHECKING

from pdl1_assets.domain.cells import CELL_MPP, PUBLISHED_PIPELINE_MPP, Cells, MembraneConfig
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.domain.steps import StepOutput, define_step
from pdl1_assets.domain.tissue import DabConfig, StainModel, Tissue
from pdl1_assets.reports.previews import render_cells_preview
from pdl1_assets.slides.image import SlideImage

if TYPE_CHECKING:
    from pdl1_assets.analysis.cells.pipeline import CellPipeline


@define_step(group="lymphoma")
def cell_table(
    original: SlideImage,
    slide_metadata: SlideMetadata,
    tissue_mask: Tissue,
    stain_model: StainModel,
    chain: "CellPipeline",
    membrane: MembraneConfig,
    dab: DabConfig,
) -> StepOutput[Cells]:
    """Every nucleus in the tissue, with its outline, its area and its DAB by compartment."""
    from pdl1_assets.analysis.cells.pipeline import run_cell_pipeline

    image, fine_image = (
        original.resample_to_mpp(slide_metadata.mpp, mpp) for mpp in (CELL_MPP, PUBLISHED_PIPELINE_MPP)
    )
    cells = run_cell_pipeline(image, fine_image, tissue_mask, stain_model, chain, membrane, dab)
    return StepOutput(cells, {"cells": len(cells)}, render_cells_preview(image, cells))
