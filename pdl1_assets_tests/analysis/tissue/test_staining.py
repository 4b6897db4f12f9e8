import math
from types import SimpleNamespace

import cv2
import numpy as np
import openslide
import pytest
import tifffile

from pdl1_assets.domain.tissue import Staining
from pdl1_assets.store.records import read_record, write_record
from pdl1_assets_tests import stain_cases as cases
from pdl1_assets_tests.sections import (
    DAB,
    EOSIN,
    HAEMATOXYLIN,
    create_section,
    read_field,
    render_densities,
    resize_by_factor,
)

SHAPE, PIECE = (768, 1280), np.s_[128:640, 128:896]


def find_failures(rgb, scan_mpp=0.5):
    return cases.find_failed_measures(cases.measure_image(rgb, scan_mpp))


def blur_image(rgb, sigma_um):
    noise = np.random.default_rng(0).normal(0, 1, rgb.shape)
    return (cv2.GaussianBlur(rgb, (0, 0), sigma_um) + noise).clip(0, 255).round().astype(np.uint8)


def convert_to_greyscale(rgb):
    return rgb[..., 1:2].repeat(3, axis=2)


@pytest.fixture
def slide_rgb():
    return render_densities(create_section(SHAPE, PIECE))


def test_measures_equal_what_was_painted():
    staining = cases.measure_image(
        render_densities(create_section(SHAPE, PIECE, depth=0.4, stroma=0.03 * DAB))
    )
    assert staining.background_dab == pytest.approx(0.03, abs=0.004)
    assert staining.counterstain == pytest.approx(np.linalg.norm(0.4 * HAEMATOXYLIN + 0.03 * DAB), abs=0.01)
    assert staining.tissue_mm2 == pytest.approx(0.512 * 0.768)


def test_a_good_slide_passes_even_if_mostly_unscanned(slide_rgb):
    assert not find_failures(np.pad(slide_rgb, [(0, 2000), (0, 2000), (0, 0)]))


