"""Holds and manifest details survive a change of assay, an overwritten file and a rejected scan."""

import pytest

from pdl1_assets.services.review import qc
from pdl1_assets.services.scoring.manifests import import_manifest
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets_tests.batches import ANA, create_stained_section, score_queued_slides

STRONG, WEAK = 0.8, 0.4


def change_assay(batch_fixture, name):
    batch_fixture.deployment.write_assay("needle", f'extends = "{batch_fixture.assay}"')
    score_queued_slides(
        register_slide_file(batch_fixture.get_path(f"{name}.svs"), "needle", change_assay=True)
    )


def get_released_slides(batch_fixture):
    return {
        row["slide"]: row["control"]
        for row in batch_fixture.deployment.query_rows("SELECT slide, control FROM current_scores")
    }


def test_a_control_holds_its_run_in_every_assay(batch_fixture):
    batch_fixture.import_manifest(
        "good.svs,B0,positive", "weak.svs,B1,positive", "case-0.svs,B0,", "case-1.svs,B1,"
    )
    for name, strength in {"good": STRONG, "weak": WEAK, "case-0": STRONG, "case-1": WEAK}.items():
        batch_fixture.submit_slide(name, strength)
    batch_fixture.accept_baseline("good")
    change_assay(batch_fixture, "case-0")
    change_assay(batch_fixture, "case-1")
    assert get_released_slides(batch_fixture) == {"case-0": "passed"}
    qc.override_batch("B1", ANA)
    assert get_released_slides(batch_fixture) == {"case-0": "passed", "case-1": "overridden"}


def test_an_override_of_the_wait_does_not_apply_again_after_the_control_failed(batch_fixture):
    batch_fixture.import_manifest("good.svs,B0,positive", "weak.svs,B1,positive", "case.svs,B1,")
    for name, strength in {"good": STRONG, "weak": WEAK, "case": WEAK}.items():
        batch_fixture.submit_slide(name, strength)
    qc.override_batch("B1", ANA)
    assert get_released_slides(batch_fixture) == {"case": "overridden"}
    batch_fixture.accept_baseline("good")
    change_assay(batch_fixture, "weak")
    assert get_released_slides(batch_fixture) == {}


@pytest.mark.parametrize("changed", ["first", "second"])
def test_a_change_of_assay_keeps_a_rescan_linked_to_its_failed_batch(batch_fixture, changed):
    batch_fixture.import_manifest("control.svs,B1,negative", "first.svs,B1,")
    batch_fixture.import_manifest("second.svs,first", columns="file,replaces", name="rescans.csv")
    for name in ("control", "first", "second"):
        batch_fixture.submit_slide(name, STRONG)
    change_assay(batch_fixture, changed)
    assert get_released_slides(batch_fixture) == {}
    qc.override_batch("B1", ANA)
    assert get_released_slides(batch_fixture) == {"second": "overridden"}


def test_an_override_lifts_only_the_checks_that_the_reason_gives(batch_fixture):
    batch_fixture.configure_assay("[staining_limits]\nmin_colorfulness = 0.9\nmin_counterstain = 5")
    status = batch_fixture.submit_slide("slide", STRONG)
    assert "counterstain" not in status.reason
    assert "counterstain" in qc.override_slide(status.slide_id, ANA).reason
    assert qc.override_slide(status.slide_id, ANA).reason is None


@pytest.mark.parametrize("has_decision", [True, False])
def test_overwriting_an_unscored_slide_keeps_its_decisions_and_holds_the_new_file(
    batch_fixture, has_decision
):
    batch_fixture.import_manifest("scan.svs,P1", columns="file,patient")
    batch_fixture.write_scan("scan", create_stained_section(WEAK))
    old_id = register_slide_file(batch_fixture.get_path("scan.svs"), batch_fixture.assay)
    if has_decision:
        qc.sign_score(old_id, "5", ANA)
    assert "saved over another scan" in batch_fixture.submit_slide("scan", STRONG).reason
    assert (
        batch_fixture.deployment.query_rows("SELECT slide_id FROM signatures")
        == [{"slide_id": old_id}] * has_decision
    )

    batch_fixture.import_manifest("scan.svs,B1", columns="file,batch", name="batches.csv")
    assert get_released_slides(batch_fixture) == {}
    batch_fixture.import_manifest("scan.svs,P1", columns="file,patient", name="confirmation.csv")
    assert get_released_slides(batch_fixture) == {"scan": "none"}


@pytest.mark.parametrize(
    ("column", "value"),
    [
        *(("name", "S24-1"), ("mpp", "0.9"), ("control_tissue", "absent"), ("assay", "sp142-breast")),
        *(("batch", "B1"), ("accession", "S24")),
    ],
)
def test_an_inherited_value_holds_the_new_file_until_it_is_confirmed(batch_fixture, column, value):
    batch_fixture.import_manifest(f"scan.svs,{value}", columns=f"file,{column}")
    assert batch_fixture.submit_slide("scan", WEAK).status == "scored"
    assert f"`{column}`, {value}" in batch_fixture.submit_slide("scan", STRONG).reason
    batch_fixture.import_manifest("scan.svs,P2", columns="file,patient", name="patients.csv")
    assert get_released_slides(batch_fixture) == {}
    batch_fixture.import_manifest(f"scan.svs,{value}", columns=f"file,{column}", name="confirmation.csv")
    assert len(get_released_slides(batch_fixture)) == 1


def test_moving_the_overwritten_scan_does_not_release_the_new_file(batch_fixture):
    batch_fixture.import_manifest("scan.svs,P1", columns="file,patient")
    batch_fixture.submit_slide("scan", WEAK)
    batch_fixture.get_path("scan.svs").rename(batch_fixture.get_path("archived.svs"))
    batch_fixture.submit_slide("scan", STRONG)
    batch_fixture.submit_slide("archived")
    assert get_released_slides(batch_fixture) == {"archived": "none"}


@pytest.mark.parametrize(
    ("file", "in_inbox"), [("Müller.svs", False), ("MüLLER", True), (r"mon\Müller.svs", False)]
)
def test_a_rejected_scan_keeps_its_patient_batch_and_path(batch_fixture, file, in_inbox):
    for day, name in (("mon", file), ("tue", "Müller.svs")):
        manifest = batch_fixture.get_path(f"{day}/manifest.csv")
        manifest.write_text(f"file,patient,batch\n{name},patient-{day},{day}\n", encoding="utf-8")
        import_manifest(manifest, root_directory=manifest.parent if in_inbox else None)
    path = batch_fixture.get_path("mon/Müller.svs")
    path.touch()
    register_slide_file(path, batch_fixture.assay)
    assert batch_fixture.deployment.query_rows("SELECT status, patient, batch, path FROM slide_status") == [
        {"status": "rejected", "patient": "patient-mon", "batch": "mon", "path": str(path)}
    ]
