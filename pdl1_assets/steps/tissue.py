"""From the scanner's file to the tissue mask."""

from dataclasses import asdict

from pdl1_assets.domain.arrays import LazyImage
from pdl1_assets.domain.assay import ScanConfig
from pdl1_assets.domain.results import Metadata
from pdl1_assets.domain.slides import Slide, SlideMetadata
from pdl1_assets.domain.steps import StepOutput, define_step
from pdl1_assets.domain.tissue import TILE_STORE_MPP, SlidePixels, Tissue, TissueConfig
from pdl1_assets.reports.previews import GREEN, YELLOW, render_regions_preview
from pdl1_assets.slides.image import SlideImage
from pdl1_assets.slides.metadata import describe_slide_image


@define_step(group="slide")
def slide_metadata(original: SlideImage, slide: Slide, scan: ScanConfig) -> StepOutput[SlideMetadata]:
    """The scan's size and pixel size. A file that cannot be scored is rejected here."""
    metadata = describe_slide_image(original, slide, scan)
    return StepOutput(metadata, asdict(metadata))


@define_step(group="slide")
def tile_store(
    original: SlideImage, slide_metadata: SlideMetadata, color_profile: str
) -> StepOutput[LazyImage]:
    """The slide in sRGB at 1 um a pixel, in zarr. Each tile is 64 um a side."""
    image = original.resample_to_mpp(slide_metadata.mpp, TILE_STORE_MPP)
    metadata: Metadata = {
        "width_um": image.shape[1],
        "height_um": image.shape[0],
        "color_profile": color_profile,
    }
    return StepOutput(image, metadata)


@define_step(group="slide")
def tissue_mask(tile_store: SlidePixels, tissue: TissueConfig) -> StepOutput[Tissue]:
    """The tiles that hold tissue, and not glass, pen or debris."""
    from pdl1_assets.analysis.tissue.mask import compute_area_mm2, find_tissue

    detected = find_tissue(tile_store, tissue)
    return StepOutput(
        detected,
        {
            "tissue_mm2": compute_area_mm2(detected.mask, tile_store.tiles.shape),
            "artefact_mm2": compute_area_mm2(detected.artefact, tile_store.tiles.shape),
            "glass_rgb": ", ".join(f"{level:.0f}" for level in detected.glass),
        },
        render_regions_preview(
            tile_store, [("tissue", GREEN, detected.mask), ("pen or debris", YELLOW, detected.artefact)]
        ),
    )
