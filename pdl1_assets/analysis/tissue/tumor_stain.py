"""Find out from a few stained sites how much of the IC estimate is stain on tumour cells."""

import cv2
import numpy as np
from scipy.spatial import KDTree

from pdl1_assets.analysis.blocks import map_blocks, scale_window
from pdl1_assets.analysis.cell_classes.features import compute_cell_features
from pdl1_assets.analysis.cell_classes.teaching import predict_cell_classes
from pdl1_assets.analysis.cells.detector import Detector
from pdl1_assets.analysis.cells.membrane import measure_cell_stain
from pdl1_assets.analysis.cells.nuclei import find_nuclei
from pdl1_assets.analysis.tissue.grid import Block, sum_grid_squares
from pdl1_assets.analysis.tissue.immune_cells import classify_stable_pixels, compute_counted_stain
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
from pdl1_assets.domain.arrays import BoolArray, FloatArray, LazyImage, RgbArray
from pdl1_assets.domain.cell_classes import TUMOR, CellClassifier, TaughtCells
from pdl1_assets.domain.cells import CELL_MPP, Cells, MembraneConfig
from pdl1_assets.domain.tissue import TILE_STORE_MPP, DabConfig, IcConfig, IcEstimate, StainModel

SITE_COUNT, SITE_TILES = 12, 2
MIN_RING_FRACTION = 0.3
"""SP142's dots beside a tumour cell cover less of its circumference."""
RINGED_FRACTION_RANGE = (0.05, 0.25)
"""The fraction of the stain at ringed tumour cells: up to the first value in real SP142 fields with stained
immune cells, and from the second in fields with a tumour marker. Many stained tumour cells show no ring."""


def estimate_tumor_stain_fraction(
    image: LazyImage,
    roi: RoiGeometry,
    estimate: IcEstimate,
    model: StainModel,
    dab: DabConfig,
    config: IcConfig,
    detector: Detector,
    classifier: CellClassifier,
) -> float:
    """Return the fraction of `estimate`, from 0 to 1, that may be stain on tumour cells.

    `image` is [y, x, 3] at TILE_STORE_MPP. Sites are sampled in proportion to their stain.
    """
    stained_um2 = sum_grid_squares(estimate.tissue_um2 * estimate.stained_fraction, SITE_TILES).clip(0)
    targets = (np.arange(SITE_COUNT) + 0.5) / SITE_COUNT * stained_um2.sum()
    sites, weights = np.unique(np.searchsorted(stained_um2.cumsum(), targets), return_counts=True)

    def measure_site(site: int) -> float:
        row, column = divmod(site, stained_um2.shape[1])
        tiles = scale_window(np.s_[row : row + 1, column : column + 1], SITE_TILES)
        window = Block(tiles).get_pixel_window(image.shape)
        rgb, in_roi = np.ascontiguousarray(image[window]), roi.rasterize_window(window)
        stain = compute_counted_stain(classify_stable_pixels(rgb, model, dab) * in_roi, config) & in_roi
        centres_um, is_ringed_tumor = _find_ringed_tumor_cells(rgb, model, dab, detector, classifier)
        if not is_ringed_tumor.any() or not stain.any():
            return 0
        nearest = KDTree(centres_um).query((np.argwhere(stain)[:, ::-1] + 0.5) * TILE_STORE_MPP)[1]
        return float(is_ringed_tumor[nearest].mean())

    ringed_fraction = np.average(list(map_blocks(measure_site, sites.tolist())), weights=weights)
    return float(np.interp(ringed_fraction, RINGED_FRACTION_RANGE, (0, 1)))


def _find_ringed_tumor_cells(
    rgb: RgbArray, model: StainModel, dab: DabConfig, detector: Detector, classifier: CellClassifier
) -> tuple[FloatArray, BoolArray]:
    """Return the (n, 2) centres of a site's nuclei, and the mask of tumour cells with a stained membrane."""
    zoom, size_um = TILE_STORE_MPP / CELL_MPP, (rgb.shape[1] * TILE_STORE_MPP, rgb.shape[0] * TILE_STORE_MPP)
    fine = np.asarray(cv2.resize(rgb, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_CUBIC), np.uint8)
    nuclei = find_nuclei(fine, model.glass, detector, counterstain=model.counterstain)
    if not len(nuclei):
        return nuclei.centres_um, np.zeros(0, bool)
    ring_fractions = measure_cell_stain(fine, model, nuclei, MembraneConfig(), dab)["broad_fraction"]
    x_um, y_um = nuclei.centres_um.T
    cells = Cells(x_um, y_um, nuclei.area_um2, ring_fractions, nuclei.radii_um)
    classes = predict_cell_classes(cells, compute_cell_features(cells, size_um, classifier), TaughtCells())
    return nuclei.centres_um, (classes.classes == TUMOR) & (ring_fractions > MIN_RING_FRACTION)
