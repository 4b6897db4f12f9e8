import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdl1_assets.analysis.tissue.stains import (
    compute_dab_density,
    compute_dab_mask,
    compute_haematoxylin_density,
)
from pdl1_assets.domain.tissue import DabConfig
from pdl1_assets_tests.sections import DAB, GLASS, HAEMATOXYLIN, render_densities

BROWN, BLACK = (120, 70, 40), (25, 25, 25)


def is_dab(color, glass=GLASS):
    return compute_dab_mask(np.array([[color]], np.uint8), glass, DabConfig()).item()


@given(st.floats(0, 0.6), st.floats(0, 0.6), st.sampled_from([GLASS, (240, 238, 225), (210, 220, 230)]))
def test_separation_recovers_the_mixed_densities(haematoxylin, dab, glass):
    rgb = render_densities([[haematoxylin * HAEMATOXYLIN + dab * DAB]], glass)
    assert compute_dab_density(rgb, glass).item() == pytest.approx(dab, abs=0.015)
    assert compute_haematoxylin_density(rgb, glass).item() == pytest.approx(haematoxylin, abs=0.015)


@pytest.mark.parametrize(
    ("color", "expected"),
    [
        pytest.param(render_densities(0.11 * DAB), True, id="faint"),
        pytest.param(render_densities(0.09 * DAB), False, id="too faint"),
        pytest.param(render_densities(0.12 * DAB + 0.15 * HAEMATOXYLIN), True, id="faint over counterstain"),
        pytest.param((70, 25, 35), True, id="past red"),
        pytest.param(BLACK, False, id="carbon"),
        pytest.param((128, 124, 122), False, id="warm grey"),
        pytest.param((0, 0, 0), False, id="unscanned"),
        pytest.param(render_densities(1.2 * HAEMATOXYLIN), False, id="deep counterstain"),
        pytest.param((150, 200, 215), False, id="cyan counterstain"),
    ],
)
def test_single_colours(color, expected):
    assert is_dab(color) is expected


def test_tinted_glass_is_not_stain():
    assert not is_dab((240, 225, 195), glass=(240, 225, 195))


def test_black_counts_only_between_brown():
    row = np.array([[BROWN, BLACK, BLACK, BROWN, BLACK, GLASS, BLACK, BROWN]], np.uint8)
    expected = [True, True, True, True, False, False, False, True]
    assert compute_dab_mask(row, GLASS, DabConfig())[0].tolist() == expected
    assert compute_dab_mask(row.swapaxes(0, 1), GLASS, DabConfig())[:, 0].tolist() == expected


@given(st.floats(0.1, 2), st.floats(1, 2), st.floats(0, 0.5))
def test_a_darker_spot_keeps_all_its_stain(peak, factor, counterstain):
    y, x = np.mgrid[-20:21, -20:21]
    spot = np.exp(-(x**2 + y**2) / 50)[..., None] * DAB
    paler, darker = (
        compute_dab_mask(render_densities(strength * spot + counterstain * HAEMATOXYLIN), GLASS, DabConfig())
        for strength in (peak, peak * factor * 1.1)
    )
    assert not (paler & ~darker).any()
