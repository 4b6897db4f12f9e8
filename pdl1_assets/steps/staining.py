"""The slide's stain model, staining quality and non-specific stain."""

from dataclasses import asdict

from pdl1_assets.domain.artefacts import ARTEFACT_MPP, ArtefactConfig, ArtefactMask
from pdl1_assets.domain.scores import CheckResult
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.domain.steps import StepOutput, define_step
from pdl1_assets.domain.tissue import DabConfig, SlidePixels, Staining, StainingLimits, StainModel, Tissue
from pdl1_assets.quality.suites import check_staining
from pdl1_assets.reports.previews import MAGENTA, YELLOW, render_regions_preview


@define_step(group="slide")
def stain_model(tile_store: SlidePixels, tissue_mask: Tissue) -> StepOutput[StainModel]:
    """The slide's glass, its haematoxylin and DAB vectors, and the strength of its counterstain."""
    from pdl1_assets.analysis.tissue.stain_model import estimate_stain_model

    model = estimate_stain_model(tile_store.tiles, tissue_mask)
    return StepOutput(
        model,
        {
            "haematoxylin_vector": ", ".join(f"{density:.3f}" for density in model.haematoxylin),
            "dab_vector": ", ".join(f"{density:.3f}" for density in model.dab),
            "counterstain": model.counterstain,
        },
    )


@define_step(group="slide")
def stain_quality(
    slide_metadata: SlideMetadata,
    tile_store: SlidePixels,
    tissue_mask: Tissue,
    stain_model: StainModel,
    dab: DabConfig,
) -> StepOutput[Staining]:
    """Stain colour, background, counterstain and focus, measured on a sample of the tissue."""
    from pdl1_assets.analysis.tissue.staining import measure_staining

    measured = measure_staining(tile_store, tissue_mask, stain_model, dab, slide_metadata.mpp)
    return StepOutput(measured, asdict(measured))


@stain_quality.add_check
def staining(stain_quality: Staining, staining_limits: StainingLimits) -> list[CheckResult]:
    """The slide is H-DAB, in focus, and free of background and nuclear stain. One that fails is held."""
    return check_staining(stain_quality, staining_limits)


@define_step(group="slide")
def artefact_mask(
    tile_store: SlidePixels, tissue_mask: Tissue, stain_model: StainModel, artefacts: ArtefactConfig
) -> StepOutput[ArtefactMask]:
    """Non-specific stain, which no score counts, and doubtful stain, which must not decide a category."""
    from pdl1_assets.analysis.artefacts.detection import detect_artefacts
    from pdl1_assets.analysis.tissue.grid import UM2_PER_MM2

    mask = detect_artefacts(tile_store, tissue_mask.mask, stain_model, artefacts)
    square_mm2 = ARTEFACT_MPP**2 / UM2_PER_MM2
    regions = [("non-specific stain", MAGENTA, mask.excluded), ("doubtful stain", YELLOW, mask.doubtful)]
    return StepOutput(
        mask,
        {
            "excluded_mm2": int(mask.excluded.sum()) * square_mm2,
            "doubtful_mm2": int(mask.doubtful.sum()) * square_mm2,
        },
        render_regions_preview(tile_store, regions, ARTEFACT_MPP),
    )
