"""The stain overlay in the ROI: the pixels that the IC estimate counts or, for other measures, all DAB."""

from functools import cached_property

import cv2
import numpy as np

from pdl1_assets.analysis.blocks import Window
from pdl1_assets.analysis.tissue.grid import average_grid_squares, list_mask_blocks
from pdl1_assets.analysis.tissue.immune_cells import (
    COLOUR_CELL_PX,
    classify_stable_pixels,
    compute_counted_stain,
    get_context_px,
)
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
from pdl1_assets.analysis.tissue.stains import PixelClasses, classify_pixels, compute_stain_mask
from pdl1_assets.domain.arrays import LazyImage
from pdl1_assets.domain.palette import NOT_COUNTED, POSITIVE
from pdl1_assets.domain.results import Result
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.domain.tissue import TILE_STORE_MPP, DabConfig, IcConfig, StainModel, Tissue
from pdl1_assets.pipeline.stored_slide import StoredSlide
from pdl1_assets.viewer.layers.tiling import (
    OVERLAY_MPP,
    LockedLruCache,
    Rgba,
    create_blank_tile,
    get_level_shape,
    get_overlay_shape,
    get_tile_window,
)

COVERAGE_MPP = 8


class StainLayer:
    def __init__(self, stored: StoredSlide) -> None:
        config = _get_stain_result(stored).provenance[_get_stain_result(stored).asset]
        self._dab = DabConfig(**config["dab"])
        self._ic = IcConfig(**config["ic"]) if "ic" in config else None
        self._metadata: SlideMetadata = stored.load("slide_metadata", SlideMetadata)
        self._pixels: LazyImage = stored.load("tile_store", LazyImage).tiles
        # An estimate without a stain model in its provenance was computed with the reference vectors.
        self._model: StainModel = (
            stored.load("stain_model", StainModel)
            if self._ic and "stain_model" in _get_stain_result(stored).provenance
            else StainModel(stored.load("tissue_mask", Tissue).glass)
        )
        self._roi = RoiGeometry.from_roi(stored.load("roi_mask", Roi))

    def render_tile(self, pyramid_level: int, column: int, row: int) -> Rgba:
        mpp = OVERLAY_MPP * 2**pyramid_level
        window = get_tile_window(
            get_level_shape(get_overlay_shape(self._metadata), pyramid_level), column, row
        )
        tile = create_blank_tile(window)
        tile[..., :3] = POSITIVE
        if mpp >= COVERAGE_MPP:
            coverage = _resize_to_tile(
                self._coverage_map[_scale_window(window, mpp / COVERAGE_MPP)], COVERAGE_MPP / mpp, tile
            )
        else:
            stain = self.compute_stain_mask(_scale_window(window, mpp / TILE_STORE_MPP))
            coverage = _resize_to_tile(stain * np.uint8(255), TILE_STORE_MPP / mpp, tile)
        if mpp > TILE_STORE_MPP:
            # The square root keeps 1% coverage, the breast cut-off, visible at low magnification.
            tile[..., 3] = 255 * np.sqrt(coverage / np.float32(255))
            return tile
        inside = (coverage > 127).view(np.uint8)
        square = np.ones((3, 3), np.uint8)
        tile[..., 3] = np.where(cv2.erode(inside, square, iterations=2), 60, 255 * inside)
        tile[cv2.dilate(inside, square) > inside] = (*NOT_COUNTED, 170)
        return tile

    def compute_stain_mask(self, window: Window) -> PixelClasses:
        """Return 1 for each counted pixel of the tile store in `window`, and 0 elsewhere."""
        margin = get_context_px(self._ic or IcConfig())
        rows, columns = (
            slice(
                max(span.start - margin, 0) // COLOUR_CELL_PX * COLOUR_CELL_PX,
                min(span.stop + margin, length),
            )
            for span, length in zip(window, self._pixels.shape, strict=False)
        )
        in_roi = self._roi.rasterize_window((rows, columns))
        stain = np.zeros(in_roi.shape, np.uint8)
        if in_roi.any():
            shade = classify_stable_pixels if self._ic else classify_pixels
            shades = np.ascontiguousarray(shade(self._pixels[rows, columns], self._model, self._dab) * in_roi)
            stain = in_roi * (
                compute_counted_stain(shades, self._ic)
                if self._ic
                else compute_stain_mask(shades).view(np.uint8)
            )
        top, left = window[0].start - rows.start, window[1].start - columns.start
        return stain[top:, left:][: window[0].stop - window[0].start, : window[1].stop - window[1].start]

    @cached_property
    def _coverage_map(self) -> PixelClasses:
        """The stained fraction of the whole slide at COVERAGE_MPP, from 0 to 255."""
        side = round(COVERAGE_MPP / TILE_STORE_MPP)
        coverage = np.zeros([-(-length // side) for length in self._pixels.shape[:2]], np.uint8)
        for block in list_mask_blocks(self._roi.tiles):
            window = block.get_pixel_window(self._pixels.shape)
            coverage[_scale_window(window, 1 / side)] = np.rint(
                255 * average_grid_squares(self.compute_stain_mask(window), side)
            )
        return coverage


_layer_cache: LockedLruCache[StainLayer] = LockedLruCache(3)


def get_stain_version(stored: StoredSlide) -> str:
    return stored.get_computed_result("roi_mask").fingerprint[:8] + _get_stain_result(stored).fingerprint[:8]


def get_stain_layer(stored: StoredSlide) -> StainLayer:
    return _layer_cache.get(get_stain_version(stored), lambda: StainLayer(stored))


def _get_stain_result(stored: StoredSlide) -> Result:
    return stored.get_computed_result(stored.find_layer_asset("stain") or "stain_quality")


def _scale_window(window: Window, factor: float) -> Window:
    rows, columns = (slice(int(s.start * factor), int(np.ceil(s.stop * factor))) for s in window)
    return rows, columns


def _resize_to_tile(values: PixelClasses, zoom: float, tile: Rgba) -> PixelClasses:
    """Scale `values` by `zoom` to the size of `tile`, padding an edge tile that rounding left short."""
    height, width = tile.shape[:2]
    padded = np.zeros((int(np.ceil(height / zoom)), int(np.ceil(width / zoom))), np.uint8)
    padded[: values.shape[0], : values.shape[1]] = values
    interpolation = cv2.INTER_LINEAR if zoom > 1 else cv2.INTER_AREA
    return np.asarray(
        cv2.resize(padded, None, fx=zoom, fy=zoom, interpolation=interpolation)[:height, :width], np.uint8
    )
