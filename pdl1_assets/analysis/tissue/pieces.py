"""Separate tissue pieces, any of which may be undeclared control tissue."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import combinations

import cv2
import numpy as np
from scipy import ndimage

from pdl1_assets.analysis.tissue.grid import UM2_PER_MM2, compute_tile_areas_um2
from pdl1_assets.analysis.tissue.morphology import dilate_mask
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.regions import ControlTissueConfig
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.tissue import TILE_UM

MAX_CONTROLS_ANYWHERE = 4
MAX_CONTROLS_ON_ONE_SIDE = 8
# A block of control cores counts as one control at a scale that merges its cores.
GROUPING_GAPS_MM = (1, 2, 4, 8)
# A fragment under both limits is debris of a larger section, not a specimen.
MAX_DEBRIS_MM2, MAX_DEBRIS_FRACTION = 0.1, 0.002
# The remaining constants bound the search.
_MAX_PIECE_COUNT = 200
_MAX_EXHAUSTIVE_GROUP_COUNT = 7
_DIRECTION_COUNT = 16


def label_pieces(tissue: BoolArray, config: ControlTissueConfig, image_shape: Sequence[int]) -> IntArray:
    """Return a positive label per tile of each piece, or all 0 if there are fewer than two pieces.

    Debris has label 0 and connects no two pieces.
    """
    tile_mm2 = compute_tile_areas_um2(image_shape) / UM2_PER_MM2 * tissue
    min_mm2 = max(config.min_piece_mm2, min(MAX_DEBRIS_MM2, MAX_DEBRIS_FRACTION * tile_mm2.sum()))
    fragments = _label_groups(tissue, gap_mm=2 * TILE_UM / 1000)
    is_large = np.bincount(fragments.ravel(), tile_mm2.ravel()) >= min_mm2
    pieces = _label_groups(tissue & is_large[fragments], config.distant_mm)
    return pieces if pieces.max() > 1 else np.zeros_like(pieces)


def count_influential_pieces(
    roi: Roi, category: str, compute_percent: Callable[[BoolArray], float | None], scale: Scale
) -> int:
    """Return the size of a plausible set of control pieces whose removal changes `category`, or 0.

    `compute_percent` scores the ROI within a tile mask, and returns None if that has nothing to score.
    """
    labels, tile_counts = np.unique(roi.pieces[roi.tiles & (roi.pieces > 0)], return_counts=True)
    labels = labels[np.argsort(-tile_counts, kind="stable")[:_MAX_PIECE_COUNT]]
    if len(labels) < 2:
        return 0
    index_by_label = np.full(roi.pieces.max() + 1, -1)
    index_by_label[labels] = np.arange(len(labels))
    piece_index = index_by_label[roi.pieces]
    is_piece = piece_index >= 0
    # Debris belongs to the nearest piece, so a control's stained debris is removed with the control.
    nearest = ndimage.distance_transform_edt(~is_piece, return_distances=False, return_indices=True)
    nearest_piece = piece_index[tuple(nearest)]

    @cache
    def score_pieces(is_kept: bytes) -> float | None:
        return compute_percent(roi.tiles & np.frombuffer(is_kept, bool)[nearest_piece])

    for group_map in (piece_index + 1, *(_label_groups(is_piece, gap) for gap in GROUPING_GAPS_MM)):
        group_by_piece = np.zeros(len(labels), np.intp)
        group_by_piece[piece_index[is_piece]] = group_map[is_piece] - 1
        groups = np.arange(group_by_piece.max() + 1)
        tile_group = group_by_piece[piece_index[is_piece]]
        areas = np.bincount(tile_group)
        centroids = np.column_stack([np.bincount(tile_group, axis) / areas for axis in np.nonzero(is_piece)])
        percents = np.array([score_pieces((group_by_piece == group).tobytes()) for group in groups], float)
        for controls in _list_control_sets(percents, areas, centroids, scale.cutoffs):
            is_kept = ~np.isin(group_by_piece, controls)
            percent = score_pieces(is_kept.tobytes())
            if percent is not None and scale.get_category(percent) != category:
                return int(np.count_nonzero(~is_kept))
    return 0


def _label_groups(tiles: BoolArray, gap_mm: float) -> IntArray:
    """Label the tiles from 1. Tiles that are at most about `gap_mm` apart have the same label."""
    radius = int(gap_mm * 1000 / TILE_UM / 2)
    return np.asarray(cv2.connectedComponents(dilate_mask(tiles, radius).view(np.uint8))[1] * tiles, np.int32)


def _list_control_sets(
    percents: FloatArray, areas: IntArray, centroids: FloatArray, cutoffs: Sequence[float]
) -> Iterator[Sequence[int]]:
    """Yield proper subsets of n groups, given their (n,) scores, (n,) areas and (n, 2) centroids."""
    group_count = len(percents)
    sizes = range(1, min(MAX_CONTROLS_ANYWHERE, group_count - 1) + 1)
    if group_count <= _MAX_EXHAUSTIVE_GROUP_COUNT:
        for size in sizes:
            yield from combinations(range(group_count), size)
    else:
        # An area-weighted mean crosses a cutoff first without the groups of the largest weighted excess.
        for cutoff in cutoffs:
            excess = np.nan_to_num(percents - cutoff)
            for key in (excess * areas, -excess * areas, excess, -excess):
                yield from (np.argsort(key)[:size].tolist() for size in sizes)
    for angle in np.linspace(0, 2 * np.pi, _DIRECTION_COUNT, endpoint=False):
        order = np.argsort(centroids @ [np.sin(angle), np.cos(angle)]).tolist()
        yield from (order[:size] for size in range(1, min(MAX_CONTROLS_ON_ONE_SIDE, group_count - 1) + 1))
