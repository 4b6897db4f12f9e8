"""Blind reading, the worklist and the batch pages. One file, so that they share a server and a browser."""

import json
import re
import unicodedata
from urllib.parse import urlsplit

import pytest
import requests
from hypothesis import given, settings
from hypothesis import strategies as st
from playwright.sync_api import expect

from pdl1_assets.db.connection import begin_transaction, execute_sql
from pdl1_assets.db.experiments import get_training_slide_details
from pdl1_assets.db.worklist import Search, query_worklist
from pdl1_assets.domain.labels import SheetOptions
from pdl1_assets.services.agreement.report_builder import build_agreement_report
from pdl1_assets.services.ingestion.inbox_polling import poll_inbox
from pdl1_assets.services.labels.importing import import_labels
from pdl1_assets.store.experiments import get_experiment_report_path
from pdl1_assets.viewer.messages import format_score
from pdl1_assets_tests.batches import create_stained_section
from pdl1_assets_tests.services.test_inbox import process_inbox


class Client(requests.Session):
    """One browser's cookies, without the cost of a page."""

    def __init__(self, base_url, name=""):
        super().__init__()
        self.base_url = self.headers["origin"] = base_url
        self.set_name(name)

    def request(self, method, path, **options):
        return super().request(method, self.base_url + path, **options)

    def set_name(self, name):
        self.cookies.set("pdl1_name", name)
        self.post("/blind/name").raise_for_status()
        return self

    def save_read(self, slide_id, score="7", round_=1, **values):
        return self.post(f"/blind/{round_}/slides/{slide_id}/read", json={"score": score, **values})


@pytest.fixture(autouse=True)
def _clear_inbox(deployment):
    with begin_transaction() as db:
        execute_sql(db, "DELETE FROM inbox_files")


def get_blind_flags(batch_fixture, slide):
    query = (
        f"SELECT reader, blind FROM reader_scores WHERE (assay, slide) = ('{batch_fixture.assay}', '{slide}')"
    )
    return {row["reader"]: row["blind"] for row in batch_fixture.deployment.query_rows(query)}


def import_sheet(batch_fixture, *lines, round_=1):
    (path := batch_fixture.deployment.directory / "labels.csv").write_text("\n".join(lines))
    import_labels(path, batch_fixture.assay, SheetOptions(round=round_))


def list_rows(group="all", text=""):
    with begin_transaction() as db:
        return query_worklist(db, Search(text), group, {}).rows


def test_a_blind_reader_confirms_and_corrects_a_read_and_is_never_shown_a_score(batch_fixture, page):
    slide, _ = batch_fixture.submit_slide("first", 0.8), batch_fixture.submit_slide("second", 0.8)
    import_sheet(batch_fixture, "slide,Other reader", "first,77")
    request_paths = []
    page.on("request", lambda request: request_paths.append(urlsplit(request.url).path))

    def assert_no_score():
        assert not re.search(
            rf"{re.escape(format_score(slide.value, 'ic_estimate'))}|Other reader|Positive", page.content()
        )

    page.goto("/blind/2/")
    page.get_by_label("Your name").fill("Cy")
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Slides to read")
    # The list's script stores the order that "Save and next" follows.
    page.wait_for_load_state()
    assert_no_score()
    page.get_by_role("link", name="first").click()
    page.wait_for_function("() => performance.getEntriesByName('first picture').length")
    field = page.locator(".read [name=score]")
    page.keyboard.press("4")
    expect(page.locator("[data-zoom='40']")).to_have_attribute("aria-pressed", "true")
    page.keyboard.type("s5")
    page.locator("#slide-image").click()
    page.keyboard.press("2")
    expect(field).to_have_value("5")
    field.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("Save 5%?")
    assert get_blind_flags(batch_fixture, "first") == {"Other reader": True}
    page.get_by_role("button", name="Save and next").click()
    expect(page.locator("h1")).to_have_text("second")

    page.get_by_label("Previous slide").click()
    expect(page.locator(".signature")).to_contain_text("Saved: 5")
    field.fill("IC1")
    field.press("Enter")
    expect(page.get_by_role("dialog")).to_contain_text("replaces your earlier score, 5")
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator(".signature")).to_contain_text("Saved: IC1")
    assert_no_score()
    assert [path for path in request_paths if not path.startswith("/blind/")] == []
    history = "SELECT slide, round, raw_text, blind FROM reader_score_history WHERE reader = 'Cy'"
    assert [
        tuple(row.values()) for row in batch_fixture.deployment.query_rows(f"{history} ORDER BY imported_at")
    ] == [
        ("first", 2, "5", True),
        ("first", 2, "IC1", True),
    ]

    for path in ("review", "stain/0/0/0.png", "export/roi.geojson"):
        assert page.request.get(f"/slides/{slide.slide_id}/{path}").status == 403
        assert page.request.get(f"/blind/2/slides/{slide.slide_id}/{path}").status == 404
    page.get_by_role("link", name="Stop").click()
    assert_no_score()
    page.get_by_role("button", name="Stop reading blind").click()
    expect(page.locator("main")).to_contain_text(format_score(slide.value, "ic_estimate"))


