"""Measures of a slide's staining and focus, from a fixed sample of its tiles."""

import math
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from pdl1_assets.analysis.tissue import stain_patterns
from pdl1_assets.analysis.tissue.glass import is_unscanned
from pdl1_assets.analysis.tissue.grid import TILE_PX
from pdl1_assets.analysis.tissue.mask import compute_area_mm2
from pdl1_assets.analysis.tissue.morphology import apply_with_zero_padding, close_mask, dilate_mask
from pdl1_assets.analysis.tissue.sampling import sample_tiles
from pdl1_assets.analysis.tissue.stain_colors import (
    compute_glass_tint,
    compute_impossible_color_fraction,
    compute_other_chromogen_fraction,
    compute_third_stain_fraction,
)
from pdl1_assets.analysis.tissue.stain_model import sample_densities
from pdl1_assets.domain.arrays import BoolArray, FloatArray, RgbArray
from pdl1_assets.domain.tissue import TILE_STORE_MPP, DabConfig, SlidePixels, Staining, StainModel, Tissue

_DARK_LEVEL = 80
_SUBSAMPLE_TILES = 64
_FINE_UM, _COARSE_UM = 1.0, 2.5
_MAX_BLUR_UM = 0.9
_BLUR_PER_MPP = 0.8
_MIN_LAPLACIAN_ENERGY = 0.005
_MAX_STROKE_TILES = 16


def measure_staining(
    pixels: SlidePixels, tissue: Tissue, model: StainModel, dab: DabConfig, scan_mpp: float
) -> Staining:
    """`scan_mpp` is the pixel size of the scanner's file in um: a coarser scan is allowed more blur."""
    shape = pixels.tiles.shape
    tissue_mm2, glass_tint = compute_area_mm2(tissue.mask, shape), compute_glass_tint(model.glass)
    if not tissue_mm2:
        # Fluorescence or a wrong colour space may show no tissue, and is then the cause to report.
        dark_fraction = _compute_dark_fraction(sample_tiles(pixels.tiles, ~tissue.mask))
        unmeasured = Staining(**{field.name: math.nan for field in fields(Staining)})
        return replace(unmeasured, dark_share=dark_fraction, glass_tint=glass_tint, tissue_mm2=0.0)

    tiles = sample_tiles(pixels.tiles, tissue.mask)
    # Background and reversal affect the whole section, so fewer tiles are sufficient.
    subsample = tiles[:: max(len(tiles) // _SUBSAMPLE_TILES, 1)]
    density = sample_densities(tiles, model.glass)
    hidden_mm2 = compute_area_mm2(_find_artefact_on_tissue(tissue), shape)
    return Staining(
        dark_share=_compute_dark_fraction(tiles),
        colorfulness=_compute_percentile(np.ptp(density, axis=0), 95),
        eosin_share=compute_third_stain_fraction(density, model),
        background_dab=stain_patterns.compute_background_dab(subsample, model),
        counterstain=model.counterstain,
        blurred_share=_compute_blurred_fraction(tiles, scan_mpp),
        artefact_share=hidden_mm2 / (hidden_mm2 + tissue_mm2),
        tissue_mm2=tissue_mm2,
        glass_tint=glass_tint,
        impossible_color_fraction=compute_impossible_color_fraction(density),
        other_chromogen_fraction=compute_other_chromogen_fraction(density, model, dab),
        nuclear_dab_fraction=stain_patterns.compute_nuclear_dab_fraction(tiles, model),
        stain_reversal=stain_patterns.compute_stain_reversal(subsample, model),
    )


def _compute_dark_fraction(tiles: Sequence[RgbArray]) -> float:
    scanned = [tile for tile in tiles if not is_unscanned(tile).all()]
    bright = [cv2.inRange(tile, np.full(3, _DARK_LEVEL), np.full(3, 255)) for tile in scanned]
    return _compute_true_fraction(
        np.array([np.count_nonzero(pixels) < 0.1 * pixels.size for pixels in bright])
    )


def _compute_blurred_fraction(tiles: Sequence[RgbArray], scan_mpp: float) -> float:
    """Return the fraction of tiles with too little fine detail for their coarse detail, or with only noise.

    A long edge of Gaussian width w, smoothed by s, has detail in proportion to hypot(w, s) ** -3. Nuclei are
    small and round, so blur is underestimated: 2 um measures as a w of 1.2 to 1.9.
    """
    max_blur_um = math.hypot(_MAX_BLUR_UM, _BLUR_PER_MPP * scan_mpp)
    min_ratio = (math.hypot(max_blur_um, _COARSE_UM) / math.hypot(max_blur_um, _FINE_UM)) ** 3
    greys = [
        cv2.cvtColor(tile.astype(np.float32), cv2.COLOR_RGB2GRAY)
        for tile in tiles
        if min(tile.shape[:2]) >= TILE_PX // 4
    ]
    fine, coarse = (
        np.array([_compute_laplacian_energy(grey, sigma) for grey in greys])
        for sigma in (_FINE_UM, _COARSE_UM)
    )
    return _compute_true_fraction((fine < min_ratio * coarse) | (coarse < _MIN_LAPLACIAN_ENERGY))


def _compute_laplacian_energy(grey: NDArray[Any], sigma_um: float) -> float:
    smoothed = cv2.GaussianBlur(grey, (0, 0), sigma_um / TILE_STORE_MPP)
    return float(np.square(cv2.Laplacian(smoothed, -1)[4:-4, 4:-4]).mean())


def _find_artefact_on_tissue(tissue: Tissue) -> BoolArray:
    """Return the artefact tiles within the section. Pen on bare glass obscures no tissue."""
    section = dilate_mask(apply_with_zero_padding(close_mask, tissue.mask, _MAX_STROKE_TILES // 2), 1)
    return tissue.artefact & section


def _compute_percentile(values: FloatArray, percent: float) -> float:
    if not values.size:
        return math.nan
    rank = round((values.size - 1) * percent / 100)
    return float(np.partition(values, rank, axis=None)[rank])


def _compute_true_fraction(marked: BoolArray) -> float:
    return float(marked.mean()) if marked.size else math.nan
