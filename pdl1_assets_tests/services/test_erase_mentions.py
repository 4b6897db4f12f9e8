"""Erasure removes or lists every other record that contains a slide's name."""

import pytest

from pdl1_assets.db import dumps
from pdl1_assets.orchestration.instance import open_instance
from pdl1_assets.orchestration.runs import run_job
from pdl1_assets.orchestration.slide_status import publish_changed_statuses
from pdl1_assets.services.admin.name_mentions import classify_spellings


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        ("MULLER 012", "certain"),
        ("müller_12.ome.tif", "certain"),
        ("Müller12", "certain"),
        ("Müller-1-2", "possible"),
        ("Mueller-12", "possible"),
        ("Müller-12 second cut", "possible"),
        ("biopsy of p07", "possible"),
        ("s-1", "possible"),
        ("S_1", None),
        ("müller 13", None),
        ("Tanaka-12", None),
        ("---", None),
    ],
)
def test_only_an_unambiguous_spelling_is_certain(candidate, expected):
    certain, possible = classify_spellings(
        [candidate], ["Müller-12", "S-1", "?"], ["Müller-13", "S_1"], ["P7"]
    )
    assert (certain, possible) == (
        [candidate] * (expected == "certain"),
        [candidate] * (expected == "possible"),
    )


def test_erase_removes_or_lists_other_spellings_and_source_paths(deployment, batch_fixture):
    batch_fixture.import_manifest("Ibarra-1,Ibarra", "kept,P2", name="Ibarra run.csv", columns="file,patient")
    for name in ("Ibarra-1", "kept"):
        batch_fixture.submit_slide(name, 0.7)
    sheet = batch_fixture.get_path("for Ibarra/labels.csv")
    sheet.write_text("slide,A\nIbarra-1,5\nibarra_01,6\nIbara-1,7\nkept,8\nawaited,9\n")
    assert deployment.run_cli("labels", "import", sheet, "--assay", batch_fixture.assay).returncode == 0

    output = deployment.run_cli("erase", "--patient", "Ibarra", "--yes").stdout
    assert "whose labels go too:\n  ibarra_01\n" in output
    assert "`pdl1 erase NAME`:\n  Ibara-1\n" in output
    assert f"stay in other records:\n  {batch_fixture.get_path('Ibarra run.csv')}\n" in output
    rows = deployment.query_rows("SELECT slide, source FROM reader_score_history ORDER BY low")
    assert rows == [{"slide": name, "source": "(erased)"} for name in ("Ibara-1", "kept", "awaited")]

    assert deployment.run_cli("erase", "Ibara-1", "--yes").returncode == 0
    assert [
        row["slide"] for row in deployment.query_rows("SELECT slide FROM reader_scores ORDER BY low")
    ] == [
        "kept",
        "awaited",
    ]


def test_an_erased_control_keeps_its_batch_held_and_is_named_nowhere(deployment, batch_fixture, tmp_path):
    batch_fixture.import_manifest("Nguyễn,B1,negative", "case,B1,")
    batch_fixture.submit_slide("Nguyễn", 0.8)
    case = batch_fixture.submit_slide("case", 0.7)
    assert "Nguyễn" in case.reason
    publish_changed_statuses(open_instance())
    run_job("score_slide", case.slide_id)

    assert deployment.run_cli("erase", "Nguyễn", "--yes").returncode == 0
    assert batch_fixture.get_status_text("case").startswith("held")
    dumps.dump_database(dump_file := tmp_path / "dump.sql")
    assert [line[:80] for line in dump_file.read_text().splitlines() if "nguy" in line.lower()] == []


def test_every_table_is_considered_by_erase(deployment):
    """A new table must lose its rows with their slide, or be handled in db/erasure.py and named here."""
    erased_explicitly = {
        *("slides", "labels", "label_imports", "baselines", "inbox_files", "raised_alerts", "deliveries"),
        *("reports", "report_figures", "report_omissions", "experiments", "experiment_accuracy"),
        "report_validations",
        *("case_signatures", "slide_summaries", "changes"),
    }
    without_slide_names = {
        "migrations",
        "assays",
        "view_history",
        "erased_content",
        "models",
        "model_slides",
        "releases",
        "recorded_criteria",
    }
    tables = deployment.query_rows("""
        WITH RECURSIVE cascaded (id) AS (
            SELECT 'pdl1_data.slides'::regclass::oid
            UNION SELECT conrelid FROM pg_constraint JOIN cascaded ON confrelid = id WHERE confdeltype = 'c'
        )
        SELECT relname FROM pg_class
        WHERE relnamespace = 'pdl1_data'::regnamespace AND relkind = 'r' AND oid NOT IN (TABLE cascaded)
    """)
    assert {row["relname"] for row in tables} <= erased_explicitly | without_slide_names
