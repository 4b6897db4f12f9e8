from dataclasses import replace

import numpy as np
import pytest

from pdl1_assets.analysis.artefacts.detection import detect_artefacts
from pdl1_assets.analysis.artefacts.scoring import measure_tps_uncertainty, withhold_doubtful_category
from pdl1_assets.analysis.cells.counting import CellCalls
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.demo.synthetic_slides import generate_lymphoma_slide
from pdl1_assets.domain.artefacts import ArtefactConfig
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.cells import OUTLINE_RAYS, Cells
from pdl1_assets.domain.scores import INDETERMINATE, Roi, Score
from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets_tests.artefact_cases import ARTEFACTS, detect_in_image, paint_pen, score_with_mask
from pdl1_assets_tests.deployment import get_breast_slide
from pdl1_assets_tests.sections import DAB, create_slide_pixels, read_sp142_fields
from pdl1_assets_tests.stain_cases import add_density, fit_slide, read_non_nuclear_fields

EXCLUDED = ["pen", "pale pen", "fold", "narrow fold", "necrosis", "pale necrosis", "blood", "red scale bar"]


def crop_tissue(ic):
    return get_breast_slide(ic, side_um=1024).rgb[200:830, 200:840]


@pytest.mark.parametrize("name", ARTEFACTS)
def test_artefact_never_makes_a_negative_slide_positive(name):
    rgb = ARTEFACTS[name](crop_tissue(0))
    assert score_with_mask(rgb, detect=False).value > 0.5
    assert score_with_mask(rgb).category in (
        ["negative"] if name in EXCLUDED else ["negative", INDETERMINATE]
    )


@pytest.mark.parametrize("name", ["pen", "fold", "necrosis", "blood", "pigment"])
def test_positive_slide_with_an_artefact_stays_positive(name):
    assert score_with_mask(ARTEFACTS[name](crop_tissue(8))).category == "positive"


def test_stained_cells_under_pen_withhold_the_category():
    negative = crop_tissue(0)
    is_under_pen = (paint_pen(negative, 100) != negative).any(axis=2, keepdims=True)
    rgb = paint_pen(np.where(is_under_pen, crop_tissue(8), negative), 160, density=0.55)
    assert detect_in_image(rgb).obscured.any()
    assert score_with_mask(rgb).category == INDETERMINATE


def test_stain_over_most_of_the_section_is_doubtful_and_not_excluded():
    rgb = np.pad(
        add_density(crop_tissue(0), 0.3 * DAB), [(128, 128), (128, 128), (0, 0)], constant_values=243
    )
    mask = detect_in_image(rgb)
    assert not mask.excluded.any()
    assert mask.doubtful[20:90, 20:90].all()


def test_demo_slides_have_no_artefacts():
    for rgb in (crop_tissue(20), generate_lymphoma_slide(100, 0, mpp=1, side_um=500).rgb):
        mask = detect_in_image(rgb)
        assert not mask.excluded.any()
        assert not mask.doubtful.any()


def test_mask_is_independent_of_block_boundaries():
    rgb = paint_pen(crop_tissue(3))
    model, masks = fit_slide(rgb)[1], []
    for offset in (128, 704):
        canvas = np.full((1500, 1500, 3), model.glass, np.uint8)
        canvas[offset:, offset:][: rgb.shape[0], : rgb.shape[1]] = rgb
        mask = detect_artefacts(create_slide_pixels(canvas), np.ones((24, 24), bool), model, ArtefactConfig())
        masks.append(mask.excluded[offset // 8 :, offset // 8 :][:80, :80])
    assert masks[0].any()
    assert np.array_equal(*masks)


def test_unstained_tiles_are_not_read():
    class UnreadableImage:
        def __getitem__(self, window):
            raise AssertionError(f"read {window}")

    rgb = crop_tissue(0)
    tissue, model = fit_slide(rgb)
    pixels = replace(create_slide_pixels(rgb), tiles=UnreadableImage())
    assert not detect_artefacts(pixels, tissue.mask, model, ArtefactConfig()).excluded.any()


@pytest.mark.parametrize(
    ("field", "square_count", "expected"),
    [
        ("doubtful_stain", 3, "5 to 49%"),
        ("doubtful_stain", 8, INDETERMINATE),
        ("obscured_stain", 20, "5 to 49%"),
        ("obscured_stain", 100, INDETERMINATE),
    ],
)
def test_tps_has_no_category_if_uncertain_cells_decide_it(field, square_count, expected):
    """Of 200 cells in a row, the first 100 are counted and the first 10 are positive."""
    index, tile = np.arange(200), np.ones((1, 25), bool)
    cells = Cells(index * 8.0 + 4, index * 0.0, np.ones(200), np.zeros(200), np.ones((200, OUTLINE_RAYS)))
    calls = CellCalls(index < 100, index < 10, index < 100, index[:100])
    squares = np.zeros((8, 200), bool)
    squares[0, 0 if field == "doubtful_stain" else 100 :][:square_count] = True
    roi = Roi(tile, tile, 1, "all_tissue", tile.astype(int), **{field: squares})
    score, scale = Score("tps_star", "all_tissue", 10, "5 to 49%"), load_assay("22c3-dlbcl").scale
    assert (
        withhold_doubtful_category(score, measure_tps_uncertainty(cells, calls, roi), scale).category
        == expected
    )


@pytest.mark.parametrize(
    ("sections", "expected"),
    [
        ({}, True),
        ({"tissue": {"method": "published"}}, False),
        ({"stages": {"brown": "published"}}, False),
        ({"tps": {"method": "published"}}, False),
        ({"tps": {"method": "published"}, "artefacts": {"detect": True}}, True),
    ],
)
def test_published_settings_disable_detection(sections, expected):
    required = load_assay("22c3-dlbcl").model_dump(
        include={"name", "description", "measure", "scale", "scan"}
    )
    assert Assay.model_validate(required | sections).artefacts.detect == expected


def test_no_specific_stain_is_excluded_in_real_fields(reference_data):
    for name, rgb, _ in read_non_nuclear_fields(reference_data):
        assert not detect_in_image(rgb).excluded.any(), name


def test_sp142_fields_keep_the_category_of_the_guide(reference_data):
    for name, rgb, _, is_positive in read_sp142_fields(reference_data):
        assert score_with_mask(rgb).category == ("positive" if is_positive else "negative"), name


@pytest.mark.parametrize("name", ["edge", "necrosis", "fold", "brown-pen", "blood", "pigment"])
def test_artefacts_on_real_negative_tissue(reference_data, name):
    path = reference_data.parent / "faults" / "stain" / f"negative-{name}.svs"
    if not path.exists():
        pytest.skip(f"{path} is absent")
    with open_slide_image(path) as image:
        score = score_with_mask(image.resample_to_mpp(1, 1)[:, :])
    assert score.category == (INDETERMINATE if name == "pigment" else "negative")
