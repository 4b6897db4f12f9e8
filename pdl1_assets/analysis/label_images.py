"""Masks and nuclei as label images that can be rendered window by window at any pixel size."""

from collections.abc import Callable

import numpy as np
import shapely

from pdl1_assets.analysis.blocks import Window
from pdl1_assets.analysis.cells.outlines import Nuclei, draw_labels
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
from pdl1_assets.domain.arrays import BoolArray, IntArray
from pdl1_assets.domain.cells import Cells
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.tissue import TILE_STORE_MPP, TILE_UM

LabelRenderer = Callable[[Window, float], BoolArray | IntArray]
"""Returns the (y, x) label at each pixel centre of a window of the slide, given the micrometres per pixel."""


def create_mask_renderer(mask: BoolArray, mask_mpp: float) -> LabelRenderer:
    """Pixels beyond the bounds of `mask` are False."""
    padded = np.pad(mask, (0, 1))

    def render_mask(window: Window, mpp: float) -> BoolArray:
        rows, columns = (
            np.minimum((np.arange(span.start, span.stop) + 0.5) * mpp / mask_mpp, size).astype(np.intp)
            for span, size in zip(window, mask.shape, strict=True)
        )
        # The columns are expanded first, so that the enlargement copies whole rows.
        unique_rows, row_indices = np.unique(rows, return_inverse=True)
        return np.asarray(padded[unique_rows][:, columns][row_indices])

    return render_mask


def create_roi_renderer(roi: Roi) -> LabelRenderer:
    outline = RoiGeometry.from_roi(roi).outline
    if outline is None:
        return create_mask_renderer(roi.tiles, TILE_UM)
    geometries: dict[float, RoiGeometry] = {}

    def render_roi(window: Window, mpp: float) -> BoolArray:
        if mpp not in geometries:
            outline_px = shapely.transform(outline, lambda points: points / mpp * TILE_STORE_MPP)
            geometries[mpp] = RoiGeometry(roi.tiles, outline_px)
        return geometries[mpp].rasterize_window(window)

    return render_roi


def create_nucleus_renderer(cells: Cells) -> LabelRenderer:
    """The nucleus in row i of `cells` has the label i + 1."""
    order = np.argsort(cells.y_um, kind="stable")
    sorted_y_um, margin_um = cells.y_um[order].astype(np.float64), float(cells.radii_um.max(initial=0))

    def render_nuclei(window: Window, mpp: float) -> IntArray:
        (top, bottom), (left, right) = ((span.start * mpp, span.stop * mpp) for span in window)
        indices = order[slice(*np.searchsorted(sorted_y_um, (top - margin_um, bottom + margin_um)))]
        x_um = cells.x_um[indices]
        indices = indices[(x_um >= left - margin_um) & (x_um <= right + margin_um)]
        shape = tuple(span.stop - span.start for span in window)
        if not len(indices):
            return np.zeros(shape, np.int32)
        centres_um = np.column_stack([cells.x_um[indices], cells.y_um[indices]]) - np.array([left, top])
        nuclei = Nuclei(centres_um.astype(np.float32), cells.radii_um[indices], np.ones(len(indices)))
        return np.asarray(np.append(0, indices + 1).astype(np.int32).take(draw_labels(nuclei, shape, mpp)))

    return render_nuclei
