"""Test cases from the manifest to case_results, the case page and the printed report."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from pdl1_assets.domain.decisions import Author, ConflictError
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.services.review import qc
from pdl1_assets.services.review.cases import load_case, render_case_report, sign_case
from pdl1_assets_tests.batches import ANA, create_stained_section
from pdl1_assets_tests.browser import enter_user_name
from pdl1_assets_tests.services.test_inbox import process_inbox

COLUMNS = "file,accession,block,patient"
STAINED, UNSTAINED = 0.8, 0


def get_case(batch_fixture, accession="S1"):
    (row,) = batch_fixture.deployment.query_rows(
        f"SELECT * FROM case_results WHERE accession = '{accession}'"
    )
    return row


def submit_case(batch_fixture, **strengths):
    """Submit one slide of the case S1 for each block, and return their statuses."""
    batch_fixture.import_manifest(*(f"{block}.svs,S1,{block},P1" for block in strengths), columns=COLUMNS)
    return [batch_fixture.submit_slide(block, strength) for block, strength in strengths.items()]


def test_three_blocks_go_from_the_inbox_to_a_signed_row_and_one_printed_page(
    batch_fixture, monkeypatch, page
):
    monkeypatch.setenv("PDL1_WATCH", f"{batch_fixture.assay}={batch_fixture.get_path('a').parent}")
    deployment, accession = batch_fixture.deployment, "S26/<b>17"
    batch_fixture.get_path("manifest.csv").write_text(
        "File,Accession No,Block,Patient,Scanner,Stainer,Antibody lot\n"
        + "".join(f"{block}.svs,{accession},{block},P1,GT 450,Ultra 2,L-0042\n" for block in "ABC")
    )
    batch_fixture.write_scan("A", create_stained_section(UNSTAINED))
    batch_fixture.write_scan("B", create_stained_section(STAINED))
    process_inbox()
    case = get_case(batch_fixture, accession)
    assert (case["status"], case["value"], case["reason"]) == (
        "waiting",
        None,
        "It waits for block C (C.svs).",
    )
    sign = ("qc", "sign", "--case", accession.lower(), "<1", "--by", "Ana", "--reason", "Macrophages only.")
    assert "cannot be signed yet" in deployment.run_cli(*sign).stderr

    batch_fixture.write_scan("C", create_stained_section(UNSTAINED))
    process_inbox()
    assert "The blocks disagree" in deployment.run_cli(*sign).stdout
    (highest,) = deployment.query_rows("SELECT value FROM current_scores WHERE slide = 'B'")
    expected = {
        "status": "scored",
        "value": highest["value"],
        "category": "positive",
        "rule": "highest",
        "final_text": "<1%",
        "final_category": "negative",
        "signed_by": "Ana",
        "signature_outdated": False,
        "clone": "SP142",
        "control": "none",
        "slide_count": 3,
        "usable_count": 3,
        "blocks_disagree": True,
    }
    case = get_case(batch_fixture, accession)
    assert {column: case[column] for column in expected} == expected
    assert case["method_version"].startswith("ic_estimate ")

    assert deployment.run_cli("report", "case", accession, "--to", "case.html").returncode == 0
    page.set_content((deployment.directory / "case.html").read_text())
    for text in (accession, "<1% (negative)", "Signed by Ana", "The highest value", "L-0042", "GT 450"):
        expect(page.locator("main")).to_contain_text(text)
    for paper in ("A4", "Letter"):
        assert len(re.findall(rb"/Type /Page\b", page.pdf(format=paper))) == 1


def test_unusable_slides_are_named_and_counted(batch_fixture):
    stained, unstained = submit_case(batch_fixture, A=STAINED, B=UNSTAINED)
    batch_fixture.import_manifest("C.svs,s1,C,p1", "D.svs,S1,D,", columns=COLUMNS)
    batch_fixture.get_path("C.svs").write_bytes(b"damaged")
    shutil.copy(unstained.path, batch_fixture.get_path("D.svs"))
    assert [batch_fixture.submit_slide(name).status for name in "CD"] == ["rejected", "duplicate"]
    qc.hold_slide(stained.slide_id, ANA)
    case = get_case(batch_fixture)
    assert (case["status"], case["value"], case["slide_count"], case["usable_count"]) == ("partial", 0, 4, 1)
    assert case["reason"].endswith(
        "block A (A): held, block C (C.svs): rejected, block D (D.svs): duplicate."
    )
    assert case["reason"] in render_case_report(load_case("S1"))
    qc.hold_slide(unstained.slide_id, ANA)
    assert sign_case("S1", "not evaluable", ANA).status == "held"
    assert get_case(batch_fixture)["value"] is None


def test_a_case_stops_waiting_for_a_slide_whose_accession_is_removed(batch_fixture):
    batch_fixture.import_manifest("A.svs,S1,A,P1", "B.svs,S1,B,P1", columns=COLUMNS)
    assert (get_case(batch_fixture)["status"], get_case(batch_fixture)["assay"]) == ("waiting", None)
    assert "block B" in render_case_report(load_case("S1"))
    batch_fixture.submit_slide("A", STAINED)
    batch_fixture.import_manifest("A.svs,S1,A,P1", "B.svs,none,B,P1", columns=COLUMNS)
    assert get_case(batch_fixture)["status"] == "scored"


def test_rescans_and_second_scanners_do_not_add_slides(batch_fixture):
    rows = ("A.svs,S1,A,A,first,", "rescan.svs,,,A2,first,A", "other.svs,S1,A,A2,second,")
    batch_fixture.import_manifest(*rows, columns="file,accession,block,name,scanner,replaces")
    for name, strength in (("A", STAINED), ("rescan", UNSTAINED), ("other", STAINED)):
        batch_fixture.submit_slide(name, strength)
    case = get_case(batch_fixture)
    assert (case["status"], case["value"], case["slide_count"]) == ("scored", 0, 1)


def test_a_rescan_in_another_case_takes_no_slide_from_a_case_unnoticed(batch_fixture):
    stained, _ = submit_case(batch_fixture, A=STAINED, B=UNSTAINED)
    batch_fixture.import_manifest("other.svs,S2,A", columns="file,accession,replaces")
    other = batch_fixture.submit_slide("other", UNSTAINED)
    assert (get_case(batch_fixture)["status"], get_case(batch_fixture)["value"]) == ("scored", stained.value)
    qc.supersede_slide(stained.slide_id, other.slide_id, ANA)
    case = get_case(batch_fixture)
    assert (case["status"], case["reason"]) == ("partial", "The value leaves out block A (A): held.")


def test_a_rescan_whose_name_fits_two_cases_replaces_neither(batch_fixture):
    rows = ("first.svs,S1,A1,", "second.svs,S2,A1,", "rescan.svs,,,A1")
    batch_fixture.import_manifest(*rows, columns="file,accession,name,replaces")
    statuses = [batch_fixture.submit_slide(name, STAINED).status for name in ("first", "second", "rescan")]
    assert statuses[-1] == "held"
    assert [get_case(batch_fixture, accession)["status"] for accession in ("S1", "S2")] == ["scored"] * 2


def test_erasing_a_patient_includes_the_blocks_without_a_patient(batch_fixture):
    rows = ("A.svs,S1,A,P1", "B.svs,S1,B,", "C.svs,S1,C,", "D.svs,S2,D,P1", "E.svs,S2,E,P2", "F.svs,S2,F,")
    batch_fixture.import_manifest(*rows, columns=COLUMNS)
    for name in "ABF":
        batch_fixture.submit_slide(name, UNSTAINED)
    assert batch_fixture.deployment.run_cli("erase", "--patient", "P1", "--yes").returncode == 0
    remaining = batch_fixture.deployment.query_rows("SELECT accession, slide_count FROM case_results")
    assert remaining == [{"accession": "S2", "slide_count": 2}]


def test_the_weighted_mean_has_its_own_category(batch_fixture):
    batch_fixture.configure_assay('[case]\nrule = "weighted_mean"\n[scale]\ncutoffs = [10]')
    batch_fixture.write_scan("B", create_stained_section(UNSTAINED, (320, 704)))
    stained, _ = submit_case(batch_fixture, A=STAINED, B=None)
    case = get_case(batch_fixture)
    assert case["value"] == pytest.approx(stained.value / 4, rel=0.1)
    assert (stained.category, case["category"], case["rule"]) == ("positive", "negative", "weighted_mean")


def test_two_patients_conflict_and_two_assays_stay_apart(batch_fixture):
    submit_case(batch_fixture, A=STAINED)
    batch_fixture.import_manifest("B.svs,S1,P2,sp142-breast", columns="file,accession,patient,assay")
    batch_fixture.submit_slide("B", UNSTAINED)
    assert [(result.status, result.value) for result in load_case("S1")] == [("conflict", None)] * 2
    with pytest.raises(UsageError, match="2 patients"):
        sign_case("S1", "5", ANA, assay="sp142-breast")
    batch_fixture.import_manifest("B.svs,p1", columns="file,patient")
    with pytest.raises(UsageError, match="--assay"):
        sign_case("S1", "5", ANA)
    sign_case("S1", "0", ANA, assay="sp142-breast")
    results = {result.assay: (result.category, result.signed_by) for result in load_case("S1")}
    assert results == {batch_fixture.assay: ("positive", None), "sp142-breast": ("negative", "Ana")}


@pytest.mark.parametrize("row", ["B.svs,S1,B,P1", "A.svs,S2,A,P1", "A.svs,S1,A,P2", None])
def test_a_change_marks_the_signature_outdated_and_never_alters_it(batch_fixture, row):
    (status,) = submit_case(batch_fixture, A=STAINED)
    sign_case("S1", "5", ANA)
    before = get_case(batch_fixture)
    if row:
        batch_fixture.import_manifest(row, columns=COLUMNS)
    else:
        qc.hold_slide(status.slide_id, ANA)
    after = get_case(batch_fixture)
    assert (before["signature_outdated"], after["signature_outdated"]) == (False, True)
    for column in ("final_value", "final_category", "signed_by", "signed_at"):
        assert after[column] == before[column]
    assert "OUTDATED" in render_case_report(load_case("S1"))


def test_replacing_another_signature_needs_its_id_and_erasing_removes_both(batch_fixture):
    submit_case(batch_fixture, A=STAINED, B=UNSTAINED)
    deployment, first = batch_fixture.deployment, sign_case("S1", "5", ANA)
    with pytest.raises(ConflictError, match=f"--replaces {first.signature_id}"):
        sign_case("S1", "0", Author("Ben", "Second look."))
    sign_case("S1", "0", Author("Ben", "Second look."), replaces=first.signature_id)
    trail = "SELECT person, final_text FROM audit_trail WHERE accession = 'S1' ORDER BY decided_at"
    assert [tuple(row.values()) for row in deployment.query_rows(trail)] == [("Ana", "5%"), ("Ben", "0%")]
    assert deployment.run_cli("erase", "A", "--yes").returncode == 0
    assert get_case(batch_fixture)["signature_outdated"]
    assert "Case signatures: 2" in deployment.run_cli("erase", "--patient", "p1", "--yes").stdout
    assert deployment.query_rows("TABLE case_results") == deployment.query_rows(trail) == []


def test_the_case_page_signs_only_the_state_that_it_shows(batch_fixture, page):
    stained, _ = submit_case(batch_fixture, A=STAINED, B=UNSTAINED)
    page.goto("/")
    page.get_by_role("link", name="S1").first.click()
    page.get_by_role("button", name="Sign IC").click()
    enter_user_name(page, "Ben")
    qc.hold_slide(stained.slide_id, ANA)
    page.get_by_label("Final score").fill("2")
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("This case changed")
    page.reload()
    expect(page.locator(".case-result > .notice")).to_contain_text("leaves out block A")
    page.get_by_role("button", name="Sign IC").click()
    page.get_by_label("Final score").fill("2")
    page.get_by_role("button", name="Sign", exact=True).click()
    expect(page.locator(".case-result .pill.brand")).to_have_text("Signed")
    assert (get_case(batch_fixture)["final_value"], get_case(batch_fixture)["signed_by"]) == (2, "Ben")
    assert page.goto("/case?accession=S9").status == 404
    page.context.add_cookies([{"name": "pdl1_blind_round", "value": "1", "url": page.url}])
    assert [page.goto(f"/{path}?accession=S1").status for path in ("case", "case/report")] == [403, 403]
