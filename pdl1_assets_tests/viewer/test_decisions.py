"""The sign and override dialogs, in a real browser, while a colleague works on the same slide."""

import pytest
from playwright.sync_api import expect

from pdl1_assets.services.review import qc
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets_tests.batches import ANA
from pdl1_assets_tests.browser import enter_user_name, launch_chromium, open_browser_page, start_viewer


@pytest.fixture(scope="module")
def page(deployment):
    with (
        start_viewer() as base_url,
        launch_chromium() as browser,
        open_browser_page(browser, base_url) as page,
    ):
        yield page


def open_dialog(page, slide_id, button):
    page.context.clear_cookies()
    page.goto(f"/slides/{slide_id}")
    page.get_by_role("button", name=button).click()
    enter_user_name(page, "Bo")
    dialog = page.locator("#review dialog[open]")
    expect(dialog.locator("[data-signer]")).to_have_text("Bo")
    return dialog


def test_a_stale_page_shows_the_colleagues_signature_and_a_retry_replaces_it(batch_fixture, page):
    slide_id = batch_fixture.submit_slide("slide", 0.8).slide_id
    dialog = open_dialog(page, slide_id, "Sign final score")
    dialog.get_by_label("Final score").fill("<1")
    qc.sign_score(slide_id, "20", ANA)
    dialog.get_by_role("button", name="Sign").click()
    expect(dialog).to_contain_text("This slide changed")
    expect(dialog).to_contain_text("This replaces 20% (positive), signed by Ana")
    assert batch_fixture.deployment.query_rows("SELECT signed_by FROM signatures") == [{"signed_by": "Ana"}]

    dialog.get_by_role("button", name="Sign").click()
    expect(page.locator(".signature")).to_contain_text("Final score <1% (negative)")
    assert batch_fixture.deployment.query_rows("SELECT signed_by FROM signatures") == [{"signed_by": "Bo"}]

    register_slide_file(batch_fixture.get_path("slide.svs"), "sp142-breast", change_assay=True)
    page.reload()
    expect(page.locator("#history")).to_contain_text("no longer valid")
    expect(page.locator(".signature")).to_have_count(0)


def test_the_override_dialog_lifts_exactly_the_holds_that_it_lists(batch_fixture, page):
    batch_fixture.import_manifest("slide.svs,B1,", "control.svs,B1,negative")
    slide_id = batch_fixture.submit_slide("slide", 0.8).slide_id
    dialog = open_dialog(page, slide_id, "Override the hold")
    expect(dialog.locator(".notice")).to_have_count(1)
    dialog.get_by_label("Why is it safe").fill("The internal control is good.")
    qc.hold_slide(slide_id, ANA)
    dialog.get_by_role("button", name="Release the score").click()
    expect(dialog.locator(".notice")).to_contain_text(["Held by Ana", "waits for its negative control"])
    assert batch_fixture.get_released_controls() == {}

    dialog.get_by_role("button", name="Release the score").click()
    expect(page.locator("#score")).to_be_visible()
    assert batch_fixture.get_released_controls() == {"slide": "overridden"}
