"""Names match whatever their case and Unicode normalization, also in the C locale."""

import unicodedata

import pytest

from pdl1_assets.db.batches import list_batch_controls, list_batches
from pdl1_assets.db.connection import begin_transaction, execute_sql
from pdl1_assets.domain.names import fold_name
from pdl1_assets.services.review import qc
from pdl1_assets_tests.batches import ANA

STRONG = 0.8


def test_sql_and_python_fold_every_character_of_unicode_3_2_alike(deployment):
    """Postgres and Python may know different later versions of Unicode."""
    characters = map(chr, range(1, 0x20000))
    names = [
        f"A{character}"
        for character in characters
        if unicodedata.ucd_3_2_0.category(character) not in ("Cn", "Cs", "Co", "Lo")
    ]
    with begin_transaction() as db:
        rows = execute_sql(db, "SELECT n, fold_name(n) FROM unnest(CAST(:names AS text[])) AS n", names=names)
        assert dict(rows.all()) == {name: fold_name(name) for name in names}


@pytest.mark.parametrize(
    ("control_batch", "patient_batch"), [("FÄRBUNG-GROSS", "färbung-groß"), ("ΒΑΦΉΣ İ\uff11", "βαφής i1")]
)
def test_a_failed_control_holds_every_spelling_of_its_batch(batch_fixture, control_batch, patient_batch):
    batch_fixture.import_manifest(f"control.svs,{control_batch},negative", f"patient.svs,{patient_batch},")
    assert batch_fixture.submit_slide("patient", STRONG).status == "waiting"
    batch_fixture.submit_slide("control", STRONG)
    assert "failed on its negative control" in batch_fixture.get_status_text("patient")
    decomposed = unicodedata.normalize("NFD", patient_batch)
    with begin_transaction() as db:
        assert [(batch.slide_count, batch.verdicts) for batch in list_batches(db)] == [(1, ["failed"])]
        assert len(list_batch_controls(db, decomposed)) == 1
    qc.override_batch(decomposed, ANA)
    assert batch_fixture.get_released_controls() == {"patient": "overridden"}


def test_replaces_and_label_names_match_a_decomposed_file_name(batch_fixture):
    batch_fixture.import_manifest("rescan.svs,MÜLLER", columns="file,replaces")
    batch_fixture.submit_slide(unicodedata.normalize("NFD", "müller"), STRONG)
    rescan_id = batch_fixture.submit_slide("rescan", STRONG).slide_id
    assert batch_fixture.get_released_controls() == {"rescan": "none"}
    assert batch_fixture.deployment.query_rows(
        "SELECT slide_id FROM pdl1_data.slide_names WHERE name = 'müller'"
    ) == [{"slide_id": rescan_id}]


def test_spellings_of_a_control_lot_share_a_baseline(batch_fixture):
    batch_fixture.import_manifest(
        "good.svs,B1,positive,ÉTÉ", "weak.svs,B2,positive,été", columns="file,batch,control,control_lot"
    )
    batch_fixture.submit_slide("good", STRONG)
    batch_fixture.submit_slide("weak", STRONG / 2)
    batch_fixture.accept_baseline("good")
    assert "The positive control is weak" in batch_fixture.get_status_text("weak")
