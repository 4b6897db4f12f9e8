"""The review gallery, teaching and the class overlay, in Chromium."""

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect

from pdl1_assets import api
from pdl1_assets.demo.synthetic_slides import generate_breast_slide, generate_carcinoma_slide
from pdl1_assets.domain.palette import CLASS_COLORS
from pdl1_assets.viewer.messages import format_score
from pdl1_assets_tests.browser import answer_gallery_cells, draw_box, enter_user_name, get_screen_point
from pdl1_assets_tests.deployment import get_breast_slide


@pytest.fixture(scope="module")
def lung():
    """Its TPS is at a cut-off, so an interval that covers the truth is borderline."""
    return generate_carcinoma_slide(50, seed=1, side_um=640)


@pytest.fixture(scope="module")
def gastric():
    return generate_carcinoma_slide(0, seed=2, side_um=560, macrophages_per_mm2=500, measure="cps")


@pytest.fixture(scope="module")
def slide_urls(deployment, lung, gastric):
    slides = {"lung": (lung, "22c3-lung"), "gastric": (gastric, "22c3-cps")}
    return {
        name: f"/slides/{deployment.score_slide(deployment.write_scan(name, slide), assay).slide_id}"
        for name, (slide, assay) in slides.items()
    }


@pytest.fixture
def named_page(page, base_url):
    page.context.add_cookies([{"name": "pdl1_name", "value": "Reviewer", "url": base_url}])
    return page


def open_gallery(page, url):
    """Start or resume the review, and return the sample that the page received."""
    page.goto(url)
    page.locator("#open-gallery").wait_for()
    with page.expect_response("**/gallery/sample") as response:
        page.keyboard.press("r")
        page.wait_for_url("**/gallery*")
        page.wait_for_load_state()
        if page.locator("#start").is_visible():
            page.keyboard.press("Enter")
    return response.value.json()


def test_sixty_keys_release_a_waiting_slide_with_its_score_in_sql(deployment, page, slide_urls, lung):
    assert not deployment.query_rows("SELECT * FROM current_scores WHERE slide = 'lung'")
    page.goto("/?show=awaiting_review")
    page.get_by_role("link", name="lung").click()
    expect(page.locator("#review")).to_contain_text("Provisional value")
    expect(page.locator("#score")).to_have_count(0)

    page.get_by_role("link", name="Review 60 cells").click()
    page.wait_for_url("**/gallery")
    page.keyboard.press("Enter")
    with page.expect_response("**/gallery/sample") as response:
        enter_user_name(page, "Reviewer")
    sample = response.value.json()
    assert len(sample) == 60
    assert {key for cell in sample for key, value in cell.items() if value is not None} == {
        "cell_id",
        "centre_um",
        "outline_um",
    }
    answer_gallery_cells(page, sample, lung.cells)

    expect(page.locator("#result")).to_contain_text("Reviewed: 60 cells")
    (score,) = deployment.query_rows("SELECT * FROM current_scores WHERE slide = 'lung' AND measure = 'tps'")
    expect(page.locator("#score")).to_have_text(format_score(score["value"], "tps"))
    assert score["reviewed"]
    assert score["ci_low"] <= lung.truth <= score["ci_high"]
    assert score["value"] == pytest.approx(lung.truth, abs=8)
    trail = "SELECT person, authenticated, count(*) FROM audit_trail WHERE action = 'answer' GROUP BY 1, 2"
    assert deployment.query_rows(trail) == [{"person": "Reviewer", "authenticated": False, "count": 60}]

    assert score["borderline"]
    with page.expect_response("**/gallery/sample") as response:
        page.keyboard.press("Enter")
    answer_gallery_cells(page, response.value.json()[60:], lung.cells)
    expect(page.locator("#result")).to_contain_text("Reviewed: 90 cells")
    page.keyboard.press("Escape")
    expect(page.locator("#history")).to_contain_text("Answered 60 cells by Reviewer")


def test_undo_retracts_an_answer_and_a_review_resumes_where_it_stopped(deployment, named_page, slide_urls):
    page = named_page
    cell_ids = [str(cell["cell_id"]) for cell in open_gallery(page, slide_urls["gastric"])]
    for key, shown in zip(["q", "x", "Backspace", "s"], [0, 1, 2, 1], strict=True):
        expect(page.locator("main[data-state=cell]")).to_have_attribute("data-cell-id", cell_ids[shown])
        page.keyboard.press(key)
    expect(page.locator("main")).to_have_attribute("data-cell-id", cell_ids[2])
    page.dispatch_event("body", "keydown", {"key": "a", "repeat": True})
    page.keyboard.press("Escape")
    expect(page.locator("#open-gallery")).to_have_text("Go on: 2 of 60 cells")
    expect(page.locator("#provisional, #score")).not_to_contain_text("%")

    sample = open_gallery(page, slide_urls["gastric"])
    assert [(cell["cell_class"], cell["positive"]) for cell in sample[:3]] == [
        ("tumor", True),
        ("immune", False),
        (None, None),
    ]
    expect(page.locator("#position")).to_have_text("3 of 60")


