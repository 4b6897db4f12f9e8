"""From the tissue and the annotations to the region that is scored."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from pdl1_assets.domain.artefacts import ArtefactMask
from pdl1_assets.domain.regions import AnnotatedRegion, AnnotatedTiles, ControlTissueConfig
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.domain.stages import MIN_ROI_PROBABILITY, RoiPrediction
from pdl1_assets.domain.steps import StepOutput, define_step
from pdl1_assets.domain.tissue import SlidePixels, Tissue
from pdl1_assets.reports.previews import GREEN, YELLOW, render_regions_preview
from pdl1_assets.slides.image import SlideImage

if TYPE_CHECKING:
    from pdl1_assets.analysis.cells.published.roi_classifier import RoiClassifier


@define_step(group="slide")
def slide_annotations(
    slide_metadata: SlideMetadata, drawn: Sequence[AnnotatedRegion]
) -> StepOutput[AnnotatedTiles]:
    """The annotated regions: tumour, control tissue and exclusions."""
    from pdl1_assets.analysis.tissue.roi import rasterize_annotations

    counts = Counter(f"{region.role}_regions" for region in drawn)
    return StepOutput(rasterize_annotations(drawn, slide_metadata), {"regions": len(drawn), **counts})


@define_step(group="slide")
def roi_prediction(
    original: SlideImage,
    slide_metadata: SlideMetadata,
    tissue_mask: Tissue,
    roi_classifier: "RoiClassifier | None",
) -> StepOutput[RoiPrediction]:
    """Each tissue tile's ROI probability from the lab's patch classifier, if the assay selects one."""
    if roi_classifier is None:
        return StepOutput(RoiPrediction(), {"note": "No ROI classifier is chosen for this slide."})
    from pdl1_assets.analysis.cells.published.roi_classifier import predict_roi

    image = original.resample_to_mpp(slide_metadata.mpp, roi_classifier.mpp)
    probability = predict_roi(image, tissue_mask.mask, roi_classifier)
    return StepOutput(
        RoiPrediction(probability), {"tiles_left_out": int((probability < MIN_ROI_PROBABILITY).sum())}
    )


@define_step(group="slide")
def roi_mask(
    tile_store: SlidePixels,
    tissue_mask: Tissue,
    artefact_mask: ArtefactMask,
    slide_annotations: AnnotatedTiles,
    roi_prediction: RoiPrediction,
    control_tissue: ControlTissueConfig,
) -> StepOutput[Roi]:
    """The region that is scored: tissue within any drawn tumour, less artefacts, exclusions and controls."""
    from pdl1_assets.analysis.artefacts.scoring import apply_artefact_mask
    from pdl1_assets.analysis.tissue.roi import select_roi

    image_shape = tile_store.tiles.shape
    roi = select_roi(
        tissue_mask.mask, slide_annotations, control_tissue, image_shape, roi_prediction.rejected_tiles
    )
    roi = apply_artefact_mask(roi, artefact_mask, slide_annotations, image_shape)
    excluded = tissue_mask.mask & ~roi.tiles
    return StepOutput(
        roi,
        {"roi_mm2": roi.area_mm2, "tiles": int(roi.tiles.sum()), "region": roi.region},
        render_regions_preview(
            tile_store, [("ROI", GREEN, roi.tiles), ("tissue left out", YELLOW, excluded)]
        ),
    )