def test_every_response_with_a_score_ends_blindness_for_that_browser_and_that_name(batch_fixture, base_url):
    batch_fixture.import_manifest("shown,B1,", "other,B2,")
    viewed, other = (
        batch_fixture.submit_slide("shown", 0.8).slide_id,
        batch_fixture.submit_slide("other", 0.8).slide_id,
    )
    import_sheet(batch_fixture, "slide,Imported", "shown,7")
    build_agreement_report(batch_fixture.assay)
    (report,) = batch_fixture.deployment.query_rows(
        f"SELECT report_id FROM agreement_reports WHERE assay = '{batch_fixture.assay}'"
    )
    paths = [
        "/?q=shown",
        "/batch?batch=b1",
        f"/reports/agreement/{report['report_id']}",
        *(f"/slides/{viewed}/{path}" for path in ("review", "stain/0/0/0.png", "export/roi.geojson")),
    ]
    for index, path in enumerate(paths):
        client = Client(base_url, f"Ana {index}")
        del client.cookies["pdl1_browser"]
        client.get(path).raise_for_status()
        for reader in (client.set_name(f"Alias {index}"), Client(base_url, f"ANA_{index}")):
            for slide_id in (viewed, other):
                reader.save_read(slide_id).raise_for_status()
    assert sorted(get_blind_flags(batch_fixture, "shown").values()) == [False] * 2 * len(paths) + [True]
    assert list(get_blind_flags(batch_fixture, "other").values()) == [True] * 2 * len(paths)


def test_a_view_without_a_name_counts_for_the_first_name_and_for_a_rescan(batch_fixture, base_url):
    batch_fixture.submit_slide("scan", 0.8)
    client = Client(base_url)
    client.get("/").raise_for_status()
    client.set_name("First").set_name("Second")
    batch_fixture.import_manifest("rescan,scan", columns="file,replaces")
    rescan = batch_fixture.submit_slide("rescan", 0.8).slide_id
    for name in ("First", "Second"):
        Client(base_url, name).save_read(rescan).raise_for_status()
    assert get_blind_flags(batch_fixture, "rescan") == {"First": False, "Second": True}


def test_a_correction_names_the_read_that_it_replaces_and_is_not_blind_after_a_score(batch_fixture, base_url):
    slide_id, client = batch_fixture.submit_slide("case", 0.8).slide_id, Client(base_url, "Ana")
    client.save_read(slide_id, "45").raise_for_status()
    assert client.save_read(slide_id, "5").status_code == 409
    client.get("/").raise_for_status()
    client.save_read(slide_id, "45", replaces="45").raise_for_status()
    assert get_blind_flags(batch_fixture, "case") == {"Ana": True}
    client.save_read(slide_id, "5", replaces="45").raise_for_status()
    assert get_blind_flags(batch_fixture, "case") == {"Ana": False}


