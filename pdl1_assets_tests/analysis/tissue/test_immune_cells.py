import math

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from pdl1_assets.analysis.blocks import ExecutionOptions, use_execution_options
from pdl1_assets.analysis.tissue.downsampling import average_color_squares
from pdl1_assets.analysis.tissue.hotspot import compute_hotspot_fraction
from pdl1_assets.analysis.tissue.immune_cells import (
    classify_stable_pixels,
    compute_counted_stain,
    estimate_ic,
)
from pdl1_assets.analysis.tissue.mask import find_tissue
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
from pdl1_assets.analysis.tissue.stain_model import estimate_stain_model
from pdl1_assets.analysis.tissue.stains import compute_stain_mask
from pdl1_assets.domain.tissue import DabConfig, IcConfig, StainModel, TissueConfig
from pdl1_assets_tests.sections import (
    GLASS,
    create_section,
    create_slide_pixels,
    read_sp142_fields,
    render_densities,
)

BROWN = (120, 70, 40)
UNDILATED = IcConfig(grow_um=0)


def estimate_image_ic(rgb, config=UNDILATED):
    tissue = find_tissue(create_slide_pixels(rgb), TissueConfig())
    return estimate_ic(rgb, RoiGeometry(tissue.mask), estimate_stain_model(rgb, tissue), DabConfig(), config)


def test_blockwise_result_equals_whole_image_result():
    colors = np.array([(200, 200, 220), BROWN, (20, 20, 20)], np.uint8)
    rgb = colors[np.random.default_rng(0).choice(3, (3100, 1100), p=[0.8, 0.12, 0.08])]
    rgb[993:1057, 993:1057] = BROWN
    rgb[994:1056, 994:1056] = 20
    groups, _ = ndimage.label(
        compute_stain_mask(classify_stable_pixels(rgb, StainModel(GLASS), DabConfig())), np.ones((3, 3))
    )
    kept = (groups > 0) & (np.bincount(groups.ravel())[groups] >= 10)
    grown = ndimage.binary_dilation(kept, np.hypot(*np.mgrid[-3:4, -3:4]) <= 3)

    with use_execution_options(ExecutionOptions(threads=2)):
        estimate = estimate_ic(
            rgb, RoiGeometry(np.ones((49, 18), bool)), StainModel(GLASS), DabConfig(), IcConfig()
        )
    assert estimate.percent == pytest.approx(100 * grown.mean(), rel=1e-12)
    assert estimate.hotspot_percent == estimate.percent
    np.testing.assert_array_equal(
        estimate.stained_fraction[:48, :17], grown[:3072, :1088].reshape(48, 64, 17, 64).mean(axis=(1, 3))
    )


def test_carbon_specks_and_stain_outside_the_roi_are_not_counted():
    rgb = render_densities(create_section((256, 256)))
    rgb[20:40, 20:40] = 25
    rgb[100:103, 100:103] = BROWN
    rgb[:, 192:] = BROWN
    roi = np.tile([True, True, True, False], (4, 1))
    assert estimate_ic(rgb, RoiGeometry(roi), StainModel(GLASS), DabConfig(), IcConfig()).percent == 0


@pytest.mark.parametrize("left", [64, 85, 100])
def test_glass_does_not_dilute_a_thin_core(left):
    rgb = render_densities(create_section((1280, 448), np.s_[:, left : left + 200]))
    for top in range(0, 1280, 40):
        rgb[top : top + 4, left : left + 200] = BROWN
    assert estimate_image_ic(rgb).percent == pytest.approx(10, rel=0.03)


def test_an_empty_roi_has_no_estimate():
    estimate = estimate_image_ic(np.full((128, 128, 3), 240, np.uint8))
    assert math.isnan(estimate.percent)
    assert math.isnan(estimate.hotspot_percent)


def test_hotspot_is_detected_in_a_mostly_negative_section():
    rgb = render_densities(create_section((640, 1280)))
    for top in range(0, 640, 32):
        rgb[top : top + 2, :320] = BROWN
    estimate = estimate_image_ic(rgb, IcConfig(grow_um=0, hotspot_mm2=0.05))
    assert (estimate.percent, estimate.hotspot_percent) == pytest.approx((6.25 / 4, 6.25))


def test_hotspot_in_a_thin_core_uses_the_full_area():
    tissue, stained = np.zeros((2, 50, 200))
    tissue[10:12] = 1
    stained[10:12, 100:105] = 1
    assert compute_hotspot_fraction(stained, tissue, area=100) == pytest.approx(10 / 100)


def test_sp142_fields_match_the_guide_at_the_one_percent_cutoff(reference_data):
    fields = list(read_sp142_fields(reference_data))
    assert len(fields) == 10
    for name, rgb, _, positive in fields:
        assert (estimate_image_ic(rgb, IcConfig()).percent >= 1) == positive, name


@given(st.integers(1, 40), st.integers(1, 40), st.floats(0, 1), st.integers(0, 30))
def test_specks_are_the_small_connected_components(height, width, fraction, min_um2):
    stain = (np.random.default_rng(0).random((height, width)) < fraction).view(np.uint8)
    _, labels, statistics, _ = cv2.connectedComponentsWithStats(stain, connectivity=8)
    expected = stain * (statistics[labels, cv2.CC_STAT_AREA] >= min_um2)
    assert np.array_equal(compute_counted_stain(stain, IcConfig(min_speck_um2=min_um2, grow_um=0)), expected)


@given(st.integers(1, 70), st.integers(1, 70))
def test_color_squares_have_opencvs_values(height, width):
    rgb = np.random.default_rng(0).integers(256, size=(height, width, 3), dtype=np.uint8)
    padded = cv2.copyMakeBorder(rgb, 0, -height % 4, 0, -width % 4, cv2.BORDER_REPLICATE)
    expected = cv2.resize(padded, None, fx=1 / 4, fy=1 / 4, interpolation=cv2.INTER_AREA)
    assert np.array_equal(average_color_squares(rgb), expected)
