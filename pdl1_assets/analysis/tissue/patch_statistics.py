"""Compute the statistics of each 32 um patch (a quarter of a tile) in one pass over the overview."""

from dataclasses import dataclass

import numba
import numpy as np

from pdl1_assets.analysis.blocks import Window, list_windows, map_blocks
from pdl1_assets.analysis.tissue.grid import get_grid_shape
from pdl1_assets.domain.arrays import FloatArray, LazyImage, RgbArray
from pdl1_assets.domain.tissue import OVERVIEW_MPP, TILE_UM

PATCHES_PER_TILE = 2
PATCH_UM = TILE_UM // PATCHES_PER_TILE
PATCH_PX = round(PATCH_UM / OVERVIEW_MPP)
OVERVIEW_BLOCK_PX = 1024


@dataclass(frozen=True)
class PatchStatistics:
    """One value per patch. Slopes are of log brightness, so they are invariant to attenuation."""

    mean: RgbArray
    brightest: RgbArray
    slope: FloatArray
    """The root mean square slope per pixel, in the direction in which it is largest."""
    grain: FloatArray
    """The perpendicular slope: high for cells, low for lines, edges and gradients."""


def compute_patch_statistics(overview: LazyImage) -> PatchStatistics:
    shape = get_grid_shape(overview.shape, PATCH_PX)
    colors, slopes = np.empty((2, *shape, 3), np.uint8), np.empty((2, *shape), np.float32)
    # The offset keeps noise in near-black pixels from reading as texture.
    log_brightness = np.log(np.arange(3 * 255 + 1, dtype=np.float32) + 60)

    def measure_window(window: Window) -> None:
        rows, columns = get_patch_window(window)
        rgb = np.ascontiguousarray(overview[window])
        _measure_patches(rgb, log_brightness, rows.start, columns.start, colors, slopes)

    list(map_blocks(measure_window, list_windows(overview.shape, OVERVIEW_BLOCK_PX)))
    return PatchStatistics(mean=colors[0], brightest=colors[1], slope=slopes[0], grain=slopes[1])


def get_patch_window(window: Window) -> Window:
    rows, columns = (slice(span.start // PATCH_PX, -(-span.stop // PATCH_PX)) for span in window)
    return rows, columns


@numba.njit(cache=True, nogil=True)
def _measure_patches(
    rgb: RgbArray, log_brightness: FloatArray, row: int, column: int, colors: RgbArray, slopes: FloatArray
) -> None:
    height, width = rgb.shape[:2]
    logs = np.empty((PATCH_PX, PATCH_PX), np.float32)
    for patch_y in range((height + PATCH_PX - 1) // PATCH_PX):
        for patch_x in range((width + PATCH_PX - 1) // PATCH_PX):
            # A partial patch at the image's edge is shifted inwards, so that its texture is measurable.
            top = max(min(patch_y * PATCH_PX, height - PATCH_PX), 0)
            left = max(min(patch_x * PATCH_PX, width - PATCH_PX), 0)
            red = green = blue = best = 0
            best_y, best_x = top, left
            for dy in range(PATCH_PX):
                for dx in range(PATCH_PX):
                    y, x = min(top + dy, height - 1), min(left + dx, width - 1)
                    red, green, blue = red + rgb[y, x, 0], green + rgb[y, x, 1], blue + rgb[y, x, 2]
                    brightness = np.int64(rgb[y, x, 0]) + np.int64(rgb[y, x, 1]) + np.int64(rgb[y, x, 2])
                    logs[dy, dx] = log_brightness[brightness]
                    if brightness > best:
                        best, best_y, best_x = int(brightness), y, x

            falling = rising = mixed = 0.0
            for y in range(PATCH_PX - 1):
                for x in range(PATCH_PX - 1):
                    down, up = logs[y + 1, x + 1] - logs[y, x], logs[y, x + 1] - logs[y + 1, x]
                    falling, rising, mixed = falling + down * down, rising + up * up, mixed + down * up
            middle, half_gap = (falling + rising) / 2, np.hypot((falling - rising) / 2, mixed)

            y, x = row + patch_y, column + patch_x
            slopes[0, y, x] = np.sqrt((middle + half_gap) / 2) / (PATCH_PX - 1)
            slopes[1, y, x] = np.sqrt(max(middle - half_gap, 0.0) / 2) / (PATCH_PX - 1)
            for channel, total in enumerate((red, green, blue)):
                colors[0, y, x, channel] = total / PATCH_PX**2 + 0.5
                colors[1, y, x, channel] = rgb[best_y, best_x, channel]
