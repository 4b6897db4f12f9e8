"""Export a slide's cells or ROI to a file."""

from pathlib import Path

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.annotation_sets import get_annotation_set
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.slides import get_slide, resolve_slide_id
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.formats.cell_export import write_cells
from pdl1_assets.formats.roi_export import write_roi
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.services.cells.table import load_cell_table
from pdl1_assets.services.output_paths import validate_output_path
from pdl1_assets.store.atomic import write_atomically

SUFFIXES = (".csv", ".parquet", ".geojson")


def export_cells(slide: str, output_path: Path) -> int:
    """Classify the cells with the config of the stored score. Return the number of cells written."""
    validate_output_path(output_path, *SUFFIXES, ".h5ad")
    with open_stored_slide(resolve_slide_id(slide)) as stored:
        table, cells = load_cell_table(stored)
        mpp = stored.load("slide_metadata", SlideMetadata).mpp
    with write_atomically(output_path) as temporary_path:
        write_cells(temporary_path, table, cells, mpp, is_tps_star=stored.has_result("tps_score"))
    return len(cells)


def export_roi(slide: str, output_path: Path) -> float:
    """Return the area of the ROI in mm2."""
    validate_output_path(output_path, *SUFFIXES)
    with open_stored_slide(resolve_slide_id(slide)) as stored:
        roi: Roi = stored.load("roi_mask", Roi)
        metadata = stored.load("slide_metadata", SlideMetadata)
        with begin_transaction() as db:
            regions = get_annotation_set(db, stored.slide_id).regions
            config = load_assay(get_slide(db, stored.slide_id).assay).regions
    with write_atomically(output_path) as temporary_path:
        write_roi(temporary_path, roi, metadata, regions, config)
    return roi.area_mm2
