import numpy as np
import pytest

from pdl1_assets.analysis.tissue.mask import find_tissue
from pdl1_assets.domain.tissue import TissueConfig
from pdl1_assets_tests.literal_paper import WHITE, compute_paper_roi, create_tile_reader
from pdl1_assets_tests.sections import (
    HAEMATOXYLIN,
    create_section,
    create_slide_pixels,
    read_field,
    render_densities,
)


def find_published_tissue(rgb, f_roi=0.85):
    return find_tissue(create_slide_pixels(rgb), TissueConfig(method="published", f_roi=f_roi))


@pytest.fixture
def fading_section():
    fade = np.linspace(0, 1, 1100)[:, None]
    return render_densities(
        create_section((600, 1100), np.s_[:330], depth=0.15, stroma=0.01 * HAEMATOXYLIN) * fade, WHITE
    )


@pytest.mark.parametrize("f_roi", [0.85, 0.95])
def test_equals_the_literal_paper(fading_section, f_roi):
    fading_section[384:, :192] = 30
    tissue = find_published_tissue(fading_section, f_roi)
    np.testing.assert_array_equal(tissue.mask, compute_paper_roi(*create_tile_reader(fading_section), f_roi))
    assert tissue.mask.any()
    assert tissue.artefact[6:, :3].all()


def test_unscanned_tiles_read_as_the_papers_white(fading_section):
    expected = find_published_tissue(fading_section).mask
    fading_section[384:] = 0
    np.testing.assert_array_equal(find_published_tissue(fading_section).mask, expected)


def test_equals_the_literal_paper_on_a_real_core(reference_data):
    rgb = read_field(reference_data / "membrane-her2/score2-b.jpg", 0.25)[:700]
    expected = compute_paper_roi(*create_tile_reader(rgb), 0.5)
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(find_published_tissue(rgb, 0.5).mask, expected)
