import math

import cv2
import numpy as np
import pytest

from pdl1_assets.analysis.tissue.stains import compute_dab_density
from pdl1_assets.demo.synthetic_slides import (
    DEFAULT_PALETTE,
    CellKind,
    Palette,
    generate_breast_slide,
    generate_carcinoma_slide,
    generate_lymphoma_slide,
)


@pytest.mark.parametrize("generate", [generate_lymphoma_slide, generate_breast_slide])
def test_seed_gives_the_same_tissue_at_every_mpp(generate):
    coarse, again, fine = (generate(10, 1, mpp, side_um=300) for mpp in (0.5, 0.5, 0.25))
    other = generate(10, 2, 0.5, side_um=300)
    assert np.array_equal(coarse.rgb, again.rgb)
    np.testing.assert_equal(vars(coarse.cells), vars(fine.cells))
    shrunk = cv2.resize(fine.rgb, coarse.rgb.shape[:2], interpolation=cv2.INTER_AREA)
    assert cv2.absdiff(shrunk, coarse.rgb).mean() < 2.5 < cv2.absdiff(other.rgb, coarse.rgb).mean()


def test_lymphoma_truth_matches_stained_tumour_fraction():
    slide = generate_lymphoma_slide(40, seed=1, mpp=4)
    assert 4500 < len(slide.cells) < 6000
    assert slide.cells.stained[slide.cells.kind == CellKind.TUMOUR].mean() == pytest.approx(0.4, abs=0.001)
    assert slide.truth == pytest.approx(40, abs=2)


def test_stained_macrophages_count_in_the_cps_truth_alone():
    tps, cps = (generate_carcinoma_slide(10, seed=1, mpp=4, measure=measure) for measure in ("tps", "cps"))
    counts = np.bincount(cps.cells.kind)
    assert tps.truth == pytest.approx(10, abs=0.1)
    assert cps.truth - tps.truth == pytest.approx(100 * counts[CellKind.MACROPHAGE] / counts[CellKind.TUMOUR])


def test_too_few_cells_have_no_truth():
    assert math.isnan(generate_lymphoma_slide(40, seed=1, side_um=200).truth)


@pytest.mark.parametrize("ic", [0, 0.5, 3, 20])
def test_breast_truth_matches_requested_ic(ic):
    slide = generate_breast_slide(ic, seed=1, side_um=800)
    assert slide.truth == pytest.approx(ic, abs=0.02)
    brown_mm2 = (compute_dab_density(slide.rgb, DEFAULT_PALETTE.glass) > 0.2).sum() / 1e6
    assert 0.5 * ic <= 100 * brown_mm2 / slide.tissue_mm2 <= 1.2 * ic


def test_a_palette_tints_the_glass_and_adds_background():
    palette = Palette(glass=(240, 238, 225), background_dab=0.2)
    rgb = generate_lymphoma_slide(0, seed=1, side_um=300, palette=palette).rgb
    assert rgb[:20, :20].mean(axis=(0, 1)) == pytest.approx(palette.glass, abs=0.5)
    assert np.median(compute_dab_density(rgb[200:400, 200:400], palette.glass)) == pytest.approx(
        0.2, abs=0.04
    )


@pytest.mark.parametrize("generate", [generate_lymphoma_slide, generate_breast_slide])
def test_score_outside_0_to_100_is_rejected(generate):
    with pytest.raises(ValueError, match="from 0 to 100"):
        generate(101, 1)
