"""The exact extent of an ROI. Geometries are in micrometres from the image's top left corner."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import shapely

from pdl1_assets.analysis.blocks import Window
from pdl1_assets.analysis.tissue.grid import TILE_PX, UM2_PER_MM2, list_mask_blocks, sum_grid_squares
from pdl1_assets.domain.arrays import BoolArray, FloatArray
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.tissue import TILE_STORE_MPP, TILE_UM

# Vertices snap to this grid, so that the conversion to pixels and back restores them exactly.
PRECISION_UM = 2.0**-10


class RoiGeometry:
    """Tests whether points and pixels lie in an ROI, by its outline where it has one, else by its tiles."""

    def __init__(self, tiles: BoolArray, outline: shapely.Geometry | None = None) -> None:
        self.tiles, self.outline = tiles, outline
        rings = shapely.get_rings(shapely.get_parts(outline))
        vertices, ring_index = shapely.get_coordinates(rings, return_index=True)
        self._edges_px = np.hstack([vertices[:-1], vertices[1:]])[np.diff(ring_index) == 0] / TILE_STORE_MPP

    @classmethod
    def from_roi(cls, roi: Roi) -> "RoiGeometry":
        return cls(
            roi.tiles, None if roi.outline_wkb is None else shapely.from_wkb(roi.outline_wkb.tobytes())
        )

    def contains_points(self, x_um: FloatArray, y_um: FloatArray) -> BoolArray:
        """Return an (n,) mask of the points in the ROI."""
        if self.outline is not None:
            shapely.prepare(self.outline)
            return np.asarray(shapely.intersects_xy(self.outline, x_um, y_um))
        return np.asarray(self.tiles.ravel()[get_tile_indices(x_um, y_um, self.tiles.shape)])

    def rasterize_window(self, window: Window) -> BoolArray:
        """Return a [y, x] mask of the window's pixels, at TILE_STORE_MPP, whose centre is in the ROI."""
        rows, columns = window
        if self.outline is None:
            tile_rows, tile_columns = (np.arange(span.start, span.stop) // TILE_PX for span in window)
            distinct_rows, row_counts = np.unique(tile_rows, return_counts=True)
            return np.asarray(self.tiles[distinct_rows].take(tile_columns, axis=1).repeat(row_counts, axis=0))
        # Even-odd scan conversion: each crossing of a pixel row by an edge starts or ends a run.
        height, width = rows.stop - rows.start, columns.stop - columns.start
        end_rows = np.ceil(self._edges_px[:, 1::2] - 0.5).clip(rows.start, rows.stop).astype(np.intp)
        row_counts = np.abs(end_rows[:, 1] - end_rows[:, 0])
        x0, y0, x1, y1 = self._edges_px.repeat(row_counts, axis=0).T
        row = np.arange(len(x0)) + (end_rows.min(axis=1) - row_counts.cumsum() + row_counts).repeat(
            row_counts
        )
        column = np.ceil(x0 + (row + 0.5 - y0) * (x1 - x0) / (y1 - y0) - 0.5) - columns.start
        crossings = np.sort((row - rows.start) * width + column.clip(0, width).astype(np.intp))
        run_lengths = np.diff(crossings, prepend=0, append=height * width)
        is_inside: BoolArray = np.arange(len(run_lengths)) % 2 == 1
        return is_inside.repeat(run_lengths).reshape(height, width)


def get_tile_indices(x_um: FloatArray, y_um: FloatArray, grid_shape: Sequence[int]) -> np.ndarray:
    """Return the (n,) flat indices of the tiles that hold the points."""
    indices = [(position / TILE_UM).astype(np.intp) for position in (y_um, x_um)]
    return np.asarray(np.ravel_multi_index(indices, tuple(grid_shape), mode="clip"))


def vectorize_mask(mask: BoolArray, pixel_size_um: float) -> shapely.Geometry:
    """Return the union of the marked squares of a [y, x] mask."""
    # Assembling the boundary is several times as fast as a union of rectangles.
    padded = np.pad(mask, 1).astype(np.int8)
    edges = np.concatenate([_list_horizontal_edges(padded), _list_horizontal_edges(padded.T)[..., ::-1]])
    faces = shapely.get_parts(shapely.polygonize(shapely.linestrings(edges)))
    columns, rows = shapely.get_coordinates(shapely.point_on_surface(faces)).astype(np.intp).T
    return shapely.transform(
        shapely.MultiPolygon([*faces[mask[rows, columns]]]), lambda xy: xy * pixel_size_um
    )


def _list_horizontal_edges(padded: np.ndarray) -> FloatArray:
    """Return the (n, 2, 2) x, y ends of the straight runs between marked and unmarked rows of squares."""
    steps = np.diff(padded, axis=0)
    is_corner = steps[:, 1:] != steps[:, :-1]
    rows, columns = np.divmod(np.flatnonzero(is_corner), is_corner.shape[1])
    corners = np.column_stack([columns, rows]).astype(float)
    starts = np.flatnonzero(steps[rows, columns + 1])
    return np.stack([corners[starts], corners[starts + 1]], axis=1)


def limit_roi(
    roi: Roi,
    image_shape: Sequence[int],
    *,
    included: Sequence[shapely.Geometry] = (),
    excluded: Sequence[shapely.Geometry] = (),
) -> Roi:
    """Return the part of `roi` that is inside every `included` outline and outside every `excluded` one.

    `image_shape` is the tile store's. The whole-tile masks, `mask` and `with_artefacts`, are unchanged.
    """
    if not included and all(outline.is_empty for outline in excluded):
        return roi
    outline = RoiGeometry.from_roi(roi).outline
    if outline is None:
        outline = vectorize_mask(roi.mask, TILE_UM)
    height_um, width_um = np.multiply(image_shape[:2], TILE_STORE_MPP)
    for limit in (shapely.box(0, 0, width_um, height_um), *included):
        outline = keep_polygons(shapely.intersection(outline, limit, grid_size=PRECISION_UM))
    for limit in excluded:
        outline = keep_polygons(shapely.difference(outline, limit, grid_size=PRECISION_UM))
    geometry, outline_tiles = RoiGeometry(roi.tiles, outline), np.zeros_like(roi.mask)
    for block in list_mask_blocks(roi.tiles):
        rows, columns = (slice(span.start * TILE_PX, span.stop * TILE_PX) for span in block.tiles)
        pixels = geometry.rasterize_window((rows, columns))
        outline_tiles[block.tiles] = sum_grid_squares(pixels) > 0
    return replace(
        roi,
        area_mm2=outline.area / UM2_PER_MM2,
        outline_wkb=np.frombuffer(outline.wkb, np.uint8),
        outline_tiles=outline_tiles,
    )


def keep_polygons(geometry: shapely.Geometry) -> shapely.Geometry:
    """Drop the lines and points that an overlay leaves where two outlines only touch."""
    parts = shapely.get_parts(geometry)
    return shapely.MultiPolygon(list(parts[shapely.area(parts) > 0]))
