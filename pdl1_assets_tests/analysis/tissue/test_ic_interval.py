import numpy as np
import pytest

from pdl1_assets_tests import stain_cases as cases
from pdl1_assets_tests.sections import DAB, create_section, read_field, render_densities


def paint_dots(peak_density, spacing_px, side_px=512):
    """Gaussian dots of DAB, whose area above any threshold depends on the gamma."""
    y, x = np.indices((side_px, side_px)) % spacing_px - spacing_px // 2
    dab = peak_density * np.exp(-(y**2 + x**2) / 12)
    return render_densities(create_section((side_px, side_px), stroma=0) + dab[..., None] * DAB)


@pytest.mark.parametrize("side_px", [512, 1792], ids=["all sites", "sampled sites"])
def test_interval_ends_at_the_estimates_of_altered_gamma(side_px):
    rgb = paint_dots(0.3, 50, side_px)
    rgb[:, side_px // 3 :] = render_densities(create_section((side_px, side_px), stroma=0))[:, side_px // 3 :]
    score = cases.score_image(rgb)
    paler, darker = (cases.score_image(cases.apply_gamma(rgb, gamma)).value for gamma in (0.7, 1 / 0.7))
    assert score.ci_low < score.value < score.ci_high
    assert (score.ci_low, score.ci_high) == pytest.approx((paler, darker), rel=0.1)


@pytest.mark.parametrize(
    ("peak_density", "category", "borderline"),
    [(0, "negative", False), (0.1, "negative", True), (0.16, "positive", True), (0.8, "positive", False)],
)
def test_category_that_depends_on_the_stain_threshold_is_borderline(peak_density, category, borderline):
    score = cases.score_image(paint_dots(peak_density, 40))
    assert (score.category, score.borderline) == (category, borderline)


def test_carbon_does_not_make_a_negative_slide_borderline():
    rgb = render_densities(create_section((512, 512)))
    rgb[(np.indices((512, 512)) % 32 < 6).all(axis=0)] = 25
    assert cases.score_image(rgb).ci_high == 0


def test_real_low_positive_field_never_becomes_plainly_negative(reference_data):
    rgb = read_field(reference_data / "sp142-fields/field-14.png", 1.5)
    for altered in (cases.apply_gamma(rgb, 0.7), cases.multiply_counterstain(rgb, 3)):
        score = cases.score_image(altered)
        assert score.category == "positive" or score.borderline
