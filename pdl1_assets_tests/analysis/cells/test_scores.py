"""The cell pipeline from pixels to TPS*, with the shipped weights and the default configuration."""

import cv2
import numpy as np
import pytest

from benchmarks.cell_scoring import score_cells
from pdl1_assets.analysis.cells.nuclei import find_nuclei
from pdl1_assets.analysis.cells.tps import get_min_cell_count, is_positive
from pdl1_assets.demo.synthetic_slides import Palette, generate_lymphoma_slide
from pdl1_assets.domain.cells import CELL_MPP, TpsConfig
from pdl1_assets.formats.nucleus_sets import read_rgb
from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets.store.networks import load_nucleus_detector


def compute_score(cells):
    return score_cells(cells).value


@pytest.mark.parametrize("tps", [0, 5, 30, 50, 75, 100])
def test_synthetic_scores_are_near_the_truth_at_20x_and_40x(detect_image_cells, tps):
    slides = [generate_lymphoma_slide(tps, seed=90_210 + tps, mpp=mpp) for mpp in (0.5, 0.25)]
    at_20x, at_40x = (compute_score(detect_image_cells(slide.rgb, slide.mpp)) for slide in slides)
    assert [at_20x, at_40x] == pytest.approx([slides[0].truth] * 2, abs=3)
    assert at_20x == pytest.approx(at_40x, abs=2)


def test_synthetic_score_is_robust_to_stain_scanner_and_precision(detect_image_cells):
    rgb = generate_lymphoma_slide(50, seed=31_337).rgb
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, 50])[1]
    changed = {
        "half counterstain": generate_lymphoma_slide(50, seed=31_337, palette=Palette(counterstain=0.5)).rgb,
        "double counterstain": generate_lymphoma_slide(50, seed=31_337, palette=Palette(counterstain=2)).rgb,
        "JPEG 50": cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB),
        "turned": np.rot90(rgb),
        "shifted": rgb[13:, 21:],
    }
    baseline = compute_score(detect_image_cells(rgb))
    scores = {name: compute_score(detect_image_cells(image)) for name, image in changed.items()}
    assert scores == pytest.approx(dict.fromkeys(changed, baseline), abs=3)
    assert compute_score(
        detect_image_cells(rgb, nucleus_detector=load_nucleus_detector(full_precision=True))
    ) == pytest.approx(baseline, abs=0.5)


@pytest.mark.parametrize(
    ("core", "low", "high"),
    [("score0", 0, 1), ("score2-a", 10, 100), ("score2-b", 10, 100), ("score3", 75, 100)],
)
def test_real_membrane_stain_follows_the_cores_grade(reference_data, detect_image_cells, core, low, high):
    cells = detect_image_cells(read_rgb(reference_data / "membrane-her2" / f"{core}.jpg"), 0.25)
    assert low <= 100 * is_positive(cells.brown_fraction, TpsConfig()).mean() < high
    assert core != "score0" or len(cells) >= get_min_cell_count(TpsConfig())


def test_an_oval_nucleus_gets_an_oval_outline(nucleus_detector):
    rgb = np.full((96, 96, 3), (225, 222, 228), np.uint8)
    cv2.ellipse(rgb, (48, 48), (11, 6), 0, 0, 360, (110, 115, 170), -1, cv2.LINE_AA)
    (radii,) = find_nuclei(cv2.GaussianBlur(rgb, (0, 0), 1), (240, 240, 240), nucleus_detector).radii_um
    assert radii[::4] / CELL_MPP == pytest.approx([11, 6, 11, 6], abs=2)


def test_two_scanners_give_the_same_count(reference_data, detect_image_cells):
    counts = []
    for scanner in ("hamamatsu", "olympus"):
        with open_slide_image(reference_data / "slides" / f"ki67-{scanner}.ome.tif") as scan:
            counts.append(len(detect_image_cells(scan.resample_to_mpp(scan.stated_mpp[0], CELL_MPP)[:, :])))
    assert 800 < min(counts) <= max(counts) < 1.1 * min(counts)
