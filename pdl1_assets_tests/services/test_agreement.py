from itertools import pairwise

import numpy as np
import pytest
import shapely

from pdl1_assets.analysis.agreement.icc import compute_icc_2_1
from pdl1_assets.db.cohort import record_fitted_slides
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.demo.cohort import LYMPHOMA, DemoSlide
from pdl1_assets.demo.readers import create_synthetic_reader_report
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.labels import SheetOptions, ZeroOne
from pdl1_assets.domain.regions import AnnotatedRegion
from pdl1_assets.orchestration.instance import open_instance
from pdl1_assets.services.agreement.report_runs import erase_labels_and_reports, issue_agreement_report
from pdl1_assets.services.labels.importing import import_labels
from pdl1_assets.services.review.annotation_rescoring import add_regions
from pdl1_assets.services.review.qc import supersede_slide
from pdl1_assets.services.scoring.manifests import import_manifest
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets_tests.deployment import get_breast_slide

ASSAY = "sp142-breast"
INCLUDED_IC = {"s0": 0, "s1": 0.3, "s2": 2, "s3": 5, "s4": 10, "rescanned": 15}
EXCLUDED_SLIDES = [
    "control",
    "trained",
    "calibrated",
    "edited",
    "twin",
    "unscored",
    "unscanned",
    "awaited-control",
]


def write_lines(deployment, name, lines):
    (deployment.directory / name).write_text("\n".join(lines))
    return deployment.directory / name


def get_statistic(deployment, comparison, statistic="icc_2_1", stratum="all", assay=ASSAY):
    (row,) = deployment.query_rows(f"""
        SELECT * FROM agreement WHERE (assay, stratum, comparison, statistic)
            = ('{assay}', '{stratum}', '{comparison}', '{statistic}')
    """)
    return row


def create_assay(deployment, name):
    deployment.write_assay(name, f'extends = "{ASSAY}"')
    return name


@pytest.fixture(scope="module")
def reported(deployment):
    """Score the slides of the headline statistic, and one slide for each exclusion reason."""
    truths = {"first-scan": 3, **INCLUDED_IC, "control": 9, "trained": 9, "calibrated": 9, "edited": 9}
    manifest = [
        "file,name,patient,control,site,batch",
        *(f"{name}.svs,,{name},,north,none" for name in INCLUDED_IC),
        "first-scan.svs,rescanned,rescanned,,north,none",
        "control.svs,,,positive,,none",
        "awaited-control.svs,,,negative,,none",
        "unscanned.svs,,,,north,none",
    ]
    import_manifest(write_lines(deployment, "manifest.csv", manifest))
    slides = {
        name: deployment.score_slide(deployment.write_scan(name, get_breast_slide(ic, seed, 448)))
        for seed, (name, ic) in enumerate(truths.items())
    }
    for seed, name in enumerate(["a/twin", "b/twin", "unscored"], start=100):
        register_slide_file(deployment.write_scan(name, get_breast_slide(0, seed, 256)), ASSAY)
    with begin_transaction() as db:
        record_fitted_slides(db, [slides["trained"].slide_id], "training", "a model")
        record_fitted_slides(db, [slides["calibrated"].slide_id], "calibration", "m, k and t")
    add_regions(
        "edited",
        [AnnotatedRegion("Necrosis", "exclude", shapely.box(0, 0, 200, 200))],
        Author("A. Reader", "necrosis"),
    )

    readings = INCLUDED_IC | dict.fromkeys(EXCLUDED_SLIDES, 70)
    sheet = ["slide,a,b", *(f"{name},{ic},{ic * 1.25}" for name, ic in readings.items())]
    import_labels(write_lines(deployment, "blind.csv", sheet), ASSAY, SheetOptions())
    for round_ in (1, 2):
        unblinded = write_lines(deployment, "unblinded.csv", ["slide,c", "s0,90"])
        import_labels(unblinded, ASSAY, SheetOptions(round=round_), blind=False)
    return slides, issue_agreement_report(ASSAY)


