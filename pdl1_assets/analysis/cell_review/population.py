"""The cells of an ROI, with everything that a ratio measure needs to know about them."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from pdl1_assets.analysis.cell_classes.tumor_area import (
    compute_tumor_area,
    expand_tumor_area,
    is_in_tumor_area,
)
from pdl1_assets.analysis.cell_review.contributions import CLASS_COUNT, Contributions
from pdl1_assets.analysis.cells.counting import get_cells_in_roi
from pdl1_assets.analysis.cells.neighbourhoods import compute_neighbour_fractions
from pdl1_assets.analysis.cells.tps import is_positive
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.cell_classes import IMMUNE, TUMOR, TUMOR_AREA_MPP, CellClasses
from pdl1_assets.domain.cell_review import CellRatio
from pdl1_assets.domain.cells import INTENSITY_THRESHOLDS_OD, Cells, TpsConfig
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.tissue import TILE_UM, DabConfig

CLEAR, AMBIGUOUS, MEMBRANE = range(3)
STAIN_GROUP_COUNT = 3
SHEET_WINDOW_UM, MIN_SHEET_FRACTION = 48, 0.6
CYTOPLASM_WIDTH_UM = {TUMOR: 6.0, IMMUNE: 3.0}
"""A cell covers its nucleus and this much around it, or less where cells are crowded."""


def find_stained_cells(cells: Cells, tps: TpsConfig, dab: DabConfig) -> BoolArray:
    """Return the (CLASS_COUNT, n) stain calls. An immune cell also counts with cytoplasmic stain alone.

    Brown cytoplasm hides a membrane's ridge, so it counts for any cell in a sheet of stained membranes.
    """
    has_membrane = is_positive(cells.brown_fraction, tps)
    is_stained = np.tile(has_membrane, (CLASS_COUNT, 1))
    if cells.cytoplasm_dab_od is not None:
        has_cytoplasm = cells.cytoplasm_dab_od >= dab.min_density
        nearby = compute_neighbour_fractions(cells.x_um, cells.y_um, has_membrane, SHEET_WINDOW_UM)
        is_stained |= has_cytoplasm & (nearby >= MIN_SHEET_FRACTION)
        is_stained[IMMUNE] |= has_cytoplasm
    return is_stained


@dataclass(frozen=True)
class Population:
    """Unless stated otherwise, an array has one entry per cell of the ROI, in the order of `indices`."""

    cells: Cells
    classes: CellClasses
    roi: Roi
    ratio: CellRatio
    tps: TpsConfig
    dab: DabConfig

    def __len__(self) -> int:
        return len(self.indices)

    @cached_property
    def indices(self) -> IntArray:
        """The rows of the cell table that lie in the ROI."""
        return np.flatnonzero(get_cells_in_roi(self.cells, self.roi))

    @cached_property
    def positions_um(self) -> tuple[FloatArray, FloatArray]:
        return self.cells.x_um[self.indices], self.cells.y_um[self.indices]

    @cached_property
    def probabilities(self) -> FloatArray:
        """(CLASS_COUNT, n)."""
        predicted = self.classes.probabilities[self.indices].T
        return np.vstack([predicted, (1 - predicted.sum(axis=0)).clip(0)])

    @cached_property
    def predicted_classes(self) -> IntArray:
        return self.classes.classes[self.indices].astype(np.intp)

    @cached_property
    def is_stained(self) -> BoolArray:
        """(CLASS_COUNT, n)."""
        return self._table_stain_calls[:, self.indices]

    @cached_property
    def stain_groups(self) -> IntArray:
        return self.table_stain_groups[self.indices]

    @cached_property
    def table_stain_groups(self) -> IntArray:
        """For every row of the table. AMBIGUOUS is cytoplasmic stain, or a membrane under the threshold."""
        is_ambiguous = self._table_stain_calls[IMMUNE]
        if self.cells.brown_fraction_high is not None:
            is_ambiguous = is_ambiguous | is_positive(self.cells.brown_fraction_high, self.tps)
        return np.select([self._table_stain_calls[TUMOR], is_ambiguous], [MEMBRANE, AMBIGUOUS], CLEAR)

    @cached_property
    def _table_stain_calls(self) -> BoolArray:
        return find_stained_cells(self.cells, self.tps, self.dab)

    @cached_property
    def intensities(self) -> IntArray:
        """From 1 to 3: the grade that each cell has if it is stained."""
        if self.cells.membrane_dab_od is None:
            return np.ones(len(self), np.intp)
        return 1 + np.digitize(self.cells.membrane_dab_od[self.indices], INTENSITY_THRESHOLDS_OD)

    @property
    def needs_tumor_area(self) -> bool:
        """Whether the measure depends on a tumour area from the classes. A drawn tumour is taken as it is."""
        uses_area = self.ratio.weight == "area" or IMMUNE in self.ratio.stained_classes
        return uses_area and self.roi.region != "drawn_tumor"

    def compute_contributions(self, is_tumor: BoolArray) -> Contributions:
        """The cells of the (n,) mask `is_tumor` define the tumour area."""
        area = compute_tumor_area(*self.positions_um, is_tumor) if self.needs_tumor_area else None
        numerator, denominator = np.zeros((2, CLASS_COUNT, len(self)), np.float32)
        for index in self.ratio.stained_classes:
            numerator[index] = self._compute_weights(index)
        if area is not None:
            distance_um = self.ratio.max_distance_um
            counted_area = expand_tumor_area(area, distance_um) if distance_um else area
            numerator[IMMUNE] *= is_in_tumor_area(counted_area, *self.positions_um)
        if self.ratio.weight == "area":
            denominator[:] = self._compute_territories_um2(area)
            # A tumour cell is part of the tumour area even where the classifier missed it.
            is_outside = denominator[TUMOR] == 0
            denominator[TUMOR, is_outside] = self._compute_cell_areas_um2(TUMOR)[is_outside]
        else:
            denominator[TUMOR] = 1
        return Contributions(numerator, denominator, self.is_stained)

    def _compute_weights(self, class_index: int) -> FloatArray | IntArray | float:
        if self.ratio.weight == "area":
            return self._compute_cell_areas_um2(class_index)
        return self.intensities if self.ratio.weight == "intensity" else 1.0

    def _compute_cell_areas_um2(self, class_index: int) -> FloatArray:
        radius_um = np.sqrt(self.cells.area_um2[self.indices] / np.pi) + CYTOPLASM_WIDTH_UM[class_index]
        return np.asarray(np.minimum(np.pi * radius_um**2, self._available_areas_um2))

    def _compute_territories_um2(self, area: BoolArray | None) -> FloatArray:
        """Divide the ROI within `area` among the cells. Each pixel goes to the nearest pixel with cells."""
        is_counted = self._roi_pixels
        if area is not None:
            is_counted = is_counted & is_in_tumor_area(area, *self._pixel_centres_um)
        owners = self._pixel_owners
        pixel_counts = np.bincount(owners[is_counted], minlength=owners.max() + 1)
        pixels = self._cell_pixels
        return np.asarray(TUMOR_AREA_MPP**2 * pixel_counts[owners[pixels]] / self._cell_counts[pixels])

    @cached_property
    def _available_areas_um2(self) -> FloatArray:
        """The mean area per cell in the 3 x 3 pixels around each cell."""
        counts = cv2.blur(self._cell_counts.astype(np.float32), (3, 3))
        return np.asarray(TUMOR_AREA_MPP**2 / counts[self._cell_pixels])

    @cached_property
    def _pixel_centres_um(self) -> tuple[FloatArray, FloatArray]:
        """The (1, width) x and (height, 1) y of a grid at TUMOR_AREA_MPP over the tile grid."""
        y_um, x_um = (
            np.arange(TUMOR_AREA_MPP / 2, size * TILE_UM, TUMOR_AREA_MPP) for size in self.roi.mask.shape
        )
        return x_um[None], y_um[:, None]

    @cached_property
    def _roi_pixels(self) -> BoolArray:
        x_um, y_um = np.broadcast_arrays(*self._pixel_centres_um)
        factor = round(TILE_UM / TUMOR_AREA_MPP)
        is_inside = self.roi.tiles.repeat(factor, axis=0).repeat(factor, axis=1)
        if self.roi.outline_wkb is not None:
            geometry = RoiGeometry.from_roi(self.roi)
            is_inside[is_inside] = geometry.contains_points(x_um[is_inside], y_um[is_inside])
        return is_inside

    @cached_property
    def _cell_pixels(self) -> tuple[IntArray, IntArray]:
        columns, rows = (
            (um / TUMOR_AREA_MPP).astype(np.intp).clip(0, size - 1)
            for um, size in zip(self.positions_um, self._roi_pixels.shape[::-1], strict=True)
        )
        return rows, columns

    @cached_property
    def _cell_counts(self) -> IntArray:
        shape = self._roi_pixels.shape
        flat_indices = np.ravel_multi_index(self._cell_pixels, shape)
        return np.bincount(flat_indices, minlength=self._roi_pixels.size).reshape(shape)

    @cached_property
    def _pixel_owners(self) -> IntArray:
        is_empty = (self._cell_counts == 0).view(np.uint8)
        labels = cv2.distanceTransformWithLabels(is_empty, cv2.DIST_L2, 5, labelType=cv2.DIST_LABEL_PIXEL)[1]
        return np.asarray(labels, np.int32)
