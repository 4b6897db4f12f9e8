"""The slide image layer. It reads only the pyramid of the scanned area, never a label or macro image."""

import weakref
from contextlib import ExitStack, suppress
from pathlib import Path

import cv2
import numpy as np
import simplejpeg

from pdl1_assets.domain.arrays import LazyImage, RgbArray
from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.slides import Slide, SlideMetadata, get_resampled_shape
from pdl1_assets.domain.tissue import OVERVIEW_MPP, TILE_STORE_MPP, SlidePixels
from pdl1_assets.pipeline.inputs import open_source_image
from pdl1_assets.pipeline.stored_slide import StoredSlide
from pdl1_assets.reports.previews import render_thumbnail
from pdl1_assets.slides.image import Level, ResampledLevel, select_level
from pdl1_assets.store.atomic import write_atomically
from pdl1_assets.store.results import get_slide_directory
from pdl1_assets.viewer.layers.tiling import LockedLruCache, get_level_shape, get_tile_window

THUMBNAIL_PX = 160
GLASS_VALUE = 245
MIN_OVERVIEW_MPP = 0.9 * OVERVIEW_MPP


class ImageLayer:
    """The source file's pyramid. The tile store adds a missing overview, and stands in for a missing file."""

    def __init__(self, slide: Slide, stored: StoredSlide) -> None:
        self.metadata: SlideMetadata = stored.load("slide_metadata", SlideMetadata)
        self._levels: list[Level] = []
        with suppress(InputError, OSError):
            resources = ExitStack()
            image = resources.enter_context(open_source_image(slide))
            weakref.finalize(self, _close_resources, resources)
            # Results of an earlier version may come from another image in the file, or another orientation.
            if image.geometry == self.metadata.geometry:
                self._levels += image.levels
        self.has_original = bool(self._levels)
        has_overview = any(level.downsample * self.metadata.mpp > MIN_OVERVIEW_MPP for level in self._levels)
        if (stored.has_result("tile_store") and not has_overview) or not self.has_original:
            pixels: SlidePixels = stored.load("tile_store", LazyImage)
            if not self.has_original:
                self._levels.append(_create_level(pixels.tiles, TILE_STORE_MPP / self.metadata.mpp))
            self._levels.append(_create_level(pixels.overview, OVERVIEW_MPP / self.metadata.mpp))

    def get_level(self, pyramid_level: int) -> ResampledLevel:
        shape = get_level_shape((self.metadata.height_px, self.metadata.width_px), pyramid_level)
        return ResampledLevel(select_level(self._levels, 2**pyramid_level), shape)

    def render_tile(self, pyramid_level: int, column: int, row: int) -> bytes:
        level = self.get_level(pyramid_level)
        return encode_jpeg(level[get_tile_window(level.shape, column, row)])

    def resample_to_mpp(self, mpp: float) -> LazyImage:
        downsample = mpp / self.metadata.mpp
        shape = get_resampled_shape(self.metadata.height_px, self.metadata.width_px, downsample)
        return ResampledLevel(select_level(self._levels, downsample), shape)


_layer_cache: LockedLruCache[ImageLayer] = LockedLruCache(8)


def get_image_layer(slide: Slide, stored: StoredSlide) -> ImageLayer:
    changed_at = slide.path.stat().st_ctime_ns if slide.path.exists() else None
    fingerprint = stored.get_computed_result(
        "tile_store" if stored.has_result("tile_store") else "slide_metadata"
    ).fingerprint
    return _layer_cache.get((slide.path, changed_at, fingerprint), lambda: ImageLayer(slide, stored))


def get_thumbnail_path(slide: Slide, stored: StoredSlide) -> Path:
    """Create the thumbnail on first use, in the slide's directory so that erasure deletes it."""
    path = (
        get_slide_directory(stored.slide_id)
        / f"thumbnail-{stored.get_computed_result('tile_store').fingerprint[:16]}.jpg"
    )
    if not path.exists():
        # From the pyramid where there is one, so that the worklist rebuilds no pruned tile store.
        levels = map(ImageLayer(slide, stored).resample_to_mpp, (TILE_STORE_MPP, OVERVIEW_MPP))
        large, _ = render_thumbnail(SlidePixels(*levels))
        size = [max(1, side * THUMBNAIL_PX // max(large.shape)) for side in large.shape[1::-1]]
        small = cv2.resize(_fill_unscanned(large), size, interpolation=cv2.INTER_AREA)
        with write_atomically(path) as temporary_path:
            temporary_path.write_bytes(encode_jpeg(np.asarray(small, np.uint8)))
    return path


def _create_level(image: LazyImage, downsample: float) -> Level:
    def read(top: int, left: int, height: int, width: int) -> RgbArray:
        return image[top : top + height, left : left + width]

    return Level(image.shape[0], image.shape[1], downsample, read)


def _close_resources(resources: ExitStack) -> None:
    with suppress(InputError, OSError):
        resources.close()


def _fill_unscanned(rgb: RgbArray) -> RgbArray:
    """Replace unscanned areas, which are pure black, with the colour of glass."""
    unscanned = cv2.inRange(rgb, np.zeros(3), np.zeros(3))
    # Dense pigment has black pixels too, but no black squares.
    unscanned = cv2.morphologyEx(unscanned, cv2.MORPH_OPEN, np.ones((5, 5), np.uint8))
    return np.where(unscanned[..., None], np.uint8(GLASS_VALUE), rgb) if unscanned.any() else rgb


def encode_jpeg(rgb: RgbArray) -> bytes:
    return bytes(simplejpeg.encode_jpeg(np.ascontiguousarray(_fill_unscanned(rgb)), quality=90))
