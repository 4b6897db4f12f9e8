from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cell_scoring import make_cells
from pdl1_assets.analysis.cells.membrane import accept_broad_ridges, measure_cell_stain
from pdl1_assets.analysis.cells.outlines import Nuclei
from pdl1_assets.analysis.tissue.stains import DAB, HAEMATOXYLIN
from pdl1_assets.domain.cells import MembraneConfig, TpsConfig
from pdl1_assets.domain.tissue import DabConfig, StainModel

Y, X = (np.indices((120, 120)) + 0.5) / 2 - 30
RADIUS = 4
T = TpsConfig().t


def make_band(inner, outer, x=0, y=0):
    beyond = np.hypot(X - x, Y - y) - RADIUS
    return (inner <= beyond) & (beyond < outer)


def measure_columns(dab, centres=((0, 0),), reach_um=4, counterstain=1, carbon=0 * X):
    haematoxylin = counterstain * (0.04 + 0.5 * sum((make_band(-RADIUS, 0, x, y) for x, y in centres), 0 * X))
    light = 240 * 10 ** -(
        haematoxylin[..., None] * HAEMATOXYLIN + dab[..., None] * np.array(DAB) + carbon[..., None]
    )
    rgb = cv2.GaussianBlur(light, (0, 0), 0.6).round().astype(np.uint8)
    count = len(centres)
    nuclei = Nuclei(
        np.array(centres, np.float32).reshape(-1, 2) + 30,
        np.full((count, 16), RADIUS, np.float32),
        np.ones(count),
    )
    return measure_cell_stain(
        rgb, StainModel((240, 240, 240)), nuclei, MembraneConfig(reach_um=reach_um), DabConfig()
    )


def measure_fraction(*args, **kwargs):
    return measure_columns(*args, **kwargs)["brown_fraction"]


def test_no_stain_is_zero():
    assert measure_fraction(0 * X).tolist() == [0]


@given(st.floats(0.35, 3), st.floats(0, 3))
def test_a_whole_membrane_counts_at_any_strength_and_distance(density, distance):
    assert measure_fraction(density * make_band(distance, distance + 1))[0] > 0.9


def test_a_faint_quarter_of_a_membrane_is_positive():
    (fraction,) = measure_fraction(0.22 * make_band(1.5, 2.5) * (X > 0) * (Y > 0))
    assert T < fraction < 0.3


@pytest.mark.parametrize("distance", [0, 0.5, 1.5])
def test_a_thin_faint_membrane_is_positive(distance):
    assert measure_fraction(0.2 * make_band(distance, distance + 0.5))[0] > T


@given(st.floats(0.1, 3))
def test_stain_in_the_nucleus_alone_is_negative(density):
    assert measure_fraction(density * make_band(-RADIUS, 0.3))[0] <= T


@given(st.floats(0.1, 2), st.floats(2.75, 12), st.sampled_from([-RADIUS, 0]))
def test_cytoplasmic_or_diffuse_stain_is_negative(density, width, inner):
    # Blur acts on light, not on density, so a denser band looks narrower.
    assert measure_fraction(density * make_band(inner, width + density / 2))[0] <= T


@pytest.mark.parametrize("density", [0.3, 1, 2])
def test_granules_and_carbon_are_negative(density):
    granules = sum(np.hypot(X - 6 * np.cos(angle), Y - 6 * np.sin(angle)) < 0.7 for angle in range(6))
    assert measure_fraction(density * granules)[0] <= T
    assert measure_fraction(0 * X, carbon=density * make_band(1, 2))[0] == 0


@pytest.mark.parametrize("counterstain", [0.5, 1, 3])
def test_each_compartment_has_its_own_density(counterstain):
    dab = 0.05 * make_band(-RADIUS, 0) + 0.2 * make_band(0, 2.5) + 0.7 * make_band(2.5, 4)
    columns = measure_columns(dab, counterstain=counterstain)
    densities = [columns[f"{name}_dab_od"][0] for name in ("nucleus", "cytoplasm", "membrane")]
    assert densities == pytest.approx([0.05, 0.2, 0.7], rel=0.1, abs=0.01)
    assert columns["brown_fraction"][0] > 0.9


@given(st.floats(0.05, 0.6), st.sampled_from([0.7, 1.4]))
def test_the_low_and_high_fractions_cover_a_change_of_gamma(density, gamma):
    dab = density * make_band(1, 2) * (X + 6) / 12
    columns = measure_columns(dab)
    fraction = measure_fraction(gamma * dab, counterstain=gamma)[0]
    # The image is symmetric, so the smallest step that rounding to 8 bits can cause is a pair of rays.
    step = 2 / 32
    assert columns["brown_fraction_low"][0] - step <= fraction <= columns["brown_fraction_high"][0] + step


def test_an_image_without_nuclei_has_empty_columns():
    assert {len(column) for column in measure_columns(1.0 * make_band(1, 2), centres=()).values()} == {0}


@pytest.mark.parametrize("distance", [1.5, 2.5, 5])
def test_a_blurred_membrane_around_stained_cytoplasm_is_a_broad_ridge(distance):
    membrane = np.exp(-(((np.hypot(X, Y) - RADIUS - distance) / 1.8) ** 2))
    assert measure_columns(0.3 * membrane + 0.2 * make_band(0, 12))["broad_fraction"][0] > 0.8


def test_broad_ridges_count_only_near_cells_with_thin_ones():
    index = np.arange(400)
    x_um = 2000.0 * (index >= 200)
    thin = 0.5 * np.where(index < 200, index % 2 == 0, index % 10 == 0)
    broad = np.maximum(thin, 0.8 * (index % 4 != 1))
    cells = replace(make_cells(np.ones(400), thin), x_um=x_um, brown_fraction_high=thin, broad_fraction=broad)
    assert np.array_equal(accept_broad_ridges(cells).brown_fraction, np.where(index < 200, broad, thin))


def test_reach_um_bounds_the_search():
    far = 1.0 * make_band(3, 4)
    assert (measure_fraction(far, reach_um=4)[0], measure_fraction(far, reach_um=1.5)[0]) == (1, 0)


@pytest.mark.parametrize("neighbours", [1, 3, 6])
@pytest.mark.parametrize("density", [0.4, 2])
def test_a_negative_cell_among_positive_ones_stays_negative(neighbours, density):
    around = [(12 * np.cos(turn), 12 * np.sin(turn)) for turn in np.arange(neighbours) * np.pi / 3]
    negative, *positives = measure_fraction(
        density * sum(make_band(1, 2, x, y) for x, y in around), [(0, 0), *around]
    )
    assert negative <= T
    assert min(positives) > 0.8


def test_a_shared_membrane_counts_for_both_cells():
    around = [(11 * np.cos(angle), 11 * np.sin(angle)) for angle in np.arange(6) * np.pi / 3]
    rings = np.any([make_band(1, 2, x, y) for x, y in [(0, 0), *around]], axis=0)
    assert measure_fraction(0.6 * rings, [(0, 0), *around]).min() > 0.7


def test_a_faint_cell_beside_a_dark_one_stays_positive():
    assert measure_fraction(0.3 * make_band(1, 2) + 2 * make_band(1, 2, x=12), [(0, 0), (12, 0)]).min() > 0.6


def test_darker_stain_never_lowers_the_fraction():
    uneven = make_band(1, 2) * (X + 6) / 12
    fractions = [measure_fraction(strength * uneven)[0] for strength in np.geomspace(0.1, 3, 12)]
    assert fractions == sorted(fractions)
    assert fractions[0] < fractions[-1]
