"""Detect, segment and measure a slide's cells with the stages that its assay selects."""

from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING

from pdl1_assets.analysis.blocks import Window
from pdl1_assets.analysis.cells import detection
from pdl1_assets.analysis.cells.detection import collect_cells, read_window
from pdl1_assets.analysis.cells.detector import Detector
from pdl1_assets.analysis.cells.int8_detector import Int8Detector
from pdl1_assets.analysis.cells.membrane import accept_broad_ridges, measure_cell_stain
from pdl1_assets.analysis.cells.nuclei import find_nuclei
from pdl1_assets.analysis.cells.outlines import Nuclei
from pdl1_assets.analysis.cells.published.brown import compute_published_brown_fractions
from pdl1_assets.domain.arrays import FloatArray, LazyImage
from pdl1_assets.domain.cells import CELL_MPP, PUBLISHED_PIPELINE_MPP, Cells, MembraneConfig
from pdl1_assets.domain.tissue import DabConfig, StainModel, Tissue

if TYPE_CHECKING:
    from pdl1_assets.analysis.cells.published.cfcrn import Cfcrn
    from pdl1_assets.analysis.cells.published.masks import Segmenter

_ZOOM = round(CELL_MPP / PUBLISHED_PIPELINE_MPP)
_PUBLISHED_BLOCK_PX = 768


@dataclass(frozen=True)
class CellPipeline:
    detector: "Detector | Cfcrn"
    segmenter: "Segmenter | None" = None
    """None keeps the nucleus detector's outlines."""
    published_brown: bool = False

    def limit_threads(self) -> AbstractContextManager[None]:
        """Give torch one thread per block, without importing it for a pipeline that does not use it."""
        if isinstance(self.detector, Int8Detector) and self.segmenter is None:
            return nullcontext()
        from pdl1_assets.analysis.learning.devices import use_torch_threads

        return use_torch_threads(1)


def run_cell_pipeline(
    image: LazyImage,
    fine_image: LazyImage,
    tissue: Tissue,
    stain_model: StainModel,
    pipeline: CellPipeline,
    membrane: MembraneConfig,
    dab: DabConfig,
) -> Cells:
    """`image` is at CELL_MPP. Only the published stages read `fine_image`, at PUBLISHED_PIPELINE_MPP."""
    reads_fine_image = pipeline.segmenter or pipeline.published_brown

    def measure_window(window: Window) -> tuple[Nuclei, dict[str, FloatArray]]:
        rgb = read_window(image, window, tissue.glass)
        if reads_fine_image:
            rows, columns = (slice(span.start * _ZOOM, span.stop * _ZOOM) for span in window)
            fine = read_window(fine_image, (rows, columns), tissue.glass)
        if isinstance(pipeline.detector, Detector):
            nuclei = find_nuclei(rgb, tissue.glass, pipeline.detector, counterstain=stain_model.counterstain)
            points_px = nuclei.centres_um / PUBLISHED_PIPELINE_MPP
        else:
            from pdl1_assets.analysis.cells.published.cfcrn import detect_centres

            points_px = detect_centres(fine, pipeline.detector)
        if pipeline.segmenter:
            from pdl1_assets.analysis.cells.published.masks import outline_points

            nuclei = outline_points(fine, points_px, pipeline.segmenter)
        stain_columns = measure_cell_stain(rgb, stain_model, nuclei, membrane, dab)
        if pipeline.published_brown:
            # The published rule has no density threshold to vary.
            names = ("brown_fraction", "brown_fraction_low", "brown_fraction_high")
            stain_columns |= dict.fromkeys(names, compute_published_brown_fractions(fine, nuclei))
        return nuclei, stain_columns

    block_px = _PUBLISHED_BLOCK_PX if reads_fine_image else detection.BLOCK_PX
    with pipeline.limit_threads():
        cells = collect_cells(image.shape, tissue, measure_window, block_px)
    return cells if pipeline.published_brown else accept_broad_ridges(cells)
