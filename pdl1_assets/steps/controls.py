"""Control slides, whose check result holds or releases their whole batch."""

from dataclasses import asdict

from pdl1_assets.domain.controls import Control, ControlLimits, ControlReading
from pdl1_assets.domain.regions import AnnotatedTiles
from pdl1_assets.domain.scores import CheckResult
from pdl1_assets.domain.steps import StepOutput, define_step
from pdl1_assets.domain.tissue import DabConfig, SlidePixels, Tissue
from pdl1_assets.quality.suites import check_control


@define_step(group="slide")
def control_reading(
    tile_store: SlidePixels,
    tissue_mask: Tissue,
    slide_annotations: AnnotatedTiles,
    dab: DabConfig,
    control: Control,
) -> StepOutput[ControlReading]:
    """The stain strength of a control slide, over all its tissue except annotated exclusions."""
    from pdl1_assets.analysis.tissue.controls import measure_control_stain

    excluded = slide_annotations.exclude
    tissue = tissue_mask.mask if excluded is None else tissue_mask.mask & ~excluded
    reading = measure_control_stain(tile_store.tiles, tissue, tissue_mask.glass, dab)
    return StepOutput(reading, asdict(reading) | asdict(control))


@control_reading.add_check
def control_stain(
    control_reading: ControlReading, control: Control, control_limits: ControlLimits
) -> list[CheckResult]:
    """A positive control reaches its baseline, and a negative one is clear. If not, its batch is held."""
    return check_control(control_reading, control, control_limits)
