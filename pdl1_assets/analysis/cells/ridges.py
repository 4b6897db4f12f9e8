"""Find a thin line of DAB on each ray that leaves a nucleus. Lengths are in pixels at CELL_MPP."""

import numpy as np
from numba import njit

from pdl1_assets.analysis.cells.outlines import get_radius_towards, interpolate_radius
from pdl1_assets.domain.arrays import FloatArray, IntArray
from pdl1_assets.domain.cells import CELL_MPP

RAY_COUNT = 32
RAY_DTYPE = np.dtype(
    [
        ("strength", np.float32),  # The ridge's density, limited by its contrast; 0 without a ridge.
        ("peak", np.float32),
        ("broad_peak", np.float32),  # The density of a ridge that may be blurred, thick or distant.
        ("cytoplasm", np.float32),
        ("nucleus", np.float32),
        ("neighbour", np.int32),  # The index of the cell at which the ray ends, or -1.
        ("is_own", np.bool_),  # Whether the ridge is on this cell's side of the border.
        ("is_in_image", np.bool_),
    ],
    align=True,
)

_ANGLES = 2 * np.pi * np.arange(RAY_COUNT) / RAY_COUNT
_COS, _SIN = np.cos(_ANGLES), np.sin(_ANGLES)
# A ridge may be tilted against the nuclear outline by this many rays' angles.
_TILTS = (0, -3, 3)
_FLANK_PX, _MIN_FLANK_DROP = 1.75 / CELL_MPP, 0.25
_SHOULDER_PX, _MIN_SHOULDER_DROP = 1.0 / CELL_MPP, 0.2
_HALF_LENGTH_PX, _CURVATURE_PX = 1.25 / CELL_MPP, 0.2 / CELL_MPP
_BROAD_FLANK_PX, _MIN_BROAD_FLANK_DROP, _MIN_BROAD_SHOULDER_DROP = 3 / CELL_MPP, 0.15, 0.1
_BROAD_DISTANCE_RATIO = 1.4
_CONTRAST_GAIN = 2.5
_MIN_RATIO_TO_NUCLEUS = 1.3
# A darker nucleus is itself stained, and the saturated pixels at its edge resemble a ridge.
_MAX_NUCLEAR_DENSITY = 0.8
_MAX_HAEMATOXYLIN_RATIO, _MIN_BROWN_EXCESS = 0.6, 0.05
_MAX_BROAD_HAEMATOXYLIN_RATIO = 0.9
_SATURATED_DENSITY = 1.5
_SHARED_MEMBRANE_PX = 0.5 / CELL_MPP
# A larger nucleus has more cytoplasm, so the border between two cells is nearer to the smaller one.
_CELL_TO_NUCLEUS_RATIO = 1.4
_CYTOPLASM_PX = 1.25 / CELL_MPP
_MIN_NEAREST_RATIO = 0.85


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _interpolate_pixel(image: FloatArray, x: float, y: float) -> float:
    x = min(max(x - 0.5, 0.0), image.shape[1] - 1.001)
    y = min(max(y - 0.5, 0.0), image.shape[0] - 1.001)
    # With unsigned indices, numba omits the wraparound check for negative indices.
    left, top, right, bottom = (
        np.uint64(int(x)),
        np.uint64(int(y)),
        np.uint64(int(x) + 1),
        np.uint64(int(y) + 1),
    )
    upper = image[top, left] + (image[top, right] - image[top, left]) * (x - int(x))
    lower = image[bottom, left] + (image[bottom, right] - image[bottom, left]) * (x - int(x))
    return float(upper + (lower - upper) * (y - int(y)))


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _get_pixel(image: FloatArray, x: float, y: float) -> float:
    row, column = min(max(int(y), 0), image.shape[0] - 1), min(max(int(x), 0), image.shape[1] - 1)
    return float(image[np.uint64(row), np.uint64(column)])


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _sample_both_sides(image: FloatArray, x: float, y: float, dx: float, dy: float) -> tuple[float, float]:
    return _interpolate_pixel(image, x - dx, y - dy), _interpolate_pixel(image, x + dx, y + dy)


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _measure_ridge(
    dab: FloatArray,
    haematoxylin: FloatArray,
    x: float,
    y: float,
    normal: int,
    peak: float,
    perinuclear: float,
) -> float:
    """Return the strength of a line through (x, y) whose normal has the direction of ray `normal`, or 0."""
    dx, dy = _COS[normal], _SIN[normal]
    inner, outer = _sample_both_sides(dab, x, y, _FLANK_PX * dx, _FLANK_PX * dy)
    flank = max(inner, outer, 0.0)
    if peak - flank < _MIN_FLANK_DROP * peak:
        return 0.0
    # A line continues in both directions, and a granule does not.
    ends = _sample_both_sides(
        dab, x - _CURVATURE_PX * dx, y - _CURVATURE_PX * dy, -_HALF_LENGTH_PX * dy, _HALF_LENGTH_PX * dx
    )
    contrast = min(peak - flank, 2 * (min(ends) - flank))
    if contrast < _MIN_FLANK_DROP * peak:
        return 0.0
    # A flat band that starts at the nucleus is cytoplasm.
    shoulders = _sample_both_sides(dab, x, y, _SHOULDER_PX * dx, _SHOULDER_PX * dy)
    if min(max(shoulders), perinuclear) > (1 - _MIN_SHOULDER_DROP) * min(peak, _SATURATED_DENSITY):
        return 0.0
    # Carbon and chromatin raise the haematoxylin density too. So does saturated DAB, but its sides are brown.
    blue_flanks = _sample_both_sides(haematoxylin, x, y, _FLANK_PX * dx, _FLANK_PX * dy)
    blue_shoulders = _sample_both_sides(haematoxylin, x, y, _SHOULDER_PX * dx, _SHOULDER_PX * dy)
    # The inner flank may lie in the nucleus.
    blue_baseline = (min(blue_flanks[0], blue_shoulders[0]) + blue_flanks[1]) / 2
    blue_contrast = _interpolate_pixel(haematoxylin, x, y) - blue_baseline
    brown_excess = max(
        shoulders[0] - 2 * max(blue_shoulders[0], 0.0), shoulders[1] - 2 * max(blue_shoulders[1], 0.0)
    )
    if (
        blue_contrast > _MAX_HAEMATOXYLIN_RATIO * (peak - (inner + outer) / 2)
        and brown_excess < _MIN_BROWN_EXCESS
    ):
        return 0.0
    # Interpolation lowers the peak of a line that is one pixel wide.
    return min(max(peak, _get_pixel(dab, x, y)), _CONTRAST_GAIN * contrast)


