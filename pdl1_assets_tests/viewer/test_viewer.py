from dataclasses import replace

import numpy as np
import pytest
import requests
from playwright.sync_api import expect

from pdl1_assets import api
from pdl1_assets.demo.synthetic_slides import PALE_PALETTE, generate_breast_slide
from pdl1_assets.services.scoring.manifests import import_manifest
from pdl1_assets.viewer.messages import format_score
from pdl1_assets_tests.browser import draw_box, enter_user_name, get_screen_point
from pdl1_assets_tests.deployment import get_breast_slide, get_lymphoma_slide

MARKUP = "<img src=x onerror=boom()>"


@pytest.fixture(scope="module")
def slides(deployment):
    half_stained = get_lymphoma_slide(0).rgb.copy()
    half_stained[:, :900] = get_lymphoma_slide(90).rgb[:, :900]
    (manifest := deployment.directory / "manifest.csv").write_text(
        f"file,name,batch,control\nbreast,{MARKUP},B1,\ncontrol,,B1,negative\n"
    )
    import_manifest(manifest)
    return {
        "lymphoma": deployment.score_slide(
            deployment.write_scan("lymphoma", replace(get_lymphoma_slide(0), rgb=half_stained)), "22c3-dlbcl"
        ),
        "brown": deployment.score_slide(
            deployment.write_scan(
                "brown", generate_breast_slide(3, 5, palette=replace(PALE_PALETTE, background_dab=0.15))
            )
        ),
        "control": deployment.score_slide(deployment.write_scan("control", get_breast_slide(0))),
        "breast": deployment.score_slide(deployment.write_scan("breast", get_breast_slide(5))),
    }


def test_empty_lists_show_instructions(page):
    for path, expected in {
        "/": "No slides yet",
        "/batches": "No batches yet",
        "/reports": "None yet",
    }.items():
        page.goto(path)
        expect(page.locator("main")).to_contain_text(expected)


def test_worklist_sorts_held_slides_first_hides_their_scores_and_escapes_text(page, slides):
    page.goto("/")
    expect(page.locator("tbody tr").first).to_contain_text("brown")
    expect(page.locator("tbody tr").first).to_contain_text("No usable score")
    page.get_by_label("Search").fill("onerror")
    page.keyboard.press("Enter")
    expect(page.locator("tbody a.name")).to_have_text([MARKUP])


def test_a_pathologist_zooms_to_a_cell_and_excludes_a_stained_area(deployment, page, slides):
    before = slides["lymphoma"].value
    page.goto("/")
    page.get_by_role("link", name="lymphoma").click()
    expect(page.locator("#score")).to_have_text(format_score(before, "ic_estimate"))

    page.get_by_role("button", name="40×").click()  # noqa: RUF001
    expect(page.get_by_role("button", name="40×")).to_have_attribute("aria-pressed", "true")  # noqa: RUF001
    cells = api.cells("lymphoma").query("selected")
    cell = cells.loc[np.hypot(cells.x_px - 1120, cells.y_px - 1120).idxmin()]
    page.mouse.click(*get_screen_point(page, cell.x_px, cell.y_px))
    expect(page.locator("#cell-card")).to_contain_text(f"{cell.area_um2:.1f} µm²")

    page.get_by_role("button", name="Fit").click()
    page.get_by_role("button", name="Exclude").click()
    enter_user_name(page, "Ana")
    draw_box(page, 500, 700, 850, 1500)
    expect(page.locator("#message")).to_contain_text("Scored again: from")
    (current,) = deployment.query_rows("SELECT value FROM current_scores WHERE slide = 'lymphoma'")
    assert current["value"] < before - 3
    expect(page.locator("#score")).to_have_text(format_score(current["value"], "ic_estimate"))
    assert deployment.query_rows("SELECT value FROM score_history WHERE superseded") == [{"value": before}]

    page.get_by_role("button", name="Undo").click()
    expect(page.locator("#score")).to_have_text(format_score(before, "ic_estimate"))
    assert (
        deployment.query_rows("SELECT action, person FROM audit_trail")
        == [{"action": "draw", "person": "Ana"}] * 2
    )


def test_a_hold_is_overridden_and_a_score_signed_with_name_and_reason(deployment, page, slides):
    page.goto(f"/slides/{slides['brown'].slide_id}")
    expect(page.locator(".result")).to_contain_text("Brown background")
    expect(page.locator("#score")).to_have_count(0)
    page.get_by_role("button", name="Override the hold").click()
    enter_user_name(page, "Bo")
    page.get_by_label("Why is it safe").fill("Only the stroma is brown.")
    page.get_by_role("button", name="Release the score").click()
    page.get_by_role("button", name="Sign final score").click()
    page.get_by_label("Final score, in percent").fill("2.5")
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(page.locator(".signature")).to_contain_text("Final score 2.5%")
    signed = deployment.query_rows("SELECT final_value, signed_by FROM current_scores WHERE slide = 'brown'")
    assert signed == [{"final_value": 2.5, "signed_by": "Bo"}]


def test_a_batch_shows_its_control_and_chart_and_data_docs_open(page, slides):
    page.goto("/batches")
    page.get_by_role("link", name="B1").click()
    expect(page.locator(".controls")).to_contain_text("Negative control")
    expect(page.locator("img.chart")).not_to_have_js_property("naturalWidth", 0)
    page.goto("/reports")
    page.get_by_role("link", name="Data Docs").click()
    expect(page.locator("body")).to_contain_text("expectations met")


@pytest.mark.parametrize("origin", [None, "null", "http://other.example"])
def test_cross_origin_post_is_rejected(base_url, slides, origin):
    url, headers = f"{base_url}/slides/{slides['breast'].slide_id}/hold", {"origin": origin} if origin else {}
    assert requests.post(url, json={"version": "", "reason": "x"}, headers=headers).status_code == 403


def test_a_foreign_host_and_an_unregistered_slide_are_refused(base_url, slides):
    assert requests.get(base_url, headers={"host": "rebound.example"}).status_code == 403
    for path in ("nobody", "nobody/thumbnail.jpg", f"{slides['breast'].slide_id}/label.jpg"):
        assert requests.get(f"{base_url}/slides/{path}").status_code == 404


def test_decision_with_outdated_version_is_rejected(base_url, slides):
    url = f"{base_url}/slides/{slides['breast'].slide_id}/sign"
    headers = {"origin": base_url, "cookie": "pdl1_name=Ana"}
    response = requests.post(
        url, json={"version": "old", "reason": "x", "percent": 1}, headers=headers, timeout=90
    )
    assert response.status_code == 409
