"""Detect pen marks and dark debris. Thresholds are optical densities unless stated otherwise.

Ink on the coverslip attenuates every pixel of a patch, including the brightest, and has no texture. Stain
leaves gaps between cells.
"""

from pdl1_assets.analysis.tissue.glass import is_unscanned
from pdl1_assets.analysis.tissue.morphology import dilate_mask, dilate_within_mask, open_mask
from pdl1_assets.analysis.tissue.patch_statistics import PatchStatistics
from pdl1_assets.analysis.tissue.stains import compute_channel_densities
from pdl1_assets.domain.arrays import BoolArray, Color, FloatArray, RgbArray

_MARGIN_PATCHES = 4
_BLACK_CORE_PATCHES = 16
_MARGIN_DENSITY = 0.1


def has_ink_color(rgb: RgbArray, glass: Color) -> BoolArray:
    """Return a [y, x] mask of greens, reds and blues that no mixture of haematoxylin, DAB and eosin has."""
    red, green, blue = compute_channel_densities(rgb, glass)
    greenish = (red - green > 0.18) & (blue > green + 0.02) & (green < 0.45 * red)
    reddish = (green - red > 0.2) & (red < 0.2 * green) & (blue > 0.6 * green) & (blue < 1.1 * green)
    bluish = (red - blue > 0.55) & (blue < 0.3 * red)
    ink: BoolArray = greenish | reddish | bluish
    return ink


def find_artefacts(
    statistics: PatchStatistics, ink_fraction: FloatArray, is_textured: BoolArray, glass: Color
) -> BoolArray:
    """Return a per-patch mask of pen and debris, including the faint margin of each stroke."""
    red, green, blue = floor = compute_channel_densities(statistics.brightest, glass)
    max_density, min_density = floor.max(axis=0), floor.min(axis=0)
    scanned = ~is_unscanned(statistics.brightest)
    dimmed = max_density > _MARGIN_DENSITY

    brown = (red <= min_density) & (max_density > 1.5 * red)
    cool_filter = (red - blue > 0.22) | ((red - green > 0.1) & (blue > green))
    warm_filter = dimmed & (red < 0.2 * max_density) & (blue > 0.6 * green)
    dark_filter = ~brown & ((min_density > 0.25) | (max_density > 0.5))

    filtered = open_mask(cool_filter | warm_filter | dark_filter, 1) | open_mask(
        dimmed & ~is_textured & scanned, 2
    )
    # A black stroke resembles an unscanned area, but has a soft margin that a scan's border lacks.
    seeds = (filtered & scanned) | (ink_fraction > 0.1)
    strokes = dilate_within_mask(seeds, dimmed, _MARGIN_PATCHES)
    return dilate_mask(dilate_within_mask(strokes, ~scanned, _BLACK_CORE_PATCHES), 1)
