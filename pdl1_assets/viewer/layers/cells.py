"""The cell overlay, by TPS* call or by class and stain, and the cells that a click or an outline selects."""

import hashlib
from collections.abc import Collection, Sequence
from enum import StrEnum
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import shapely

from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.cell_classes import CLASS_NAMES, IMMUNE, NOT_A_CELL, STROMAL, TUMOR
from pdl1_assets.domain.palette import CLASS_COLORS, NEGATIVE, NOT_COUNTED, POSITIVE
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.formats.cell_export import compute_outlines_um
from pdl1_assets.pipeline.stored_slide import StoredSlide
from pdl1_assets.services.cells.table import load_cell_table
from pdl1_assets.viewer.layers.cell_drawing import MAX_OUTLINE_MPP, CellStyle, draw_dots, draw_outlines
from pdl1_assets.viewer.layers.tiling import (
    OVERLAY_MPP,
    LockedLruCache,
    Rgba,
    create_blank_tile,
    get_level_shape,
    get_overlay_shape,
    get_tile_window,
)

MAX_FAINT_MPP = 1.0
CLICK_TOLERANCE_UM = 3
TPS_STAR_ASSET = "tps_score"
Point = tuple[float, float]


class CellKind(StrEnum):
    """In drawing order. The first three partition the cells by TPS* call, and the others by class."""

    UNCOUNTED = "uncounted"
    NEGATIVE = "negative"
    POSITIVE = "positive"
    UNSCORED = "unscored"
    STROMAL = "stromal"
    IMMUNE = "immune"
    TUMOR = "tumor"
    STAINED_IMMUNE = "stained_immune"
    STAINED_TUMOR = "stained_tumor"


STYLES = {
    CellKind.UNCOUNTED: CellStyle(NOT_COUNTED, is_faint=True),
    CellKind.NEGATIVE: CellStyle(NEGATIVE),
    CellKind.POSITIVE: CellStyle(POSITIVE, is_filled=True),
    CellKind.UNSCORED: CellStyle(NOT_COUNTED, is_faint=True),
    CellKind.STROMAL: CellStyle(CLASS_COLORS[STROMAL], has_small_dot=True),
    CellKind.IMMUNE: CellStyle(CLASS_COLORS[IMMUNE], has_small_dot=True),
    CellKind.TUMOR: CellStyle(CLASS_COLORS[TUMOR], has_small_dot=True),
    CellKind.STAINED_IMMUNE: CellStyle(CLASS_COLORS[IMMUNE], is_filled=True),
    CellKind.STAINED_TUMOR: CellStyle(CLASS_COLORS[TUMOR], is_filled=True),
}