def test_headline_statistic_uses_only_included_slides(deployment, reported):
    slides, _ = reported
    expected = compute_icc_2_1(
        np.array([[slides[name].value, ic * 1.125] for name, ic in INCLUDED_IC.items()])
    )
    headline = get_statistic(deployment, "algorithm_vs_mean")
    assert (headline["estimate"], headline["n"], headline["round"]) == (pytest.approx(expected.value), 6, 1)
    assert get_statistic(deployment, "readers")["n"] == 9
    assert get_statistic(deployment, "readers", stratum="site=north")["n"] == 7
    assert get_statistic(deployment, "algorithm_vs_mean", stratum="manually_edited")["n"] == 1


def test_each_excluded_slide_has_a_reason(deployment, reported):
    slides, report = reported
    expected = {
        "control": "a control",
        "awaited-control": "a control",
        "trained": "used for training",
        "calibrated": "used for calibration",
        "edited": "manual edit",
        "twin": "fits several slides",
        "unscored": "its scan is waiting",
        "unscanned": "no scan",
        "s0": "the read by c was not blind",
        slides["first-scan"].slide_id: "counts once",
    }
    rows = deployment.query_rows(
        f"SELECT * FROM agreement_left_out WHERE assay = '{ASSAY}' AND left_out_of !~ 'cut-off'"
    )
    assert {row["slide"] for row in rows} == set(expected)
    page = report.page.read_text()
    assert all(expected[row["slide"]] in row["reason"] and row["reason"] in page for row in rows)
    assert "ic_estimate: " in page
    assert "blind.csv" in page
    assert not any("more than one version" in sentence for sentence in report.answer)


def test_dagster_shows_the_headline_and_the_plot(deployment, reported):
    import dagster as dg

    latest = dg.AssetRecordsFilter(dg.AssetKey("agreement_report"), asset_partitions=[ASSAY])
    (record,) = open_instance().fetch_materializations(latest, limit=1).records
    metadata = record.asset_materialization.metadata
    assert metadata["headline"].value == reported[1].answer[0]
    assert metadata["plot"].value.startswith("![preview](data:image/png")


def test_every_report_is_kept_and_an_unchanged_one_is_not_issued_twice(deployment):
    assay = create_assay(deployment, "kept")
    rows = [f"s{i},{i},{i + i % 2}" for i in range(6)]
    import_labels(write_lines(deployment, "kept.csv", ["slide,a,b", *rows]), assay, SheetOptions())
    first = issue_agreement_report(assay)
    page, before = first.page.read_bytes(), get_statistic(deployment, "readers", assay=assay)["estimate"]
    assert (
        issue_agreement_report(assay, output_path=deployment.directory / "copy.html").page.read_bytes()
        == page
    )

    import_labels(write_lines(deployment, "kept.csv", ["slide,a", "s0,50"]), assay, SheetOptions())
    second = issue_agreement_report(assay)
    assert first.page.read_bytes() == page != second.page.read_bytes()
    assert get_statistic(deployment, "readers", assay=assay)["estimate"] < before
    assert len(deployment.query_rows(f"SELECT * FROM agreement_reports WHERE assay = '{assay}'")) == 2


def test_each_round_keeps_its_report_and_an_empty_report_replaces_none(deployment):
    assay = create_assay(deployment, "rounds")
    panel = write_lines(deployment, "panel.csv", ["slide,a,b", *(f"s{i},{i},{i + i % 2}" for i in range(6))])

    def list_rounds(view):
        condition = f"assay = '{assay}' AND statistic = 'icc_2_1' AND estimate IS NOT NULL"
        return {row["round"] for row in deployment.query_rows(f"SELECT round FROM {view} WHERE {condition}")}

    import_labels(panel, assay, SheetOptions(round=1))
    import_labels(write_lines(deployment, "one.csv", ["slide,a", "s1,30"]), assay, SheetOptions(round=2))
    assert "--round 2" in issue_agreement_report(assay).notes[0]
    assert "no figures" in issue_agreement_report(assay, round_=2).notes[-1]
    assert list_rounds("agreement") == list_rounds("agreement_by_round") == {1}

    import_labels(panel, assay, SheetOptions(round=2))
    issue_agreement_report(assay)
    assert (list_rounds("agreement"), list_rounds("agreement_by_round")) == ({2}, {1, 2})

    import_labels(panel, assay, SheetOptions(round=2), blind=False)
    issue_agreement_report(assay, round_=2)
    assert (list_rounds("agreement"), list_rounds("agreement_by_round")) == ({2}, {1, 2})


