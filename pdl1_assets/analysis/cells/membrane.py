"""Measure each cell's membrane stain, and its DAB density by compartment."""

from dataclasses import replace

import cv2
import numpy as np

from pdl1_assets.analysis.cells.outlines import Nuclei
from pdl1_assets.analysis.cells.ridges import find_ridges
from pdl1_assets.analysis.tissue.roi_geometry import get_tile_indices
from pdl1_assets.analysis.tissue.stains import separate_stains
from pdl1_assets.domain.arrays import FloatArray, RgbArray
from pdl1_assets.domain.cells import CELL_MPP, Cells, MembraneConfig
from pdl1_assets.domain.tissue import TILE_UM, DabConfig, StainModel

# A gamma of 0.7 or 1.4 multiplies every optical density by that value. This range covers both.
THRESHOLD_FACTOR = 1 / 0.7
_MAX_NEIGHBOUR_RATIO = 1.5
_BROAD_DENSITY_RATIO = 1.5
# Broad ridges count where this fraction of the nearby stained cells has thin ones.
_MIN_THIN_PREVALENCE = 0.35
_MIN_STAINED_FRACTION = 0.15
_CONTEXT_TILES, _PRIOR_CELL_COUNT = 7, 10
# `reach_um` limits the membrane's inner edge, and the search is for its centre line.
_MEMBRANE_HALF_WIDTH_UM = 0.5


def measure_cell_stain(
    rgb: RgbArray, stain_model: StainModel, nuclei: Nuclei, membrane: MembraneConfig, dab: DabConfig
) -> dict[str, FloatArray]:
    """Return the (n,) stain columns of `Cells`, by name, for the nuclei of a [y, x, 3] image at CELL_MPP.

    A ray is stained if it crosses a ridge of DAB, unless it ends at a neighbour with far more membrane stain.
    """
    haematoxylin_od, dab_od = separate_stains(rgb, stain_model)
    reach_um = membrane.reach_um + _MEMBRANE_HALF_WIDTH_UM
    records = find_ridges(
        dab_od,
        haematoxylin_od,
        nuclei.centres_um / CELL_MPP,
        nuclei.radii_um / CELL_MPP,
        reach_um / CELL_MPP,
        dab.min_density / THRESHOLD_FACTOR,
    )
    # As contiguous (ray, cell) arrays, sums over the rays are vectorised.
    rays = {name: np.ascontiguousarray(records[name].T) for name in records.dtype.names or ()}
    # A shared membrane is the neighbour's if that cell's stain is far more complete and also denser in total.
    is_neighbours = np.ones(rays["peak"].shape, bool)
    is_broad = rays["broad_peak"] >= _BROAD_DENSITY_RATIO * dab.min_density
    peaks = np.where(rays["strength"] > 0, rays["peak"], rays["broad_peak"] * is_broad)
    own_peaks = peaks * (rays["is_own"] & rays["is_in_image"])
    ray_counts = rays["is_in_image"].sum(axis=0).clip(1)
    for own_stain in (own_peaks.sum(axis=0) / ray_counts, (own_peaks > 0).sum(axis=0) / ray_counts):
        is_neighbours &= np.append(own_stain, 0).take(rays["neighbour"]) > _MAX_NEIGHBOUR_RATIO * own_stain
    strength = rays["strength"] * ~is_neighbours
    is_thin = strength >= dab.min_density
    is_stained = is_thin | (is_broad & ~is_neighbours)
    columns = {
        "brown_fraction": is_thin.mean(axis=0),
        "brown_fraction_low": (strength >= dab.min_density * THRESHOLD_FACTOR).mean(axis=0),
        "brown_fraction_high": (strength > 0).mean(axis=0),
        "broad_fraction": is_stained.mean(axis=0),
        "membrane_dab_od": (peaks * is_stained).sum(axis=0) / is_stained.sum(axis=0).clip(1),
        "cytoplasm_dab_od": rays["cytoplasm"].mean(axis=0).clip(0),
        "nucleus_dab_od": rays["nucleus"].mean(axis=0).clip(0),
    }
    return {name: column.astype(np.float32) for name, column in columns.items()}


def accept_broad_ridges(cells: Cells) -> Cells:
    """Raise `brown_fraction` to `broad_fraction` where thin ridges show that the local stain is membranous.

    One cell's broad ridge may be a blurred or obliquely cut membrane, or only uneven cytoplasm.
    """
    if not len(cells) or cells.broad_fraction is None or cells.brown_fraction_high is None:
        return cells
    shape = int(cells.y_um.max() / TILE_UM) + 1, int(cells.x_um.max() / TILE_UM) + 1
    tile_indices = get_tile_indices(cells.x_um, cells.y_um, shape)

    def count_nearby(fractions: FloatArray) -> FloatArray:
        counts = np.bincount(tile_indices, fractions > _MIN_STAINED_FRACTION, shape[0] * shape[1])
        window = (_CONTEXT_TILES, _CONTEXT_TILES)
        sums = cv2.boxFilter(
            counts.reshape(shape), -1, window, normalize=False, borderType=cv2.BORDER_CONSTANT
        )
        return np.asarray(sums.ravel()[tile_indices], np.float32)

    prevalence = count_nearby(cells.brown_fraction) / (count_nearby(cells.broad_fraction) + _PRIOR_CELL_COUNT)
    accepted, plausible = (
        cells.broad_fraction * (prevalence * factor >= _MIN_THIN_PREVALENCE)
        for factor in (1, THRESHOLD_FACTOR)
    )
    return replace(
        cells,
        brown_fraction=np.maximum(cells.brown_fraction, accepted),
        brown_fraction_high=np.maximum(cells.brown_fraction_high, plausible),
    )
