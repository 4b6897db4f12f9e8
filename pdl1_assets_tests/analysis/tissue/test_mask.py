import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pdl1_assets.analysis.tissue.mask import compute_area_mm2, find_tissue
from pdl1_assets.domain.tissue import TissueConfig
from pdl1_assets_tests.sections import (
    DAB,
    GLASS,
    HAEMATOXYLIN,
    create_section,
    create_slide_pixels,
    read_field,
    read_sp142_fields,
    render_densities,
)

SHAPE, PIECE = (768, 1280), np.s_[128:640, 128:896]
PIECE_TILES = np.zeros((12, 20), bool)
PIECE_TILES[2:10, 2:14] = True
PENS = {
    "green": (50, 170, 140),
    "teal": (40, 170, 185),
    "blue": (40, 70, 190),
    "pale blue": (120, 150, 225),
    "red": (210, 40, 60),
    "pale red": (238, 165, 175),
    "orange": (240, 150, 40),
    "purple": (120, 50, 160),
    "grey": (90, 88, 85),
    "black": (8, 7, 5),
}


def find_image_tissue(rgb):
    return find_tissue(create_slide_pixels(rgb), TissueConfig())


@pytest.fixture
def density():
    return create_section(SHAPE, PIECE)


@pytest.mark.parametrize("glass", [GLASS, (240, 238, 225), (255, 255, 255), (205, 210, 220)])
@pytest.mark.parametrize(("depth", "stroma"), [(0.08, 0.01), (0.4, 0.05), (0.9, 0.3)])
def test_mask_contains_the_whole_section_and_no_glass(glass, depth, stroma):
    tissue = find_image_tissue(
        render_densities(create_section(SHAPE, PIECE, depth, stroma * HAEMATOXYLIN), glass)
    )
    np.testing.assert_array_equal(tissue.mask, PIECE_TILES)
    assert tissue.glass == glass


@pytest.mark.parametrize("filler", [0, 6, 255])
def test_unscanned_areas_are_glass(density, filler):
    rgb = np.pad(
        render_densities(density, (240, 238, 225)), [(0, 1000), (0, 1000), (0, 0)], constant_values=filler
    )
    tissue = find_image_tissue(rgb)
    assert tissue.glass == (240, 238, 225)
    np.testing.assert_array_equal(np.argwhere(tissue.mask), np.argwhere(PIECE_TILES))
    assert not tissue.artefact.any()


@pytest.mark.parametrize("pen", PENS)
def test_pen_is_excluded_on_glass_and_on_tissue(density, pen):
    stroke = np.zeros(SHAPE)
    stroke[:, 400:620] = stroke[:, 1020:1220] = 1
    ink = cv2.GaussianBlur(stroke, (0, 0), 15)[..., None] * -np.log10(np.divide(PENS[pen], GLASS))
    tissue = find_image_tissue(render_densities(density + ink))
    assert not tissue.mask[:, 6:10].any()
    assert not tissue.mask[:, 14:].any()
    assert tissue.artefact[:, 7:9].all()
    assert tissue.mask[2:10, [2, 3, 4, 11, 12, 13]].all()


def test_dust_debris_bubbles_and_coverslip_edges_are_not_tissue(density):
    rgb = render_densities(density)
    cv2.circle(rgb, (1150, 600), 130, (222, 222, 222), -1)
    cv2.circle(rgb, (1150, 600), 130, (70, 70, 70), 5, cv2.LINE_AA)
    cv2.line(rgb, (0, 20), (1280, 60), (110, 110, 110), 30, cv2.LINE_AA)
    cv2.circle(rgb, (1100, 250), 45, (30, 30, 30), -1)
    for x, y in np.random.default_rng(0).integers((0, 690), (950, 768), (25, 2)).tolist():
        cv2.circle(rgb, (x, y), 4, (100, 100, 100), -1)
    np.testing.assert_array_equal(find_image_tissue(rgb).mask, PIECE_TILES)


def test_confluent_dark_dab_is_tissue():
    tissue = find_image_tissue(render_densities(create_section(SHAPE, PIECE, stroma=0.9 * DAB)))
    np.testing.assert_array_equal(tissue.mask, PIECE_TILES)


@given(st.integers(1, 200), st.integers(1, 200), st.sampled_from([0, 240, 255]))
def test_a_blank_image_of_any_size_has_no_tissue(height, width, level):
    tissue = find_image_tissue(np.full((height, width, 3), level, np.uint8))
    assert tissue.mask.shape == tissue.artefact.shape == (-(-height // 64), -(-width // 64))
    assert not tissue.mask.any()


def test_partial_tiles_contribute_their_actual_area():
    mask = np.array([[True, True], [False, True]])
    assert compute_area_mm2(mask, (100, 70, 3)) == pytest.approx((64 * 70 + 36 * 6) / 1e6)


def test_sp142_fields_are_kept_whole(reference_data):
    for name, rgb, _, _ in read_sp142_fields(reference_data):
        tissue = find_image_tissue(rgb)
        fraction = compute_area_mm2(tissue.mask, rgb.shape) * 1e6 / rgb[..., 0].size
        assert 0.75 <= fraction <= 0.9 if name == "field-08.png" else fraction > 0.9, name
        assert not tissue.artefact.any(), name


def test_glass_around_real_cores_is_excluded(reference_data):
    for path in (reference_data / "membrane-her2").glob("*.jpg"):
        mask = find_image_tissue(read_field(path, 0.25)).mask
        y, x = np.indices(mask.shape) - 10.2
        assert not mask[np.hypot(y, x) > 12].any(), path.name
        assert mask[np.hypot(y, x) < 6].mean() > 0.9, path.name


@pytest.mark.parametrize("name", ["black", "glass-green-pen", "glass-red-pen", "glass-line"])
def test_real_marks_on_glass_are_not_tissue(reference_data, name):
    assert not find_image_tissue(read_field(reference_data / f"pen-marks/{name}.png", 1)).mask.any()


@pytest.mark.parametrize("name", ["green", "red"])
def test_real_pen_around_a_section_is_excluded(reference_data, name):
    mask = find_image_tissue(read_field(reference_data / f"pen-marks/{name}.png", 4)).mask
    ys, xs = np.nonzero(read_field(reference_data / f"pen-marks/{name}.mask.png", 1)[..., 0])
    assert mask[ys // 16, xs // 16].mean() < 0.1
    assert mask.mean() > 0.2


@pytest.mark.parametrize("name", ["field-1", "field-127"])
def test_a_small_field_of_brown_among_blue_is_all_tissue(reference_data, name):
    corner = read_field(reference_data / "ihc-fields" / f"{name}.png", 0.25)[:128, :128].copy()
    assert find_tissue(create_slide_pixels(corner), TissueConfig()).mask.all()
