"""Identify cells by position, so that an id or a record from an earlier table never names another cell."""

import numpy as np
from scipy.spatial import KDTree

from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray

UNMATCHED = -1
MAX_MATCH_DISTANCE_UM = 3.0
_ROW_STRIDE = 100_000
_BIN_UM = MAX_MATCH_DISTANCE_UM + 1


def compute_cell_ids(x_um: FloatArray, y_um: FloatArray) -> IntArray:
    """Return (n,) unique ids, `100000 * floor(y_um) + floor(x_um)`. They have at most 10 digits up to 100 mm.

    Of several cells in one square micrometre, the later ones take the next free ids.
    """
    rows, columns = (np.maximum(um, 0).astype(np.int64) for um in (y_um, x_um))
    ids = rows * _ROW_STRIDE + columns
    order, ranks = np.argsort(ids, kind="stable"), np.arange(len(ids))
    ids[order] = np.maximum.accumulate(ids[order] - ranks) + ranks
    return ids


def get_id_positions(cell_ids: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the (n,) x and y, in micrometres, of the squares that `cell_ids` name."""
    rows, columns = np.divmod(cell_ids, _ROW_STRIDE)
    return columns + 0.5, rows + 0.5


def match_positions(
    x_um: FloatArray, y_um: FloatArray, target_x_um: FloatArray, target_y_um: FloatArray
) -> IntArray:
    """Return the (n,) index of the nearest target within MAX_MATCH_DISTANCE_UM, or UNMATCHED."""
    if not len(x_um) or not len(target_x_um):
        return np.full(len(x_um), UNMATCHED)
    # A tree of a whole slide would cost far more than the queries of a sample.
    nearby = np.flatnonzero(_is_near_any(target_x_um, x_um) & _is_near_any(target_y_um, y_um))
    targets = np.column_stack([target_x_um[nearby], target_y_um[nearby]])
    tree = KDTree(targets, balanced_tree=False, compact_nodes=False)
    indices = tree.query(np.column_stack([x_um, y_um]), distance_upper_bound=MAX_MATCH_DISTANCE_UM)[1]
    return np.asarray(np.append(nearby, UNMATCHED)[indices])


def _is_near_any(targets_um: FloatArray, positions_um: FloatArray) -> BoolArray:
    """Return a mask that includes every target within MAX_MATCH_DISTANCE_UM of a position, on one axis."""
    target_bins, bins = (
        np.floor(um.clip(-1e6, 1e6) / _BIN_UM).astype(np.intp) for um in (targets_um, positions_um)
    )
    return np.isin(target_bins, np.concatenate([bins - 1, bins, bins + 1]))
