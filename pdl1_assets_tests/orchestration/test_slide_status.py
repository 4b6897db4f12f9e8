import csv
import io

import dagster as dg
import pytest

from pdl1_assets.db.connection import begin_transaction, execute_sql
from pdl1_assets.domain.scores import Tier
from pdl1_assets.orchestration.instance import open_instance
from pdl1_assets.orchestration.partitions import add_missing_partitions
from pdl1_assets.orchestration.runs import get_job
from pdl1_assets.orchestration.slide_status import publish_changed_statuses
from pdl1_assets.pipeline.graph import STEPS
from pdl1_assets.quality.expectations import Limit, evaluate_limits
from pdl1_assets_tests.batches import create_stained_section

DECISION = ["--by", "A", "--reason", "Test"]


def score_slide(batch_fixture, name, strength=0.8):
    batch_fixture.write_scan(name, create_stained_section(strength))
    return batch_fixture.deployment.score_slide(
        batch_fixture.get_path(f"{name}.svs"), batch_fixture.assay
    ).slide_id


def get_score_metadata(slide_id):
    records = dg.AssetRecordsFilter(dg.AssetKey("ic_estimate"), asset_partitions=[slide_id])
    (record,) = open_instance().fetch_materializations(records, limit=1).records
    return {name: entry.value for name, entry in record.asset_materialization.metadata.items()}


def get_check(slide_id, name="usable", asset="ic_estimate"):
    key = dg.AssetCheckKey(dg.AssetKey(asset), name)
    history = open_instance().event_log_storage.get_asset_check_execution_history(key, 100)
    return next(record.evaluation for record in history if record.partition == slide_id)


def test_score_asset_follows_a_hold_and_an_override_and_an_erasure_leaves_no_event(batch_fixture):
    slide_id = score_slide(batch_fixture, "patient")
    metadata = get_score_metadata(slide_id)
    assert (metadata["status"], metadata["viewer"]) == ("scored", f"/viewer/slides/{slide_id}")
    assert metadata["ic_estimate"] == round(metadata["ic_estimate"], 2)
    assert get_check(slide_id).passed
    assert "mm2 (at least" in get_check(slide_id, "scored_region").metadata["region_area"].value
    assert publish_changed_statuses(open_instance()) == 0

    for action, expected in (("hold", "held"), ("override", "scored")):
        assert batch_fixture.deployment.run_cli("qc", action, slide_id, *DECISION).returncode in (0, 3)
        assert publish_changed_statuses(open_instance()) == 1
        metadata = get_score_metadata(slide_id)
        assert metadata["status"] == expected
        assert ("ic_estimate" in metadata) == get_check(slide_id).passed == (expected == "scored")

    assert batch_fixture.deployment.run_cli("erase", slide_id, "--yes").returncode == 0
    with begin_transaction() as db:
        for table in ("event_logs", "asset_check_executions", "asset_keys", "asset_event_tags"):
            statement = f"SELECT count(*) FROM dagster.{table} AS row WHERE strpos(row::text, :id) > 0"
            assert execute_sql(db, statement, id=slide_id).scalar() == 0, table


@pytest.mark.parametrize(
    ("expected", "config"),
    [
        ("held", "[staining_limits]\nmin_counterstain = 3"),
        ("waiting", '[control_tissue]\ndeclared = "present"'),
        ("rejected", "[scan]\nmax_mpp = 0.5"),
    ],
)
def test_an_unusable_slide_fails_a_check_and_shows_no_value(batch_fixture, expected, config):
    batch_fixture.configure_assay(config)
    slide_id = score_slide(batch_fixture, expected)
    metadata = get_score_metadata(slide_id)
    assert metadata.keys() == {"status", "reason", "viewer", "work"}
    assert metadata["status"] == expected
    assert not get_check(slide_id).passed
    tags = {".dagster/repository": "__repository__@pdl1_assets", "pdl1/status": expected}
    (run,) = open_instance().get_runs(dg.RunsFilter(job_name="score_slide", tags=tags))
    assert run.tags["dagster/partition"] == slide_id


