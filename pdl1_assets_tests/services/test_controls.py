"""A batch's scores are released only after its controls pass, in any order of import."""

import itertools
import shutil

import cv2
import numpy as np
import pytest

from pdl1_assets.domain.errors import UsageError
from pdl1_assets.services.review import qc
from pdl1_assets_tests.batches import ANA, create_stained_section, score_queued_slides

STRONG, WEAK, CLEAR = 0.8, 0.4, 0


def create_baseline(batch_fixture):
    batch_fixture.import_manifest("first.svs,B0,positive", name="first.csv")
    batch_fixture.submit_slide("first", STRONG)
    batch_fixture.accept_baseline("first")


def create_failed_batch(batch_fixture):
    batch_fixture.import_manifest("patient.svs,B1,", "control.svs,B1,negative")
    batch_fixture.submit_slide("patient", STRONG)
    batch_fixture.submit_slide("control", STRONG)
    assert batch_fixture.get_status_text("patient").startswith(
        "held: Batch B1 failed on its negative control, control."
    )


@pytest.mark.parametrize("order", [*itertools.permutations(["manifest", "patient", "control"])], ids="-".join)
def test_a_failed_control_holds_its_batch_in_any_order(batch_fixture, order):
    for count, input_name in enumerate(order, start=1):
        if input_name == "manifest":
            batch_fixture.import_manifest("patient.svs,b1,", "CONTROL,B1,negative")
        else:
            batch_fixture.submit_slide(input_name, STRONG)
        if "manifest" in order[:count]:
            assert batch_fixture.get_released_controls() == {}
    assert "The negative control is stained" in batch_fixture.get_status_text("patient")


def test_a_batch_waits_for_each_control_and_for_a_baseline(batch_fixture):
    batch_fixture.import_manifest("patient.svs,B1,", "pos.svs,B1,positive", "neg.svs,B1,negative")
    assert batch_fixture.submit_slide("patient", WEAK).status == "waiting"
    batch_fixture.submit_slide("pos", STRONG)
    assert "`pdl1 qc baseline`" in batch_fixture.get_status_text("patient")
    strength, reevaluated = qc.accept_baseline([batch_fixture.get_slide_id("pos")], ANA)
    assert strength == pytest.approx(STRONG, rel=0.1)
    assert [status.slide for status in reevaluated] == ["pos"]
    assert batch_fixture.get_status_text("patient").endswith(
        "negative control, neg.svs. Its scan has not arrived."
    )
    batch_fixture.submit_slide("neg", CLEAR)
    batch_fixture.submit_slide("unbatched", WEAK)
    assert batch_fixture.get_released_controls() == {"patient": "passed", "unbatched": "none"}


def test_new_baseline_changes_past_results_only_with_corrects_last(batch_fixture):
    create_baseline(batch_fixture)
    batch_fixture.import_manifest(
        "p1.svs,B1,", "c1.svs,B1,positive", "c2.svs,B2,positive", "unread.png,B3,positive"
    )
    for name in ("p1", "c1", "c2"):
        batch_fixture.submit_slide(name, WEAK)
    assert "The positive control is weak: 49% of its baseline" in batch_fixture.get_status_text("p1")
    batch_fixture.accept_baseline("c2")
    assert batch_fixture.get_released_controls() == {}
    assert batch_fixture.get_status_text("c2") == "scored: None"

    batch_fixture.accept_baseline("first", corrects_last=True)
    assert "weak" in batch_fixture.get_status_text("c2")


def test_a_wrong_first_baseline_can_be_corrected_while_a_control_is_rejected(batch_fixture):
    batch_fixture.import_manifest(
        "patient.svs,B1,", "weak.svs,B1,positive", "good.svs,B2,positive", "bad.png,B3,positive"
    )
    cv2.imwrite(str(batch_fixture.get_path("bad.png")), np.full((64, 64, 3), 200, np.uint8))
    for name, strength in [("patient", WEAK), ("weak", WEAK), ("good", STRONG), ("bad.png", None)]:
        batch_fixture.submit_slide(name, strength)
    batch_fixture.accept_baseline("weak")
    assert batch_fixture.get_released_controls() == {"patient": "passed"}
    qc.accept_baseline([batch_fixture.get_slide_id("good")], ANA, corrects_last=True)
    assert batch_fixture.get_released_controls() == {}


