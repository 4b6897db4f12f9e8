"""Prune the previews of a small scan, which would outweigh it, and render them again on demand.

A pruned preview is an empty file. Rendering repeats its step, so a large scan keeps its previews.
"""

from contextlib import ExitStack, suppress

from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.pipeline.graph import STEPS
from pdl1_assets.pipeline.runner import SlidePlanner, get_stored_result
from pdl1_assets.pipeline.slide_pixels import share_decoded_pixels
from pdl1_assets.pipeline.stored_slide import StoredSlide
from pdl1_assets.reports.previews import encode_preview_jpeg
from pdl1_assets.slides.files import list_slide_files

MAX_FRACTION_OF_SCAN = 0.15


def prune_previews(slide_id: str) -> int:
    """Return the bytes freed. Call it only if the slide's pixels can be rebuilt."""
    freed_bytes = 0
    # Nothing is pruned if the slide was erased, or if its assay is gone.
    with begin_transaction() as db, suppress(Pdl1Error, OSError):
        planner = SlidePlanner(db, slide_id)
        paths = StoredSlide(slide_id, planner.results).get_preview_paths()
        sizes = {asset: path.stat().st_size for asset, path in paths.items()}
        scan_bytes = sum(part.stat().st_size for part in list_slide_files(planner.slide.path).parts)
        if sum(sizes.values()) > MAX_FRACTION_OF_SCAN * scan_bytes:
            for asset in (asset for asset in sizes if _is_up_to_date(planner, asset)):
                get_stored_result(STEPS[asset], slide_id, planner.results[asset]).save_preview(b"")
                freed_bytes += sizes[asset]
    return freed_bytes


def load_preview(stored: StoredSlide, asset: str) -> bytes:
    """Return the JPEG of `asset`, which is in `stored.get_preview_paths()`."""
    if jpeg := stored.get_preview_paths()[asset].read_bytes():
        return jpeg
    with begin_transaction() as db, share_decoded_pixels(), ExitStack() as resources:
        planner = SlidePlanner(db, stored.slide_id)
        if not _is_up_to_date(planner, asset):
            raise Pdl1Error(
                f"The image of {asset} was pruned. `pdl1 rescore {stored.slide_id}` renders it again."
            )
        step = STEPS[asset]
        jpeg = encode_preview_jpeg(step.compute(**planner.load_inputs(step, resources)).preview)
        get_stored_result(step, stored.slide_id, planner.results[asset]).save_preview(jpeg)
    return jpeg


def _is_up_to_date(planner: SlidePlanner, asset: str) -> bool:
    return (
        asset in STEPS and planner.plan_result(STEPS[asset]).fingerprint == planner.results[asset].fingerprint
    )