def test_invalid_arguments_raise_errors_with_a_remedy(deployment, reported):
    with pytest.raises(UsageError, match="labels import"):
        issue_agreement_report("22c3-dlbcl")
    with pytest.raises(UsageError, match="Its rounds: 1, 2"):
        issue_agreement_report(ASSAY, round_=3)
    with pytest.raises(UsageError, match=r"\.html or"):
        issue_agreement_report(ASSAY, output_path=deployment.directory / "blind.csv")


def test_demo_report_is_marked_synthetic_and_is_removed_with_the_demo(deployment, reported):
    slides = [DemoSlide(f"d{i}", LYMPHOMA, deployment.directory, truth=12 * i) for i in range(8)]
    report = create_synthetic_reader_report(slides)
    assert report.answer[0].startswith("SYNTHETIC")
    assert get_statistic(deployment, "readers", assay=LYMPHOMA)["synthetic"]
    erase_labels_and_reports([LYMPHOMA])
    assert not report.page.exists()
    for view in ("reader_score_history", "agreement_reports"):
        assays = {row["assay"] for row in deployment.query_rows(f"SELECT assay FROM {view}")}
        assert ASSAY in assays
        assert LYMPHOMA not in assays


@pytest.mark.parametrize(
    ("round_", "icc", "interval", "consistency", "kappa"),
    [
        (1, 0.5900, (0.51, 0.67), 0.6738, 0.6277),
        (2, 0.6677, (0.60, 0.73), 0.7359, 0.5433),
        (3, 0.9435, (0.93, 0.96), 0.9497, 0.8562),
    ],
)
def test_31_pathologists_give_the_reference_values(
    deployment, reference_data, round_, icc, interval, consistency, kappa
):
    assay = create_assay(deployment, "wang-2021")
    workbook = reference_data / "readers" / f"sp142-31-readers-round{round_}.xlsx"
    import_labels(workbook, assay, SheetOptions(round=round_))
    issue_agreement_report(assay)
    rows = [
        get_statistic(deployment, "readers", name, assay=assay)
        for name in ("icc_2_1", "icc_3_1", "fleiss_kappa")
    ]
    assert [round(row["estimate"], 4) for row in rows] == [icc, consistency, kappa]
    assert (round(rows[0]["ci_low"], 2), round(rows[0]["ci_high"], 2)) == interval


def test_18_pathologists_give_the_reference_end_of_the_onest_curve(deployment, reference_data):
    assay = create_assay(deployment, "reisenbichler-2020")
    sheet = reference_data / "readers" / "sp142-tnbc-18-readers.csv"
    import_labels(sheet, assay, SheetOptions(zero_one=ZeroOne.CATEGORY))
    issue_agreement_report(assay)
    assert round(get_statistic(deployment, "readers", "onest", assay=assay)["estimate"], 1) == 38.2
    assert get_statistic(deployment, "readers", assay=assay)["estimate"] is None


def test_label_moves_to_a_rescan_with_a_different_name(deployment):
    assay = create_assay(deployment, "rescans")
    scans = [
        deployment.score_slide(
            deployment.write_scan(f"scan-{number}", get_breast_slide(5, 200 + number)), assay
        )
        for number in range(3)
    ]
    import_labels(write_lines(deployment, "rescans.csv", ["slide,a", "scan-0,5"]), assay, SheetOptions())
    for earlier, later in pairwise(scans):
        supersede_slide(earlier.slide_id, later.slide_id, Author("A. Technician", "out of focus"))
    (label,) = deployment.query_rows("SELECT slide_id FROM reader_scores WHERE assay = 'rescans'")
    assert label["slide_id"] == scans[-1].slide_id
