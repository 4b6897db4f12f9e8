"""The sampling design: each cell has a stratum and a random priority.

A stratum's sample is its cells of lowest priority. It is therefore a simple random sample within any ROI,
and a further draw extends it.
"""

import io
from dataclasses import dataclass

import numpy as np

from pdl1_assets.analysis.cell_review.cell_ids import (
    UNMATCHED,
    compute_cell_ids,
    get_id_positions,
    match_positions,
)
from pdl1_assets.analysis.cell_review.population import STAIN_GROUP_COUNT
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.cells import Cells

MAX_BINS_PER_STAIN_GROUP = 8
_RANK_WEIGHT = 0.25
STRATUM_COUNT = STAIN_GROUP_COUNT * MAX_BINS_PER_STAIN_GROUP + 1
"""The last stratum holds the cells that a later detection added."""


@dataclass(frozen=True)
class Design:
    """One entry per row of the cell table."""

    cell_ids: IntArray
    """The id that each cell had when it entered the design. Its priority is a hash of that."""
    strata: IntArray
    seed: int
    mpp: float
    """The pixel size at the first draw. `cell_ids` always encode positions at this size."""

    def encode(self) -> bytes:
        order, file = np.argsort(self.cell_ids), io.BytesIO()
        id_steps, strata = np.diff(self.cell_ids[order], prepend=0), self.strata[order].astype(np.uint8)
        np.savez_compressed(file, id_steps=id_steps, strata=strata, seed=self.seed, mpp=self.mpp)
        return file.getvalue()

    @classmethod
    def decode(cls, encoded: bytes, cells: Cells, mpp: float) -> "Design":
        """Return the design for `cells` at pixel size `mpp`. Both may have changed since it was created."""
        with np.load(io.BytesIO(encoded)) as file:
            stored_ids, stored_strata, seed = file["id_steps"].cumsum(), file["strata"], int(file["seed"])
            stored_mpp = float(file["mpp"])
        x_um, y_um = (um * (stored_mpp / mpp) for um in (cells.x_um, cells.y_um))
        cell_ids = compute_cell_ids(x_um, y_um)
        rows = np.searchsorted(stored_ids, cell_ids).clip(max=len(stored_ids) - 1)
        is_moved = stored_ids[rows] != cell_ids
        rows[is_moved] = match_positions(x_um[is_moved], y_um[is_moved], *get_id_positions(stored_ids))
        is_new = rows == UNMATCHED
        strata = np.where(is_new, STRATUM_COUNT - 1, stored_strata[rows]).astype(np.intp)
        return cls(np.where(is_new, cell_ids, stored_ids[rows]), strata, seed, stored_mpp)

    def rank_cells(self, indices: IntArray) -> IntArray:
        """Return the rank, from 0, of each of the rows `indices` among those of its stratum."""
        strata = self.strata[indices]
        # The stratum is in the key's top 8 bits, so that one sort orders by both.
        priorities = _hash_ids(self.cell_ids[indices], self.seed) >> np.uint64(8)
        order = np.argsort(strata.astype(np.uint64) << np.uint64(56) | priorities)
        sizes = np.bincount(strata)
        ranks = np.empty(len(indices), np.intp)
        ranks[order] = np.arange(len(indices)) - (sizes.cumsum() - sizes).repeat(sizes)
        return ranks


def select_sampled_cells(strata: IntArray, ranks: IntArray, is_drawn: BoolArray) -> BoolArray:
    """Return the drawn cells that no undrawn cell of their stratum precedes: a random sample."""
    first_undrawn = np.full(STRATUM_COUNT, len(ranks))
    np.minimum.at(first_undrawn, strata[~is_drawn], ranks[~is_drawn])
    return np.asarray(ranks < first_undrawn[strata])


def stratify_cells(
    stain_groups: IntArray, tumor_probability: FloatArray, indices: IntArray, bin_counts: IntArray
) -> IntArray:
    """Split each stain group into `bin_counts` strata of tumour probability, fitted to the rows `indices`.

    Equal steps of arcsin(sqrt(p)) suit a calibrated classifier. The ranks keep the strata apart otherwise.
    """
    strata = stain_groups * MAX_BINS_PER_STAIN_GROUP
    for group, bin_count in enumerate(bin_counts):
        probabilities = np.sort(tumor_probability[indices[stain_groups[indices] == group]])
        if len(probabilities):
            angles = np.arcsin(np.sqrt(probabilities.clip(0, 1)))
            positions = (1 - _RANK_WEIGHT) * (angles - angles[0]) / max(np.ptp(angles), 1e-9)
            positions = positions + _RANK_WEIGHT * np.linspace(0, 1, len(angles))
            edges = np.interp(np.arange(1, bin_count) / bin_count, positions, probabilities)
            is_member = stain_groups == group
            strata[is_member] += np.searchsorted(edges, tumor_probability[is_member])
    return strata


def _hash_ids(cell_ids: IntArray, seed: int) -> IntArray:
    """The finaliser of SplitMix64."""
    state = (cell_ids.astype(np.uint64) + np.uint64(seed << 34)) * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        state = (state ^ state >> np.uint64(shift)) * np.uint64(factor)
    return np.asarray(state ^ state >> np.uint64(31), np.uint64)