class CellLayer:
    def __init__(self, stored: StoredSlide) -> None:
        self._metadata: SlideMetadata = stored.load("slide_metadata", SlideMetadata)
        self._table, self._cells = load_cell_table(stored)
        self._has_tps_star = stored.has_result(TPS_STAR_ASSET)
        self._masks = self._compute_masks(has_classes=stored.has_result("cell_classes"))
        order = np.argsort(self._cells.y_um)
        self._all_by_y = self._index_by_y(order)
        self._kinds_by_y = {kind: self._index_by_y(order[mask[order]]) for kind, mask in self._masks.items()}
        self._max_radius_um = float(self._cells.radii_um.max(initial=0))

    def count_kinds(self) -> dict[CellKind, int]:
        return {kind: len(order) for kind, (order, _) in self._kinds_by_y.items()}

    def render_tile(self, pyramid_level: int, column: int, row: int, kinds: Collection[CellKind]) -> Rgba:
        mpp = OVERLAY_MPP * 2**pyramid_level
        rows, columns = window = get_tile_window(
            get_level_shape(get_overlay_shape(self._metadata), pyramid_level), column, row
        )
        tile, origin = create_blank_tile(window), np.array([columns.start, rows.start]) + 0.5
        box_um = np.array([columns.start, rows.start, columns.stop, rows.stop]) * mpp
        for kind, style in STYLES.items():
            if kind not in kinds or kind not in self._masks or (style.is_faint and mpp > MAX_FAINT_MPP):
                continue
            visible = self._find_in_box(self._kinds_by_y[kind], box_um, self._max_radius_um + 6 * mpp)
            if mpp <= MAX_OUTLINE_MPP:
                draw_outlines(tile, compute_outlines_um(self._cells, visible) / mpp - origin, style, mpp)
            elif len(visible):
                centres = np.column_stack([self._cells.x_um[visible], self._cells.y_um[visible]])
                draw_dots(tile, centres / mpp - origin, style, mpp)
        return tile

    def get_cell_at(self, x_px: float, y_px: float) -> dict[str, Any] | None:
        """Return the cell's row of the cell table, with its kinds and its outline."""
        if not len(indices := self._find_nearest(np.array([x_px, y_px]) * self._metadata.mpp)):
            return None
        cell: dict[str, Any] = self._table.slice(indices[0], 1).to_pylist()[0]
        return cell | {
            "kinds": [kind for kind, mask in self._masks.items() if mask[indices[0]]],
            "exclusion_reason": self._get_exclusion_reason(cell),
            "outline_px": (compute_outlines_um(self._cells, indices)[0] / self._metadata.mpp).tolist(),
        }

    def select_cell_ids(self, selections: Sequence[Sequence[Point]]) -> list[int]:
        """Each selection is in slide pixels: an outline, or a click if it has fewer than 3 points."""
        selected = [
            self._find_nearest(points_um[0]) if len(points_um) < 3 else self._find_in_outline(points_um)
            for points_um in (np.array(points) * self._metadata.mpp for points in selections)
        ]
        return list(self._table["cell_id"].take(np.unique(np.concatenate(selected))).to_pylist())

    def _get_column(self, name: str) -> np.ndarray:
        return np.asarray(self._table[name])

    def _compute_masks(self, *, has_classes: bool) -> dict[CellKind, BoolArray]:
        masks = {}
        if self._has_tps_star:
            selected, positive = self._get_column("selected"), self._get_column("positive")
            masks[CellKind.UNCOUNTED] = ~selected
            masks[CellKind.NEGATIVE], masks[CellKind.POSITIVE] = selected & ~positive, selected & positive
        if has_classes:
            classes = np.asarray(pc.index_in(self._table["cell_class"], pa.array(CLASS_NAMES)))
            classes = np.where(self._get_column("in_roi"), classes, NOT_A_CELL)
            stained = self._get_column("stained")
            masks |= {
                CellKind.UNSCORED: classes == NOT_A_CELL,
                CellKind.STROMAL: classes == STROMAL,
                CellKind.IMMUNE: (classes == IMMUNE) & ~stained,
                CellKind.TUMOR: (classes == TUMOR) & ~stained,
                CellKind.STAINED_IMMUNE: (classes == IMMUNE) & stained,
                CellKind.STAINED_TUMOR: (classes == TUMOR) & stained,
            }
        return masks

    def _get_exclusion_reason(self, cell: dict[str, Any]) -> str | None:
        if not cell["in_roi"]:
            return "It lies outside the scored region."
        if cell["selected"] or not self._has_tps_star:
            return None
        counted_areas = self._cells.area_um2[self._get_column("selected")]
        if not len(counted_areas):
            return "The scored region has too few cells for a score."
        if cell["area_um2"] >= counted_areas.max():
            return "Its nucleus is among the very largest, which are set aside."
        return "Its nucleus is smaller than those that are counted."

    def _index_by_y(self, order: IntArray) -> tuple[IntArray, FloatArray]:
        return order, self._cells.y_um[order].astype(float)

    def _find_in_box(self, by_y: tuple[IntArray, FloatArray], box_um: FloatArray, margin: float) -> IntArray:
        (left, top, right, bottom), (order, sorted_y_um) = box_um, by_y
        band = order[slice(*np.searchsorted(sorted_y_um, [top - margin, bottom + margin]))]
        x = self._cells.x_um[band]
        return np.asarray(band[(x >= left - margin) & (x <= right + margin)])

    def _find_nearest(self, point_um: FloatArray) -> IntArray:
        """Return the index of the nucleus within CLICK_TOLERANCE_UM of `point_um`, or no index."""
        cells, search_radius_um = self._cells, self._max_radius_um + CLICK_TOLERANCE_UM
        candidates = self._find_in_box(self._all_by_y, np.tile(point_um, 2), search_radius_um)
        distances = np.hypot(cells.x_um[candidates] - point_um[0], cells.y_um[candidates] - point_um[1])
        distances -= cells.radii_um[candidates].mean(axis=1)
        nearest = np.argsort(distances)[:1]
        return np.asarray(candidates[nearest[distances[nearest] <= CLICK_TOLERANCE_UM]])

    def _find_in_outline(self, vertices_um: FloatArray) -> IntArray:
        outline = shapely.make_valid(shapely.Polygon(vertices_um))
        candidates = self._find_in_box(self._all_by_y, np.array(outline.bounds), 0)
        is_inside = shapely.contains_xy(outline, self._cells.x_um[candidates], self._cells.y_um[candidates])
        return np.asarray(candidates[is_inside])


_layer_cache: LockedLruCache[CellLayer] = LockedLruCache(3)


def get_cell_layer_version(stored: StoredSlide) -> str | None:
    """Return a hash of all results, or None if the slide has no cells to show."""
    if not (stored.has_result(TPS_STAR_ASSET) or stored.has_result("cell_classes")):
        return None
    fingerprints = sorted(result.fingerprint for result in stored.results.values())
    return hashlib.sha256(repr(fingerprints).encode()).hexdigest()[:16]


def get_cell_layer(stored: StoredSlide, version: str | None = None) -> CellLayer:
    """The layer of an earlier `version` is used while it is cached, so that it stays whole during a refit."""
    return _layer_cache.find((stored.slide_id, version)) or _layer_cache.get(
        (stored.slide_id, get_cell_layer_version(stored) or ""), lambda: CellLayer(stored)
    )