def test_each_lot_has_its_own_baseline(batch_fixture):
    rows = ["high.svs,B1,positive,tonsil", "low.svs,B1,positive,Cells", "next.svs,B2,positive,cells"]
    batch_fixture.import_manifest(*rows, columns="file,batch,control,control lot")
    batch_fixture.submit_slide("high", STRONG)
    batch_fixture.submit_slide("low", WEAK)
    with pytest.raises(UsageError, match="one control lot"):
        batch_fixture.accept_baseline("high", "low")
    batch_fixture.accept_baseline("high")
    batch_fixture.accept_baseline("low")
    batch_fixture.submit_slide("next", WEAK)
    check_results = batch_fixture.deployment.query_rows(
        f"SELECT DISTINCT verdict FROM control_results WHERE assay = '{batch_fixture.assay}'"
    )
    assert check_results == [{"verdict": "passed"}]


def test_hold_or_override_of_a_control_applies_to_its_batch(batch_fixture):
    create_failed_batch(batch_fixture)
    qc.override_slide(batch_fixture.get_slide_id("control"), ANA)
    assert batch_fixture.get_released_controls() == {"patient": "overridden"}
    qc.hold_slide(batch_fixture.get_slide_id("control"), ANA)
    assert batch_fixture.get_status_text("patient").endswith("Held by Ana: Looked at it.")


def test_batch_override_does_not_cover_later_failures(batch_fixture):
    batch_fixture.import_manifest("patient.svs,B1,", "control.svs,B1,negative")
    batch_fixture.submit_slide("patient", STRONG)
    qc.override_batch("b1", ANA, batch_fixture.assay)
    assert batch_fixture.get_released_controls() == {"patient": "overridden"}
    batch_fixture.submit_slide("control", STRONG)
    assert batch_fixture.get_released_controls() == {}
    qc.override_batch("b1", ANA, batch_fixture.assay)
    qc.hold_slide(batch_fixture.get_slide_id("control"), ANA)
    assert batch_fixture.get_released_controls() == {}


def test_a_corrected_manifest_moves_slides_in_and_out_of_a_failed_batch(batch_fixture):
    create_failed_batch(batch_fixture)
    batch_fixture.import_manifest("patient.svs,B2,")
    assert batch_fixture.get_released_controls() == {"patient": "none"}
    batch_fixture.import_manifest("control.svs,B2,negative")
    assert batch_fixture.get_released_controls() == {}
    batch_fixture.import_manifest("control.svs,B2,no")
    assert batch_fixture.get_released_controls() == {"patient": "none", "control": "none"}


def test_a_batch_does_not_wait_for_a_mistyped_control_once_corrected(batch_fixture):
    batch_fixture.import_manifest("patient.svs,B1,", "contorl.svs,B1,negative")
    batch_fixture.submit_slide("patient", STRONG)
    batch_fixture.submit_slide("control", CLEAR)
    batch_fixture.import_manifest("patient.svs,B1,", "control.svs,B1,negative")
    assert batch_fixture.get_released_controls() == {"patient": "none"}


def test_batch_reports_rejected_control_and_accepts_its_rescan(batch_fixture):
    batch_fixture.import_manifest("patient.svs,B1,", "control.svs,B1,negative")
    batch_fixture.submit_slide("patient", STRONG)
    batch_fixture.get_path("control.svs").touch()
    batch_fixture.submit_slide("control")
    assert (
        "It was rejected. The file is damaged or incomplete (it is empty)."
        in batch_fixture.get_status_text("patient")
    )
    batch_fixture.submit_slide("again", CLEAR)
    batch_fixture.import_manifest(
        "again.svs,B1,negative,control", name="2.csv", columns="file,batch,control,replaces"
    )
    assert batch_fixture.get_released_controls() == {"patient": "none"}


def test_duplicate_of_another_batchs_control_does_not_release_the_batch(batch_fixture):
    create_baseline(batch_fixture)
    batch_fixture.import_manifest("patient.svs,B1,", "control.svs,B1,positive")
    shutil.copy(batch_fixture.get_path("first.svs"), batch_fixture.get_path("control.svs"))
    assert batch_fixture.submit_slide("control").status == "duplicate"
    assert "only a copy of first-" in batch_fixture.submit_slide("patient", STRONG).reason