def test_a_score_that_a_partial_run_withdraws_is_queued_again(batch_fixture):
    slide_id = score_slide(batch_fixture, "edited")
    batch_fixture.configure_assay("[scan]\nmax_mpp = 2.4")
    (row,) = csv.DictReader(
        io.StringIO(batch_fixture.deployment.run_cli("rescore", "--dry-run", "--format", "csv").stdout)
    )
    assert (row["slide_id"], row["cause"]) == (slide_id, "slide_metadata: scan changed")
    assert "ic_estimate" in row["would_compute"]
    assert batch_fixture.get_released_controls() == {"edited": "none"}

    get_job("score_slide").execute_in_process(
        instance=open_instance(), partition_key=slide_id, asset_selection=[dg.AssetKey("slide_metadata")]
    )
    assert batch_fixture.get_released_controls() == {}
    publish_changed_statuses(open_instance())
    assert get_score_metadata(slide_id)["status"] == "waiting"
    batch_fixture.import_manifest("other.svs,,")
    assert batch_fixture.get_released_controls() == {"edited": "none"}
    assert "0 of 1 slides" in batch_fixture.deployment.run_cli("rescore", "--dry-run").stderr


def test_a_second_check_on_an_asset_keeps_the_failures_of_the_first(batch_fixture):
    batch_fixture.configure_assay("[staining_limits]\nmin_counterstain = 3")

    @STEPS["stain_quality"].add_check
    def second(stain_quality):
        return evaluate_limits("second", [Limit("always_passes", "One", Tier.QUALITY, 1, low=0)])

    try:
        assert batch_fixture.submit_slide("two-checks", 0.8).status == "held"
    finally:
        STEPS["stain_quality"].checks.remove(second)
    passed = {
        row["check_name"]: row["passed"]
        for row in batch_fixture.deployment.query_rows("SELECT * FROM qc_results")
    }
    assert (passed["always_passes"], passed["counterstain"]) == (True, False)


def test_data_docs_name_the_failing_slide(batch_fixture):
    batch_fixture.configure_assay("[staining_limits]\nmin_counterstain = 3")
    slide_id = batch_fixture.submit_slide("<b>pale", 0.8).slide_id
    assert batch_fixture.deployment.run_cli("qc", "docs").returncode == 0
    page = (batch_fixture.deployment.home / "data-docs" / "index.html").read_text()
    assert f'<a href="/slides/{slide_id}">&lt;b&gt;pale</a>' in page
    assert "1 of 1 slides fail" in page


def test_labelled_assays_and_experiments_become_partitions(batch_fixture):
    batch_fixture.get_path("labels.csv").write_text("slide,reader,score\na,R1,5\n")
    assert (
        batch_fixture.deployment.run_cli(
            "labels", "import", batch_fixture.get_path("labels.csv"), "--assay", batch_fixture.assay
        ).returncode
        == 0
    )
    (batch_fixture.deployment.home / "experiments").mkdir(exist_ok=True)
    (batch_fixture.deployment.home / "experiments" / "first.toml").touch()
    add_missing_partitions(open_instance())
    assert batch_fixture.assay in open_instance().get_dynamic_partitions("assays")
    assert "first" in open_instance().get_dynamic_partitions("experiments")


def test_a_run_uses_its_resources_instead_of_the_environment(batch_fixture, monkeypatch, tmp_path):
    slide_id = score_slide(batch_fixture, "resources")
    instance = open_instance()
    monkeypatch.setenv("PDL1_HOME", str(tmp_path / "unused"))
    resources = {"store": {"config": {"directory": str(batch_fixture.deployment.home)}}}
    assert get_job("score_slide").execute_in_process({"resources": resources}, instance, slide_id).success
    assert not (tmp_path / "unused").exists()
