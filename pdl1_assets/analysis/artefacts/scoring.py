"""Apply an ArtefactMask to an ROI, and withhold a category that depends on doubtful stain."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import shapely

from pdl1_assets.analysis.artefacts.detection import SQUARES_PER_TILE
from pdl1_assets.analysis.cells.counting import CellCalls
from pdl1_assets.analysis.tissue.grid import sum_grid_squares
from pdl1_assets.analysis.tissue.morphology import dilate_mask
from pdl1_assets.analysis.tissue.roi import get_outlines
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry, keep_polygons, limit_roi, vectorize_mask
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.artefacts import ARTEFACT_MPP, ArtefactMask
from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.cells import Cells
from pdl1_assets.domain.measures import Measure
from pdl1_assets.domain.regions import AnnotatedTiles
from pdl1_assets.domain.scores import INDETERMINATE, Roi, Score, format_rounded_down
from pdl1_assets.domain.tissue import IcEstimate


class StainUncertainty(NamedTuple):
    doubtful_percent: float
    """The percentage points of a score that are doubtful stain."""
    obscured_fraction: float
    """The obscured area or cells, from 0 to 1 of the sum of them and of those in the ROI."""


def get_excluded_outline(artefacts: ArtefactMask, annotations: AnnotatedTiles) -> shapely.Geometry:
    """Return the non-specific stain outside the regions drawn to be included, in micrometres."""
    included = shapely.union_all(get_outlines(annotations, "include"))
    return keep_polygons(vectorize_mask(artefacts.excluded, ARTEFACT_MPP) - included)


def apply_artefact_mask(
    roi: Roi, artefacts: ArtefactMask, annotations: AnnotatedTiles, image_shape: Sequence[int]
) -> Roi:
    """Return `roi` without non-specific stain, and with the uncertain stain that no annotation resolves."""
    geometry, included = RoiGeometry.from_roi(roi), get_outlines(annotations, "include")
    shapely.prepare(included)

    def select_unresolved(squares: BoolArray) -> BoolArray | None:
        rows, columns = np.nonzero(squares)
        x_um, y_um = (columns + 0.5) * ARTEFACT_MPP, (rows + 0.5) * ARTEFACT_MPP
        is_unresolved = geometry.contains_points(x_um, y_um)
        for outline in included:
            is_unresolved &= ~shapely.intersects_xy(outline, x_um, y_um)
        unresolved = np.zeros_like(squares)
        unresolved[rows, columns] = is_unresolved
        return unresolved if is_unresolved.any() else None

    return replace(
        limit_roi(roi, image_shape, excluded=[get_excluded_outline(artefacts, annotations)]),
        artefact_tiles=sum_grid_squares(artefacts.excluded, SQUARES_PER_TILE) > 0,
        doubtful_stain=select_unresolved(artefacts.doubtful),
        obscured_stain=select_unresolved(artefacts.obscured),
    )


def measure_ic_uncertainty(estimate: IcEstimate, roi: Roi) -> StainUncertainty:
    tissue_um2 = estimate.tissue_um2.sum()
    doubtful_um2 = obscured_um2 = 0.0
    if not tissue_um2:
        return StainUncertainty(0, 0)
    if roi.doubtful_stain is not None:
        tile_um2 = sum_grid_squares(roi.doubtful_stain, SQUARES_PER_TILE) * ARTEFACT_MPP**2
        # An upper bound, which needs no second pass over the pixels.
        doubtful_um2 = np.minimum(tile_um2, estimate.stained_fraction * estimate.tissue_um2).sum()
    if roi.obscured_stain is not None:
        obscured_um2 = np.count_nonzero(roi.obscured_stain) * ARTEFACT_MPP**2
    return StainUncertainty(100 * doubtful_um2 / tissue_um2, obscured_um2 / (tissue_um2 + obscured_um2))


def measure_tps_uncertainty(cells: Cells, calls: CellCalls, roi: Roi) -> StainUncertainty:
    doubtful_count = 0
    if not calls.selected.any():
        return StainUncertainty(0, 0)
    if roi.doubtful_stain is not None:
        doubtful_count = int(_is_in_squares(cells, calls.selected & calls.positive, roi.doubtful_stain).sum())
    obscured_count = _count_obscured_cells(cells, calls.ranked, roi)
    return StainUncertainty(
        100 * doubtful_count / np.count_nonzero(calls.selected),
        obscured_count / (len(calls.ranked) + obscured_count),
    )


def measure_ratio_uncertainty(
    cells: Cells, indices: IntArray, points: FloatArray, denominator: float, roi: Roi, measure: Measure
) -> StainUncertainty:
    """`points` is what each of the ROI's cells, the rows `indices`, adds to the value before its cap."""
    doubtful_points = 0.0
    if roi.doubtful_stain is not None:
        certain_points = points[~_is_in_squares(cells, indices, roi.doubtful_stain)].sum()
        doubtful_points = min(points.sum(), measure.maximum) - min(certain_points, measure.maximum)
    obscured: float = _count_obscured_cells(cells, indices, roi)
    if roi.obscured_stain is not None and measure.cell_ratio and measure.cell_ratio.weight == "area":
        obscured = np.count_nonzero(roi.obscured_stain) * ARTEFACT_MPP**2
    return StainUncertainty(float(doubtful_points), obscured / (denominator + obscured))


def withhold_doubtful_category(
    score: Score, uncertainty: StainUncertainty, scale: Scale, maximum: float = 100, suffix: str = "%"
) -> Score:
    """Return `score`, as indeterminate if the stain in `uncertainty` could change its category."""
    if score.value is None:
        return score
    category = scale.get_category(score.value)
    lowest = max(score.value - uncertainty.doubtful_percent, 0.0)
    highest = score.value + (maximum - score.value) * uncertainty.obscured_fraction
    if scale.get_category(lowest) != category:
        cause = (
            "Without the doubtful stain, such as pigment, "
            f"the score is {format_rounded_down(lowest, 1)}{suffix}."
        )
    elif scale.get_category(highest) != category:
        cause = (
            "With the spots that lie under an artefact, "
            f"the score is up to {format_rounded_down(highest, 1)}{suffix}."
        )
    else:
        return score
    remedy = "Inspect the doubtful stain in the viewer, and draw a region that excludes or includes it."
    return replace(score, category=INDETERMINATE, reason=f"{cause} {remedy}")


def _count_obscured_cells(cells: Cells, roi_indices: IntArray, roi: Roi) -> int:
    """Count the cells, other than the rows `roi_indices`, beside obscured stain."""
    if roi.obscured_stain is None:
        return 0
    is_outside = np.ones(len(cells), bool)
    is_outside[roi_indices] = False
    # A stained membrane lies beside its cell's centre.
    return int(_is_in_squares(cells, is_outside, dilate_mask(roi.obscured_stain, 1)).sum())


def _is_in_squares(cells: Cells, rows: BoolArray | IntArray, squares: BoolArray) -> BoolArray:
    """Return whether the centre of each cell of `rows` lies in one of the marked `squares`."""
    indices = [(position[rows] / ARTEFACT_MPP).astype(np.intp) for position in (cells.y_um, cells.x_um)]
    return np.asarray(squares.ravel()[np.ravel_multi_index(indices, squares.shape, mode="clip")])