def test_a_lymphoma_slide_refuses_an_immune_cell_class(batch_fixture, base_url):
    slide_id = batch_fixture.submit_slide("node", 0.8).slide_id
    batch_fixture.configure_assay("", extends="22c3-dlbcl")
    response = Client(base_url, "Ana").save_read(slide_id, "IC2")
    assert (response.status_code, get_blind_flags(batch_fixture, "node")) == (400, {})
    assert "immune-cell class" in response.text


def test_a_read_in_a_new_round_keeps_the_panel_and_only_changed_inputs_outdate_a_report(
    batch_fixture, base_url
):
    batch_fixture.submit_slide("case", 0.8)
    import_sheet(batch_fixture, "slide,a,b,c", "case,2,3,4")
    build_agreement_report(batch_fixture.assay)
    import_sheet(batch_fixture, "slide,a", "case,9", round_=2)
    assert list_rows()[0]["reads"] == ["9", "3", "4"]
    (report,) = batch_fixture.deployment.query_rows(
        f"SELECT report_id FROM agreement_reports WHERE assay = '{batch_fixture.assay}'"
    )
    client, path = Client(base_url), f"/reports/agreement/{report['report_id']}"
    assert "Outdated" not in client.get(path).text
    import_sheet(batch_fixture, "slide,b", "case,30")
    assert "Outdated" in client.get(path).text
    assert "Outdated" in client.get("/reports").text.split(f'href="{path}"')[1].split("</a>")[0]


def test_an_accuracy_report_ends_blindness_and_is_outdated_by_a_label_or_a_new_result(
    batch_fixture, base_url
):
    slide_id, client, path = (
        batch_fixture.submit_slide("case", 0.8).slide_id,
        Client(base_url, "Ana"),
        "/reports/accuracy/trial",
    )
    with begin_transaction() as db:
        fingerprints = json.dumps(get_training_slide_details(db, [slide_id])[slide_id]["fingerprints"])
        execute_sql(
            db,
            """INSERT INTO experiments VALUES ('trial', :assay, '{"round": 1}')""",
            assay=batch_fixture.assay,
        )
        values = "'trial', :slide_id, 'case', NULL, NULL, true, NULL, :fingerprints, '{}'"
        statement = f"INSERT INTO experiment_slides VALUES ({values})"
        execute_sql(db, statement, slide_id=slide_id, fingerprints=fingerprints)
    get_experiment_report_path("trial").parent.mkdir(parents=True, exist_ok=True)
    get_experiment_report_path("trial").write_text("<body>")
    assert client.get(path).text == "<body>"
    Client(base_url, "Ana").save_read(slide_id).raise_for_status()
    assert get_blind_flags(batch_fixture, "case") == {"Ana": False}
    assert "Outdated" in client.get(path).text
    get_experiment_report_path("trial").touch()
    assert "Outdated" not in client.get(path).text
    batch_fixture.import_manifest("case,1.1", columns="file,mpp")
    assert "Outdated" in client.get(path).text


def test_search_ignores_case_and_unicode_form_and_matches_file_names_but_no_hash(batch_fixture):
    patient = unicodedata.normalize("NFD", "MÜLLER Straße ΟΔΟΣ")
    batch_fixture.import_manifest(f"scan_0042,Biopsy,{patient}", columns="file,name,patient")
    slide_id = batch_fixture.submit_slide("scan_0042", 0.8).slide_id
    for text in ("müller", "MÜLLER", "STRASSE", "straße", "οδος", "SCAN_0042.svs", "biopsy", slide_id):
        assert len(list_rows(text=text)) == 1, text
    for text in (slide_id[-6:], "%", "scan_004_", batch_fixture.assay):
        assert list_rows(text=text) == [], text

    @settings(max_examples=12)
    @given(st.text("aZ9%_\\-üÉøŁßẞıİiIΣσςЖя", min_size=1, max_size=12))  # noqa: RUF001
    def assert_found_in_every_case(name):
        with begin_transaction() as db:
            execute_sql(db, "UPDATE slides SET patient = :name", name=name)
        assert all(list_rows(text=text) for text in (name.lower(), name.upper()))

    assert_found_in_every_case()