@njit(nogil=True, cache=True, fastmath=True, inline="always")
def _is_broad_ridge(
    dab: FloatArray,
    haematoxylin: FloatArray,
    x: float,
    y: float,
    direction: int,
    peak: float,
    perinuclear: float,
) -> bool:
    """Test only the profile along the ray, with wider flanks than `_measure_ridge`."""
    dx, dy = _COS[direction], _SIN[direction]
    shoulder = max(_sample_both_sides(dab, x, y, _SHOULDER_PX * dx, _SHOULDER_PX * dy))
    if min(shoulder, perinuclear) > (1 - _MIN_BROAD_SHOULDER_DROP) * min(peak, _SATURATED_DENSITY):
        return False
    near = _sample_both_sides(dab, x, y, _FLANK_PX * dx, _FLANK_PX * dy)
    far = _sample_both_sides(dab, x, y, _BROAD_FLANK_PX * dx, _BROAD_FLANK_PX * dy)
    if max(min(near[0], far[0]), min(near[1], far[1])) > (1 - _MIN_BROAD_FLANK_DROP) * peak:
        return False
    return _interpolate_pixel(haematoxylin, x, y) < _MAX_BROAD_HAEMATOXYLIN_RATIO * peak


def _find_borders(
    centres: FloatArray, outlines: FloatArray, radii: FloatArray, max_distance_px: float
) -> tuple[FloatArray, IntArray]:
    """Return the (n, RAY_COUNT) distances from each outline to the border with a neighbour, and its index.

    Without a border within `max_distance_px`, these are `max_distance_px` and -1.
    """
    borders = np.full(outlines.shape, max_distance_px)
    neighbours = np.full(outlines.shape, -1)
    order = np.argsort(centres[:, 1], kind="stable")
    xs, ys, extents = centres[order, 0], centres[order, 1], outlines.max(axis=1)[order] + max_distance_px
    search_radii = extents + extents.max(initial=0)
    spans = np.searchsorted(ys, [ys - search_radii, ys + search_radii])
    _fill_borders(order, xs, ys, extents, spans, outlines, radii, borders, neighbours)
    return borders, neighbours


@njit(nogil=True, cache=True, fastmath=True)
def _fill_borders(
    order: IntArray,
    xs: FloatArray,
    ys: FloatArray,
    extents: FloatArray,
    spans: IntArray,
    outlines: FloatArray,
    radii: FloatArray,
    borders: FloatArray,
    neighbours: IntArray,
) -> None:
    """The caller sorts `xs` to `spans` by y, since numba takes several seconds to compile a sort."""
    for rank, cell in enumerate(order):
        for other in range(spans[0, rank], spans[1, rank]):
            dx, dy = xs[other] - xs[rank], ys[other] - ys[rank]
            if dx * dx + dy * dy > (extents[rank] + extents[other]) ** 2 or other == rank:
                continue
            other_radius = get_radius_towards(radii[order[other]], -dx, -dy)
            for direction in range(RAY_COUNT):
                # Solve d - own cell radius = |d * ray - (dx, dy)| - other cell radius for the distance d.
                difference = _CELL_TO_NUCLEUS_RATIO * (other_radius - outlines[cell, direction])
                divisor = max(2 * (dx * _COS[direction] + dy * _SIN[direction] + difference), 1e-6)
                border = (dx * dx + dy * dy - difference**2) / divisor - outlines[cell, direction]
                if border < borders[cell, direction]:
                    borders[cell, direction], neighbours[cell, direction] = max(border, 0.0), order[other]


