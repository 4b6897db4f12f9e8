"""Erasing, backing up and restoring, and the analysts' role."""

import psycopg
import pytest

from pdl1_assets.db import dumps
from pdl1_assets.db.analysts import add_analyst, remove_analyst
from pdl1_assets.db.connection import get_connection_keywords, stop_embedded_server
from pdl1_assets.domain.errors import ErasedError, Pdl1Error
from pdl1_assets.domain.labels import SheetOptions
from pdl1_assets.services.admin.backup import create_backup, restore_backup
from pdl1_assets.services.agreement.report_runs import issue_agreement_report
from pdl1_assets.services.labels.importing import import_labels
from pdl1_assets.services.review import qc
from pdl1_assets.services.scoring.manifests import import_manifest
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets.settings import get_settings
from pdl1_assets_tests.batches import ANA
from pdl1_assets_tests.deployment import get_breast_slide

ASSAY = "sp142-breast"
VIEWS = ("slide_status", "current_scores", "score_history", "reader_scores", "audit_trail", "agreement")


@pytest.fixture(scope="module")
def scans(deployment):
    scans = {
        name: deployment.write_scan(name, get_breast_slide(5, seed))
        for seed, name in enumerate(("Okafor-1", "kept"))
    }
    (deployment.directory / "manifest.csv").write_text(
        "file,patient\nOkafor-1,Okafor\nOkafor-2,Okafor\nkept,P2\n"
    )
    import_manifest(deployment.directory / "manifest.csv")
    for name, scan in scans.items():
        deployment.score_slide(scan)
        qc.sign_score(name, 5, ANA)
    (deployment.directory / "labels.csv").write_text("slide,A,B\nOkafor-1,5,6\nOkafor-2,2,3\nkept,7,8\n")
    import_labels(deployment.directory / "labels.csv", ASSAY, SheetOptions())
    issue_agreement_report(ASSAY)
    qc.build_data_docs()
    return scans


def read_views(deployment):
    return {view: sorted(map(repr, deployment.query_rows(f"SELECT * FROM {view}"))) for view in VIEWS}


def test_intact_backup_restores_and_corrupt_backup_is_rejected(deployment, scans, tmp_path, monkeypatch):
    before = read_views(deployment)
    create_backup(copy := tmp_path / "backup")
    with pytest.raises(Pdl1Error, match="in use"):
        restore_backup(copy)
    monkeypatch.setenv("PDL1_HOME", str(tmp_path / "new home"))
    try:
        content = (file := next(copy.rglob("roi_mask-*.npz"))).read_bytes()
        file.write_bytes(content[:-1])
        with pytest.raises(Pdl1Error, match="Nothing was restored"):
            restore_backup(copy)
        file.write_bytes(content)
        restore_backup(copy)
        assert read_views(deployment) == before
        assert deployment.score_slide(scans["kept"]).status == "scored"
        assert read_views(deployment) == before
    finally:
        stop_embedded_server()


def test_an_analyst_reads_every_view_and_nothing_else(deployment, scans):
    login = get_connection_keywords(get_settings()) | {"user": "ana", "password": add_analyst("ana")}
    with psycopg.connect(**login, autocommit=True) as analyst:
        for view in deployment.query_rows("SELECT viewname FROM pg_views WHERE schemaname = 'public'"):
            query = f"SELECT count(*) FROM {view['viewname']}"
            assert analyst.execute(query).fetchone()[0] == deployment.query_rows(query)[0]["count"]
        analyst.execute("SET default_transaction_read_only = off")
        for denied in ("TABLE pdl1_data.scores", "TABLE dagster.runs", "CREATE TABLE public.mine ()"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                analyst.execute(denied)
    remove_analyst("ana")
    with pytest.raises(psycopg.OperationalError):
        psycopg.connect(**login)


def test_erasing_a_patient_removes_all_their_data_and_keeps_other_patients(deployment, scans, tmp_path):
    before = read_views(deployment)
    assert "Okafor-1" in deployment.run_cli("erase", "--patient", "Okafor", "--dry-run").stdout
    assert read_views(deployment) == before

    unconfirmed = deployment.run_cli("erase", "--patient", "Okafor")
    assert (unconfirmed.returncode, "--yes" in unconfirmed.stderr) == (2, True)
    assert read_views(deployment) == before

    assert deployment.run_cli("erase", "--patient", "Okafor", "--yes").returncode == 0
    dumps.dump_database(dump_file := tmp_path / "dump.sql")
    files = [
        dump_file,
        *(path for path in deployment.home.rglob("*") if deployment.home / "postgres" not in path.parents),
    ]
    assert not [
        f for f in files if "okafor" in f.name.lower() or (f.is_file() and b"kafor" in f.read_bytes())
    ]
    assert deployment.query_rows("SELECT slide, final_value FROM current_scores") == [
        {"slide": "kept", "final_value": 5}
    ]
    assert len(deployment.query_rows("SELECT * FROM reader_scores")) == 2
    assert scans["Okafor-1"].exists()
    with pytest.raises(ErasedError):
        register_slide_file(scans["Okafor-1"], ASSAY)