@pytest.mark.parametrize("manifest_comes_first", [True, False])
def test_manifest_applies_to_a_duplicate_registered_first(batch_fixture, manifest_comes_first):
    rows = ("patient.svs,B1,", "control.svs,B1,negative")
    if manifest_comes_first:
        batch_fixture.import_manifest(*rows)
    for name in ("patient", "control"):
        batch_fixture.submit_slide(f"{name} copy", STRONG)
        shutil.copy(batch_fixture.get_path(f"{name} copy.svs"), batch_fixture.get_path(f"{name}.svs"))
        batch_fixture.submit_slide(name)
    if not manifest_comes_first:
        assert batch_fixture.import_manifest(*rows).waiting == []
    assert batch_fixture.get_released_controls() == {}
    assert "failed on its negative control" in batch_fixture.get_status_text("patient copy")


def test_overwriting_a_failed_control_does_not_release_its_batch(batch_fixture):
    create_failed_batch(batch_fixture)
    earlier = batch_fixture.get_slide_id("control")
    batch_fixture.submit_slide("control", CLEAR)
    assert batch_fixture.get_released_controls() == {}
    qc.supersede_slide(earlier, batch_fixture.get_slide_id("control"), ANA)
    assert batch_fixture.get_released_controls() == {"patient": "none"}


def test_a_rescan_stays_in_its_batch_and_a_rescanned_control_is_a_control(batch_fixture):
    create_failed_batch(batch_fixture)
    batch_fixture.import_manifest("patient again.svs,patient", name="2.csv", columns="file,replaces")
    assert "failed on its negative control" in batch_fixture.submit_slide("patient again", STRONG).reason
    batch_fixture.submit_slide("control again", CLEAR)
    qc.supersede_slide(
        batch_fixture.get_slide_id("control"), batch_fixture.get_slide_id("control again"), ANA
    )
    assert batch_fixture.get_released_controls() == {"patient again": "none"}
    qc.supersede_slide(batch_fixture.get_slide_id("control"), None, ANA)
    assert batch_fixture.get_released_controls() == {"control again": "none"}


def test_another_batchs_control_cannot_replace_a_failed_one(batch_fixture):
    create_failed_batch(batch_fixture)
    batch_fixture.import_manifest(
        "other.svs,B2,negative,control", name="2.csv", columns="file,batch,control,replaces"
    )
    batch_fixture.submit_slide("other", CLEAR)
    assert batch_fixture.get_released_controls() == {}


def test_last_of_several_rescans_with_one_name_is_current(batch_fixture):
    rows = ["a.svs,S1,", "b.svs,S1,S1", "c.svs,S1,S1"]
    batch_fixture.import_manifest(*rows, columns="file,slide,replaces")
    last = [batch_fixture.submit_slide(name, STRONG) for name in "abc"][-1]
    scores = batch_fixture.deployment.query_rows(
        f"SELECT slide_id FROM current_scores WHERE assay = '{batch_fixture.assay}'"
    )
    assert scores == [{"slide_id": last.slide_id}]


def test_a_rescan_of_an_ambiguous_name_replaces_nothing(batch_fixture):
    rows = ["a.svs,S1,P1,", "b.svs,S1,P2,", "c.svs,S2,,S1"]
    batch_fixture.import_manifest(*rows, columns="file,slide,patient,replaces")
    statuses = [batch_fixture.submit_slide(name, STRONG) for name in "abc"]
    assert "fits several" in statuses[-1].reason
    assert (
        len(
            batch_fixture.deployment.query_rows(
                f"SELECT * FROM current_scores WHERE assay = '{batch_fixture.assay}'"
            )
        )
        == 2
    )


@pytest.mark.parametrize("monday_is_scanned", [True, False])
def test_different_directories_may_use_the_same_file_names(batch_fixture, monday_is_scanned):
    batch_fixture.import_manifest("1.svs,Mon,", "control.svs,Mon,negative", name="mon/manifest.csv")
    if monday_is_scanned:
        batch_fixture.submit_slide("mon/control", STRONG)
    batch_fixture.import_manifest("1.svs,Tue,", "control.svs,Tue,negative", name="tue/manifest.csv")
    assert batch_fixture.submit_slide("mon/1", STRONG).status == ("held" if monday_is_scanned else "waiting")
    batch_fixture.submit_slide("mon/control", None if monday_is_scanned else STRONG)
    batch_fixture.submit_slide("tue/control", CLEAR)
    batch_fixture.submit_slide("tue/1", STRONG)
    scores = batch_fixture.deployment.query_rows(
        f"SELECT slide, batch FROM current_scores WHERE assay = '{batch_fixture.assay}'"
    )
    assert scores == [{"slide": "1", "batch": "Tue"}]


