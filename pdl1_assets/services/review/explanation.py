"""Write the image that explains a slide's TPS*."""

from pathlib import Path

from PIL import Image

from pdl1_assets.assays.loader import load_cell_assay
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.slides import get_slide_status, resolve_slide_id
from pdl1_assets.domain.arrays import LazyImage
from pdl1_assets.domain.scores import Score
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.reports.explanation import render_explanation
from pdl1_assets.services.output_paths import validate_output_path
from pdl1_assets.store.atomic import write_atomically

_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}


def export_explanation(slide: str, output_path: Path) -> None:
    validate_output_path(output_path, *_FORMATS)
    with write_atomically(output_path) as temporary_path:
        render_slide_explanation(slide).save(
            temporary_path, _FORMATS[output_path.suffix.lower()], quality=92, subsampling=0
        )


def render_slide_explanation(slide: str) -> Image.Image:
    """The heading states if the score is not usable, since the image may be shared without context."""
    with open_stored_slide(resolve_slide_id(slide)) as stored, begin_transaction() as db:
        status = get_slide_status(db, stored.slide_id)
        heading = [f"{stored.slide_id}, {status.assay}"]
        if load_cell_assay(status.assay).synthetic:
            heading.append("SYNTHETIC")
        if status.control_role:
            heading.append("A CONTROL: this is no patient's score.")
        if status.status != "scored":
            heading.append(f"{status.status.upper()}: this score may not be used.")
        cells, calls, config = stored.load_classified_cells()
        pixels, score = stored.load("tile_store", LazyImage), stored.load("tps_score", Score)
        return Image.fromarray(render_explanation(pixels, cells, calls, config, score, heading))
