"""The colour histogram of Cignoni et al. (2024)."""

from pdl1_assets.domain.scores import Histogram, Roi
from pdl1_assets.domain.steps import StepOutput, define_step
from pdl1_assets.domain.tissue import SlidePixels


@define_step(group="breast")
def color_histogram(tile_store: SlidePixels, roi_mask: Roi) -> StepOutput[Histogram]:
    """The percentage of ROI pixels at each CIEDE2000 distance from DAB's brown, in 100 bins."""
    from pdl1_assets.analysis.weak_labels import histogram

    percent = histogram.compute_color_histogram(tile_store.tiles, roi_mask.mask)
    near_brown = float(percent[: histogram.NEAR_BROWN_BINS].sum())
    return StepOutput(Histogram(percent), {"percent_near_brown": near_brown})
