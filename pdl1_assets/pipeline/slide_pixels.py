"""Open a slide's tile store, rebuild it from the scan, and keep all tile stores within their size limit."""

import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.results import get_results
from pdl1_assets.db.slides import get_slide, list_slides_by_id
from pdl1_assets.domain.arrays import LazyImage
from pdl1_assets.domain.errors import ErrorCode, InputError
from pdl1_assets.domain.method_versions import METHOD_VERSIONS
from pdl1_assets.domain.results import Result
from pdl1_assets.domain.slides import ImageGeometry, Slide
from pdl1_assets.domain.tissue import TILE_STORE_MPP, SlidePixels, Tissue
from pdl1_assets.pipeline.inputs import open_source_image, require_unchanged_file, resolve_color_profile_input
from pdl1_assets.slides.image import SlideImage
from pdl1_assets.store import pixel_cache
from pdl1_assets.store.integrity import is_intact
from pdl1_assets.store.results import StoredResult, get_slide_directory

if TYPE_CHECKING:
    from pdl1_assets.store.tiles import TileStore

TILE_STORE = "tile_store"
_MAX_LISTING_TIME_FRACTION = 0.02
_MAX_UNTHROTTLED_ENTRY_COUNT = 100

_run_stores: ContextVar[dict[str, "TileStore"] | None] = ContextVar("run_stores", default=None)
_next_listing_time = 0.0


@contextmanager
def share_decoded_pixels() -> Iterator[None]:
    """Within the block, the steps of a slide reuse the pixels that an earlier step decoded."""
    previous = _run_stores.get()
    _run_stores.set({} if previous is None else previous)
    try:
        yield
    finally:
        if previous is None:
            release_decoded_pixels()
        _run_stores.set(previous)


def release_decoded_pixels() -> None:
    """Later steps read the tile store's files instead."""
    while stores := _run_stores.get():
        stores.popitem()[1].release()


def save_slide_pixels(slide_id: str, results: Mapping[str, Result], image: LazyImage) -> None:
    """`results` has the planned result of `tile_store`, with its metadata."""
    _open_store(slide_id, results).replace_files(image)


def load_slide_pixels(
    slide_id: str, results: Mapping[str, Result], *, with_glass: bool = False
) -> SlidePixels:
    """Nothing is read or rebuilt until pixels are. Then a missing or changed scan raises InputError."""
    directory, store = get_slide_directory(slide_id), _open_store(slide_id, results)
    pixel_cache.mark_cache_used(slide_id)
    if with_glass:
        pixels = store.open_scan_pixels()
    elif (mask := results.get("tissue_mask")) and mask.outcome == "computed":
        tissue: Tissue = StoredResult(directory, mask.asset, mask.fingerprint, Tissue).load()
        pixels = store.open_tissue_pixels(tissue.mask)
    else:
        pixels = store.open_tissue_pixels(np.zeros((0, 0), bool))
    zarr_path = pixel_cache.get_zarr_store_path(slide_id, results[TILE_STORE].fingerprint)
    if zarr_path.exists() and is_intact(zarr_path):
        from pdl1_assets.store.zarr_tiles import open_zarr_pixels

        return open_zarr_pixels(zarr_path, pixels)
    return pixels


def find_rebuild_obstacle(slide_id: str) -> str | None:
    """Return why the slide's tile store could not be rebuilt from its scan, or None."""
    with begin_transaction() as db:
        slides, results = list_slides_by_id(db, [slide_id]), get_results(db, slide_id)
    if not slides:
        return None
    try:
        _require_scan(slides[0])
        if TILE_STORE in results and results[TILE_STORE].outcome == "computed":
            if results[TILE_STORE].provenance[TILE_STORE]["version"] == METHOD_VERSIONS[TILE_STORE]:
                _require_same_profile(results)
            else:
                with _open_scan(slide_id, results):
                    pass
    except (InputError, OSError) as error:
        return str(error)
    return None


def enforce_cache_limit(used_slide_id: str) -> None:
    """Remove the least recently used stores that can be rebuilt, other than that of `used_slide_id`."""
    global _next_listing_time
    if (start := time.monotonic()) < _next_listing_time:
        return
    entries = pixel_cache.list_cache_entries()
    if len(entries) > _MAX_UNTHROTTLED_ENTRY_COUNT:
        _next_listing_time = start + (time.monotonic() - start) / _MAX_LISTING_TIME_FRACTION
    excess_bytes = sum(entry.size_bytes for entry in entries) - pixel_cache.get_cache_limit_bytes()
    for entry in entries:
        if excess_bytes <= 0:
            return
        if entry.slide_id == used_slide_id:
            continue
        if find_rebuild_obstacle(entry.slide_id):
            # So that the next call tries the others first. A changed scan is hashed for each try.
            pixel_cache.mark_cache_used(entry.slide_id)
        else:
            pixel_cache.remove_cache(entry.slide_id)
            excess_bytes -= entry.size_bytes


def _open_store(slide_id: str, results: Mapping[str, Result]) -> "TileStore":
    from pdl1_assets.store.tiles import TileStore

    result, stores = results[TILE_STORE], _run_stores.get()
    directory = pixel_cache.get_cache_directory(slide_id)
    key = f"{directory} {result.fingerprint}"
    if stores and (store := stores.get(key)):
        return store
    height, width = (
        round(float(result.facts[name] or 0) / TILE_STORE_MPP) for name in ("height_um", "width_um")
    )
    store = TileStore(
        directory,
        result.fingerprint,
        (height, width, 3),
        partial(_open_scan, slide_id, dict(results)),
        partial(_finish_write, slide_id),
        keep_decoded=stores is not None,
    )
    if stores is not None:
        release_decoded_pixels()
        stores[key] = store
    return store


def _finish_write(slide_id: str) -> None:
    if not get_slide_directory(slide_id).exists():  # erased meanwhile
        pixel_cache.remove_cache(slide_id)
    enforce_cache_limit(slide_id)


@contextmanager
def _open_scan(slide_id: str, results: Mapping[str, Result]) -> Iterator[LazyImage]:
    """Yield the pixels that the result of `tile_store` was computed from, or raise InputError."""
    with begin_transaction() as db:
        slide = get_slide(db, slide_id)
    _require_scan(slide)
    _require_same_profile(results)
    with open_source_image(slide) as image:
        _require_same_reading(image, results)
        yield image.resample_to_mpp(float(results["slide_metadata"].facts["mpp"] or 0), TILE_STORE_MPP)


def _require_scan(slide: Slide) -> None:
    try:
        require_unchanged_file(slide)
    except (InputError, OSError) as error:
        raise InputError(
            f"The scan {slide.path} is missing, unreadable or changed, so its pixels cannot be read again. "
            "Put the original file back, and run `pdl1 rescore` on the slide.",
            ErrorCode.DAMAGED,
        ) from error


def _require_same_profile(results: Mapping[str, Result]) -> None:
    recorded = results[TILE_STORE].provenance[TILE_STORE].get("color_profile")
    if resolve_color_profile_input(results["slide_metadata"].facts).identity != recorded:
        raise InputError("The scanner's ICC profile has changed. Run `pdl1 rescore` on the slide.")


def _require_same_reading(image: SlideImage, results: Mapping[str, Result]) -> None:
    """Release 0.1.0 applied neither ICC profiles nor EXIF orientations, and read one scene."""
    has_new_profile = image.levels[0].color_transform and "color_profile" not in results[TILE_STORE].facts
    if has_new_profile or image.geometry != ImageGeometry.from_mapping(results["slide_metadata"].facts):
        raise InputError("This release reads the scan differently. Run `pdl1 rescore` on the slide.")