def test_the_worklist_has_a_row_for_every_row_of_slide_status(batch_fixture, page, monkeypatch):
    monkeypatch.setenv("PDL1_WATCH", f"{batch_fixture.assay}={batch_fixture.get_path('a').parent}")
    batch_fixture.write_scan("scored", create_stained_section(0.8))
    batch_fixture.get_path("copy.svs").write_bytes(batch_fixture.get_path("scored.svs").read_bytes())
    batch_fixture.get_path("corrupt.svs").write_bytes(b"not an image")
    batch_fixture.write_scan("run/blocked", create_stained_section(0.8))
    batch_fixture.get_path("run/manifest.csv").write_text("file,control\nblocked,perhaps\n")
    process_inbox()
    batch_fixture.write_scan("arriving", create_stained_section(0.8))
    poll_inbox()
    expected = batch_fixture.deployment.query_rows("SELECT path, status FROM slide_status")
    assert sorted(row["status"] for row in expected) == [
        "duplicate",
        "rejected",
        "scored",
        "waiting",
        "waiting",
    ]
    assert {(row["path"], row["status"]) for row in list_rows()} == {tuple(row.values()) for row in expected}
    page.goto("/")
    expect(page.locator("tbody tr")).to_have_count(len(expected))
    expect(page.locator("tbody")).to_contain_text(str(batch_fixture.get_path("corrupt.svs")))
    expect(page.locator(".rejected-files")).to_contain_text("run/manifest.csv")


def test_a_signed_slide_needs_review_again_only_after_a_later_hold(batch_fixture):
    batch_fixture.submit_slide("case", 0.8)

    def run_qc_command(*arguments):
        result = batch_fixture.deployment.run_cli("qc", *arguments, "--by", "Ana", "--reason", "Reviewed.")
        assert result.returncode == 0, result.stderr
        return [row["slide"] for row in list_rows("review")]

    assert run_qc_command("sign", "case", "5") == []
    assert run_qc_command("hold", "case") == ["case"]
    assert run_qc_command("sign", "case", "6") == []
    assert run_qc_command("hold", "case") == ["case"]


def test_both_batch_pages_count_a_rejected_scan_and_warn_of_a_missing_positive_control(batch_fixture, page):
    batch_fixture.import_manifest("case,B1,", "corrupt,b1,", "control,B1,negative")
    batch_fixture.get_path("corrupt.svs").write_bytes(b"not an image")
    for arguments in (("control", 0), ("case", 0.8), ("corrupt",)):
        batch_fixture.submit_slide(*arguments)
    page.goto("/batches")
    expect(page.locator("tbody .number")).to_have_text(["2", "0", "0", "1"])
    expect(page.locator("tbody .pill")).to_have_text(["No positive control"])
    page.get_by_role("link", name="B1").click()
    expect(page.locator(".heading")).to_contain_text(
        "2 slides and 1 control · 0 held · 0 waiting · 1 rejected"
    )
    expect(page.locator("main > .notice")).to_contain_text("no positive control")
    expect(page.locator("tbody tr")).to_have_count(3)


@pytest.mark.parametrize("width", [820, 390])
def test_narrow_pages_keep_names_readable_and_tools_apart(batch_fixture, page, width):
    name = "S24-01234-A1-PDL1-SP142"
    batch_fixture.import_manifest(f"{name},Run 2024-05-17 afternoon,")
    batch_fixture.submit_slide(name, 0.8)
    page.set_viewport_size({"width": width, "height": 800})
    page.goto("/")
    assert page.locator("a.name").bounding_box()["height"] < 25
    assert page.evaluate("document.documentElement.scrollWidth") == width
    page.locator("a.name").click()
    expect(page.locator(".layers")).to_be_visible()
    overlaps = page.locator(".float:visible, .navigator:visible").evaluate_all("""(elements) => {
        const boxes = elements.map((element) => element.getBoundingClientRect());
        const overlap = (a, b) =>
            a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
        return boxes.filter((a) => boxes.some((b) => a !== b && overlap(a, b)));
    }""")
    assert overlaps == []
    assert page.evaluate("document.documentElement.scrollWidth") == width