@njit(nogil=True, cache=True, fastmath=True)
def _fill_outlines(radii: FloatArray, outlines: FloatArray) -> None:
    for cell in range(len(radii)):
        for direction in range(RAY_COUNT):
            outlines[cell, direction] = interpolate_radius(radii[cell], direction / RAY_COUNT)


def find_ridges(
    dab: FloatArray,
    haematoxylin: FloatArray,
    centres: FloatArray,
    radii: FloatArray,
    max_distance_px: float,
    min_strength: float,
) -> np.ndarray:
    """Return (n, RAY_COUNT) records of RAY_DTYPE for (n, 2) `centres` and (n, OUTLINE_RAYS) `radii`.

    `dab` and `haematoxylin` are [y, x] optical densities, at least 2 pixels a side.
    """
    rays = np.zeros((len(centres), RAY_COUNT), RAY_DTYPE)
    outlines = np.empty(rays.shape)
    _fill_outlines(radii, outlines)
    borders, neighbours = _find_borders(centres, outlines, radii, _BROAD_DISTANCE_RATIO * max_distance_px)
    _fill_rays(dab, haematoxylin, centres, outlines, borders, neighbours, max_distance_px, min_strength, rays)
    return rays


@njit(nogil=True, cache=True, fastmath=True)
def _fill_rays(
    dab: FloatArray,
    haematoxylin: FloatArray,
    centres: FloatArray,
    outlines: FloatArray,
    borders: FloatArray,
    neighbours: IntArray,
    max_distance_px: float,
    min_strength: float,
    rays: np.ndarray,
) -> None:
    broad_distance_px = _BROAD_DISTANCE_RATIO * max_distance_px
    nuclear_samples = np.empty(RAY_COUNT)
    for cell in range(len(centres)):
        x, y = centres[cell, 0], centres[cell, 1]
        for direction in range(RAY_COUNT):
            distance = (0.35 + 0.3 * (direction % 2)) * outlines[cell, direction]
            density = _get_pixel(dab, x + distance * _COS[direction], y + distance * _SIN[direction])
            rays[cell, direction]["nucleus"] = density
            nuclear_samples[direction] = density
        # Samples are capped at their mean, since an outline may enclose part of a membrane.
        nuclear_density = np.minimum(nuclear_samples, nuclear_samples.mean()).mean()
        min_peak = max(min_strength, _MIN_RATIO_TO_NUCLEUS * nuclear_density)
        for direction in range(RAY_COUNT):
            ray, dx, dy = rays[cell, direction], _COS[direction], _SIN[direction]
            x0, y0 = x + outlines[cell, direction] * dx, y + outlines[cell, direction] * dy
            border = borders[cell, direction] + 0.5  # A ridge's step is rounded to the nearest pixel.
            end_x, end_y = x0 + (border + _FLANK_PX) * dx, y0 + (border + _FLANK_PX) * dy
            ray["is_in_image"] = 0 <= end_x < dab.shape[1] and 0 <= end_y < dab.shape[0]
            ray["neighbour"], cytoplasm_px = neighbours[cell, direction], min(_CYTOPLASM_PX, border)
            # Step 0 is on the nuclear outline, which may overlap a tight membrane by two pixels.
            for step in range(-2, int(min(broad_distance_px, border + _SHARED_MEMBRANE_PX)) + 1):
                px, py = x0 + step * dx, y0 + step * dy
                if nuclear_density > _MAX_NUCLEAR_DENSITY or (step > border and ray["strength"] > 0):
                    break
                # The nearest pixel rejects most samples at a quarter of the cost of interpolation.
                if _get_pixel(dab, px, py) < _MIN_NEAREST_RATIO * min_peak:
                    continue
                peak = _interpolate_pixel(dab, px, py)
                if peak < max(min_peak, ray["strength"]) or peak < max(
                    _sample_both_sides(dab, px, py, dx, dy)
                ):
                    continue
                perinuclear = max(_sample_both_sides(dab, x0 + 1.5 * dx, y0 + 1.5 * dy, dx / 2, dy / 2))
                if peak > ray["broad_peak"] and _is_broad_ridge(
                    dab, haematoxylin, px, py, direction, peak, perinuclear
                ):
                    ray["broad_peak"] = peak
                    if ray["strength"] == 0:
                        ray["is_own"] = step <= border
                if step > max_distance_px:
                    continue
                for tilt in _TILTS:
                    normal = (direction + tilt) % RAY_COUNT
                    strength = _measure_ridge(dab, haematoxylin, px, py, normal, peak, perinuclear)
                    if strength >= min_strength and strength > ray["strength"]:
                        ray["strength"], ray["peak"], ray["is_own"] = strength, peak, step <= border
                        cytoplasm_px = min(cytoplasm_px, step - _SHOULDER_PX)
                    if strength >= peak:
                        break
            distance = max(cytoplasm_px, 1.0)
            ray["cytoplasm"] = _get_pixel(dab, x0 + distance * dx, y0 + distance * dy)