def test_a_lymphoma_control_needs_neither_a_score_nor_located_control_tissue(batch_fixture):
    batch_fixture.configure_assay(
        '[control_tissue]\ndeclared = "present"\n[scan]\nmax_mpp = 1', extends="22c3-dlbcl"
    )
    batch_fixture.import_manifest("first.svs,B0,positive", "weak.svs,B1,positive", "patient.svs,B1,")
    assert batch_fixture.submit_slide("first", STRONG).status == "scored"
    batch_fixture.accept_baseline("first")
    assert "control is weak" in batch_fixture.submit_slide("weak", WEAK).reason
    assert "failed on its positive control" in batch_fixture.submit_slide("patient", STRONG).reason


def create_section_with_control():
    """Return a negative section with a strongly stained one 1.4 mm to its right."""
    return np.hstack(
        [
            create_stained_section(CLEAR, (512, 512)),
            np.zeros((512, 1280, 3)),
            create_stained_section(STRONG, (512, 512)),
        ]
    )


def test_an_undeclared_distant_piece_that_decides_the_category_holds_the_slide(batch_fixture):
    batch_fixture.write_scan("slide", create_section_with_control())
    assert "may be control tissue" in batch_fixture.submit_slide("slide").reason
    batch_fixture.import_manifest("slide.svs,absent", columns="file,control tissue")
    assert batch_fixture.submit_slide("slide").category == "positive"

    batch_fixture.import_manifest("slide.svs,present", columns="file,control tissue")
    assert batch_fixture.get_status_text("slide").startswith("waiting: This slide carries control tissue")
    with pytest.raises(UsageError, match="no hold to lift"):
        qc.override_slide(batch_fixture.get_slide_id("slide"), ANA)
    for area, expected in [("0.9, 0, 1, 1", "crosses the edge"), ("0.4, 0, 0.6, 1", "not been located")]:
        batch_fixture.configure_assay(f"[control_tissue]\narea = [{area}]")
        assert expected in batch_fixture.submit_slide("slide").reason
    batch_fixture.configure_assay("[control_tissue]\narea = [0.5, 0, 1, 1]")
    assert batch_fixture.submit_slide("slide").value == 0


def test_distant_pieces_that_agree_are_scored(batch_fixture):
    core = create_stained_section(STRONG, (512, 512))
    batch_fixture.write_scan("cores", np.hstack([core, np.zeros((512, 1280, 3)), core]))
    assert batch_fixture.submit_slide("cores").status == "scored"


def test_annotated_control_tissue_is_excluded_from_the_score(batch_fixture):
    from pdl1_assets.services.review.annotation_rescoring import import_annotations

    batch_fixture.configure_assay('[control_tissue]\ndeclared = "present"')
    batch_fixture.write_scan("slide", create_section_with_control())
    assert batch_fixture.submit_slide("slide").status == "waiting"
    batch_fixture.get_path("slide.geojson").write_text(
        '{"type": "Feature", "properties": {"classification": {"name": "Control"}}, "geometry": '
        '{"type": "Polygon", "coordinates": [[[1700, 0], [2300, 0], [2300, 500], [1700, 500], [1700, 0]]]}}'
    )
    import_annotations(batch_fixture.get_slide_id("slide"), batch_fixture.get_path("slide.geojson"))
    score_queued_slides()
    assert batch_fixture.deployment.query_rows(
        f"SELECT value FROM current_scores WHERE assay = '{batch_fixture.assay}'"
    ) == [{"value": 0}]


@pytest.mark.parametrize("confirmed_by", ["a manifest", "supersede"])
def test_overwritten_scan_is_held_until_its_patient_is_confirmed(batch_fixture, confirmed_by):
    batch_fixture.import_manifest("scan1.svs,P1", columns="file,patient")
    old, new = batch_fixture.submit_slide("scan1", 0), batch_fixture.submit_slide("scan1", 0.8)
    assert (new.status, batch_fixture.get_released_controls()) == ("held", {})
    if confirmed_by == "supersede":
        qc.supersede_slide(old.slide_id, new.slide_id, ANA)
    else:
        batch_fixture.import_manifest("scan1.svs,P2", columns="file,patient")
    patient = "P1" if confirmed_by == "supersede" else "P2"
    usable = batch_fixture.deployment.query_rows("SELECT slide_id, patient FROM current_scores")
    assert usable == [{"slide_id": new.slide_id, "patient": patient}]