def test_gallery_stops_when_an_answer_is_not_saved(named_page, slide_urls):
    page = named_page
    answered_count = sum(bool(cell["cell_class"]) for cell in open_gallery(page, slide_urls["gastric"]))
    page.route("**/gallery/answer", lambda route: route.abort())
    page.locator("main[data-state=cell]").wait_for()
    page.keyboard.press("a")
    expect(page.get_by_role("alert").first).to_contain_text("Reload the page")
    expect(page.locator("#cell")).to_be_hidden()
    page.reload()
    expect(page.locator("#position")).to_have_text(f"{answered_count + 1} of 60")


def test_crop_is_centred_on_its_position_and_padded_beyond_the_slide(page, slide_urls, lung):
    def fetch_crop(x_um, y_um):
        content = page.request.get(
            f"{slide_urls['lung']}/gallery/crop.jpg?x_um={x_um}&y_um={y_um}&side_um=80"
        )
        crop = cv2.imdecode(np.frombuffer(content.body(), np.uint8), cv2.IMREAD_COLOR_RGB)
        return cv2.resize(crop, (160, 160), interpolation=cv2.INTER_AREA)

    crop = fetch_crop(300, 250)
    errors = {
        (dy, dx): cv2.absdiff(crop, lung.rgb[420 + dy : 580 + dy, 520 + dx : 680 + dx]).mean()
        for dy in (-1, 0, 1)
        for dx in (-1, 0, 1)
    }
    assert min(errors, key=errors.get) == (0, 0)
    assert fetch_crop(0, 0)[:70, :70].min() > 240


def test_taught_cells_refit_the_classifier_and_the_overlay_follows(named_page, slide_urls, lung):
    page, url = named_page, slide_urls["lung"]

    def count_immune_pixels():
        tile = page.request.get(f"{url}/cells/4/0/0.png?kind=immune&kind=stained_immune").body()
        rgba = cv2.imdecode(np.frombuffer(tile, np.uint8), cv2.IMREAD_UNCHANGED)
        return (rgba[..., 2::-1] == CLASS_COLORS[1]).all(axis=2).sum()

    before, pixel_count = api.cells("lung"), count_immune_pixels()
    page.goto(url)
    page.get_by_role("button", name="Teach: immune").click()
    draw_box(page, 300, 300, 700, 700)
    expect(page.locator("#message")).to_contain_text("Scored again")
    after = api.cells("lung")
    is_inside = before.x_px.between(305, 695) & before.y_px.between(305, 695) & ~before.labelled
    is_outside = ~(before.x_px.between(295, 705) & before.y_px.between(295, 705))
    assert (before.cell_class[is_inside] == "tumor").any()
    assert set(after.cell_class[is_inside]) == {"immune"}
    assert after.tumor_probability[is_outside].mean() < before.tumor_probability[is_outside].mean()
    assert count_immune_pixels() > pixel_count
    expected_count = ((after.cell_class == "immune") & after.stained & after.in_roi).sum()
    expect(page.locator("[data-count=stained_immune]")).to_have_text(f"{expected_count:,}")

    with page.expect_response("**/undo-teaching"):
        page.keyboard.press("Control+z")
    assert api.cells("lung").cell_class.equals(before.cell_class)

    cell = before[is_inside & (before.cell_class == "tumor")].iloc[0]
    page.keyboard.press("d")
    with page.expect_response("**/teach"):
        page.mouse.click(*get_screen_point(page, cell.x_px, cell.y_px))
    expect(page.get_by_role("button", name="Take back")).to_be_enabled()
    page.keyboard.press("Escape")
    page.mouse.click(*get_screen_point(page, cell.x_px, cell.y_px))
    expect(page.locator("#cell-card")).to_contain_text("Stromal")
    expect(page.locator("#cell-card")).to_contain_text("A reader gave this class.")


def test_breast_assay_offers_the_review_on_a_fine_scan_and_gains_ic(deployment, named_page):
    page, breast = named_page, generate_breast_slide(8, seed=3, mpp=0.5, side_um=560)
    coarse, fine = (
        deployment.score_slide(deployment.write_scan(name, slide))
        for name, slide in (("coarse", get_breast_slide(5)), ("fine", breast))
    )
    page.goto(f"/slides/{coarse.slide_id}")
    expect(page.locator("#review")).to_contain_text("0.55 µm a pixel or finer")
    expect(page.locator("#open-gallery")).to_have_count(0)

    answer_gallery_cells(page, open_gallery(page, f"/slides/{fine.slide_id}"), breast.cells)
    expect(page.locator("#score-ic")).to_be_visible()
    rows = deployment.query_rows("SELECT measure, reviewed FROM current_scores WHERE slide = 'fine'")
    assert {row["measure"]: row["reviewed"] for row in rows} == {"ic_estimate": False, "ic": True}