def paint_cells(positive_fraction, *, nuclear=False, cytoplasm_dab=0.0):
    """Densities of a sheet of cells, of which a fraction has DAB on its membrane or in its nucleus."""
    y, x = np.indices((256, 256))
    radius = np.hypot(y % 16 - 7.5, x % 16 - 7.5)
    is_positive = (np.random.default_rng(0).random((16, 16)) < positive_fraction)[y // 16, x // 16]
    is_nucleus, is_membrane = radius < 4, (radius > 6) & (radius < 8)
    dab = is_positive * (0.9 * (is_nucleus if nuclear else is_membrane) + cytoplasm_dab * ~is_nucleus)
    density = (0.05 + 0.4 * is_nucleus[..., None]) * HAEMATOXYLIN + dab[..., None] * DAB
    return np.pad(cv2.GaussianBlur(density, (0, 0), 0.6), [(128, 128), (128, 128), (0, 0)])


@pytest.mark.parametrize(("positive_fraction", "cytoplasm_dab"), [(0, 0), (0.5, 0), (1, 0), (1, 0.12)])
def test_membrane_stain_passes_at_any_positive_fraction(positive_fraction, cytoplasm_dab):
    assert not find_failures(render_densities(paint_cells(positive_fraction, cytoplasm_dab=cytoplasm_dab)))


@pytest.mark.parametrize("positive_fraction", [0.05, 0.5])
def test_nuclear_stain_fails(positive_fraction):
    assert find_failures(render_densities(paint_cells(positive_fraction, nuclear=True))) == {
        "nuclear_dab_fraction"
    }


@pytest.mark.parametrize("positive_fraction", [0, 0.1])
def test_background_fails_beside_stained_cells(positive_fraction):
    assert find_failures(cases.add_background(render_densities(paint_cells(positive_fraction)))) == {
        "background_dab"
    }


def test_eosin_fails():
    assert "eosin_share" in find_failures(render_densities(create_section(SHAPE, PIECE, stroma=0.2 * EOSIN)))


@pytest.mark.parametrize("vector", [cases.FAST_RED, cases.AEC, cases.PURPLE])
def test_other_chromogen_fails_with_few_stained_cells(vector):
    assert "other_chromogen_fraction" in find_failures(
        cases.replace_chromogen(render_densities(paint_cells(0.03)), vector)
    )


@pytest.mark.parametrize("positive_fraction", [0, 0.1, 0.5])
def test_swapped_red_and_blue_fails(positive_fraction):
    assert "stain_reversal" in find_failures(
        cases.swap_red_and_blue(render_densities(paint_cells(positive_fraction)))
    )


@pytest.mark.parametrize("depth", [0.1, 1.5])
def test_negative_slide_with_sparse_nuclei_passes_at_any_counterstain(depth):
    density = create_section(SHAPE, PIECE, depth=depth)
    density[PIECE][np.indices(density[PIECE].shape[:2])[0] % 32 > 10] = 0.05 * HAEMATOXYLIN
    assert not find_failures(render_densities(density))


def test_ycbcr_read_as_rgb_fails_with_any_white_balance():
    ycbcr = cases.convert_to_ycbcr(render_densities(paint_cells(0.1)))
    assert "glass_tint" in find_failures(ycbcr)
    assert "impossible_color_fraction" in find_failures((ycbcr * (200 / ycbcr[0, 0])).astype(np.uint8))


def test_record_without_the_stain_model_measures_loads(tmp_path):
    names = "dark_share colorfulness eosin_share background_dab counterstain blurred_share artefact_share"
    write_record(tmp_path / "old.npz", SimpleNamespace(tissue_mm2=2.0, **dict.fromkeys(names.split(), 0.1)))
    staining = read_record(tmp_path / "old.npz", Staining)
    assert (staining.eosin_share, staining.tissue_mm2) == (0.1, 2.0)
    assert math.isnan(staining.nuclear_dab_fraction)


def test_greyscale_fails(slide_rgb):
    assert find_failures(convert_to_greyscale(slide_rgb)) == {"colorfulness", "counterstain"}


def test_dab_without_counterstain_fails(slide_rgb):
    assert "counterstain" in find_failures(render_densities((slide_rgb[..., :1] < 200) * 0.4 * DAB))


@pytest.mark.parametrize("sigma_um", [2, 8])
def test_blur_over_half_the_tissue_fails(slide_rgb, sigma_um):
    slide_rgb[:, 512:] = blur_image(slide_rgb, sigma_um)[:, 512:]
    assert cases.measure_image(slide_rgb).blurred_share == pytest.approx(0.5, abs=0.1)
    assert find_failures(slide_rgb) == {"blurred_share"}


def test_a_coarse_scan_is_not_blurred(slide_rgb):
    assert not find_failures(resize_by_factor(resize_by_factor(slide_rgb, 1 / 2.5), 2.5), scan_mpp=2.5)


def test_pen_fails_on_tissue_only(slide_rgb):
    slide_rgb[:, 1050:] = (50, 170, 140)
    assert cases.measure_image(slide_rgb).artefact_share == 0
    slide_rgb[:, 384:640] = slide_rgb[:, 384:640] * np.array([0.2, 0.7, 0.6])
    assert find_failures(slide_rgb) == {"artefact_share"}


def test_bare_glass_has_no_measures():
    staining = cases.measure_image(np.full((256, 256, 3), 240, np.uint8))
    assert (staining.tissue_mm2, staining.dark_share) == (0, 0)
    assert math.isnan(staining.background_dab)


def test_no_membrane_or_cytoplasmic_reference_field_fails(reference_data):
    failed = {
        name: find_failures(rgb, mpp) for name, rgb, mpp in cases.read_non_nuclear_fields(reference_data)
    }
    assert len(failed) == 41
    assert {name: measures for name, measures in failed.items() if measures} == {}


@pytest.mark.parametrize(("name", "mpp"), [("ki67-hamamatsu", 0.227), ("ki67-olympus", 0.346)])
def test_real_ki67_fails_as_nuclear(reference_data, name, mpp):
    rgb = resize_by_factor(tifffile.imread(reference_data / f"slides/{name}.ome.tif"), mpp)
    assert find_failures(rgb, mpp) == {"nuclear_dab_fraction"}


def test_faults_added_to_a_real_core_fail(reference_data):
    rgb = read_field(reference_data / "membrane-her2/score0.jpg", 0.25)
    in_core = np.hypot(*(np.indices(rgb.shape[:2]) - 683))[..., None] < 600
    with_background = cases.add_density(rgb, 0.1 * DAB * in_core)
    # The background also turns this core's pale nuclei brown.
    assert find_failures(with_background, 0.25) == {"background_dab", "stain_reversal"}
    assert find_failures(blur_image(rgb, 2), 0.25) == {"blurred_share"}
    assert find_failures(convert_to_greyscale(rgb), 0.25) == {"colorfulness", "counterstain"}


@pytest.mark.parametrize(
    ("name", "mpp", "measure"),
    [("aperio-he.svs", 0.499, "eosin_share"), ("fluorescence.ndpi", 0.228, "dark_share")],
)
def test_other_kinds_of_slide_fail(reference_data, name, mpp, measure):
    with openslide.OpenSlide(reference_data / "slides" / name) as slide:
        rgb = np.array(slide.get_thumbnail([round(side * mpp) for side in slide.dimensions]))
    assert measure in find_failures(rgb, mpp)
