"""The validation study, from scans and sheets to the views and the page."""

import re
import warnings

import numpy as np
import pandas as pd
import pingouin
import pytest
from bs4 import BeautifulSoup

from pdl1_assets.domain.labels import SheetOptions
from pdl1_assets.services.agreement.report_runs import issue_agreement_report
from pdl1_assets.services.labels.importing import import_labels
from pdl1_assets_tests.deployment import get_breast_slide, get_lymphoma_slide

ASSAY = "sp142-breast"
PAINTED_IC = [0, 0.2, 0.4, 3, 5, 8]
OFFSET = 2
SCANNERS = {"First": 0, "<b>Second": OFFSET}


def query_figures(deployment, condition, view="agreement"):
    return deployment.query_rows(f"SELECT * FROM {view} WHERE assay = '{ASSAY}' AND {condition}")


@pytest.fixture(scope="module")
def paired_scores(deployment):
    """Score six slides on two scanners, the second of which shows `OFFSET` points more stain."""
    rows = [
        f"s{index}-{offset}.svs,s{index},A{index},{scanner}"
        for scanner, offset in SCANNERS.items()
        for index in range(len(PAINTED_IC))
    ]
    (deployment.directory / "manifest.csv").write_text("\n".join(["file,name,accession,scanner", *rows]))
    assert deployment.run_cli("manifest", "import", "manifest.csv").returncode == 0
    return np.array(
        [
            [
                deployment.score_slide(
                    deployment.write_scan(f"s{index}-{offset}", get_breast_slide(ic + offset, index, 448))
                ).value
                for index, ic in enumerate(PAINTED_IC)
            ]
            for offset in SCANNERS.values()
        ]
    )


def test_paired_scans_recover_the_offset_without_labels(deployment, paired_scores):
    report = issue_agreement_report(ASSAY)
    (row,) = query_figures(deployment, "comparison = 'between_scanners' AND statistic = 'mean_difference'")
    assert (row["stratum"], row["n"]) == ("<b>Second minus First", 6)
    assert row["estimate"] == pytest.approx(np.diff(paired_scores, axis=0).mean())
    assert row["ci_low"] > 0
    page = BeautifulSoup(report.page.read_text(), "html.parser")
    assert page.select_one(".headline").text.startswith("Paired automatic scores, <b>Second minus First")
    assert len(page.select(".paired-scans img")) == 1


def test_study_follows_its_recorded_criteria_and_every_report_stays_in_sql(deployment, paired_scores):
    def run_study(*options):
        if options:
            recorded = deployment.run_cli("report", "criteria", "--assay", ASSAY, "--by", "Ana", *options)
            assert recorded.returncode == 0
        page = BeautifulSoup(issue_agreement_report(ASSAY).page.read_text(), "html.parser")
        (result,) = query_figures(deployment, "latest", "validation_results")
        assert "Signature" in page.select_one(".sign-off").text
        return (
            result["outcome"],
            page.select_one(".outcome b").text,
            result["concordant_cases"],
            result["cases"],
        )

    rows = [f"s{index},20,{ic + 1},{ic}" for index, ic in enumerate(PAINTED_IC)]
    (deployment.directory / "reads.csv").write_text("\n".join(["slide,a,b,Consensus IC", *rows]))
    imported = deployment.run_cli("labels", "import", "reads.csv", "--assay", ASSAY)
    assert "Readers: a, b. Consensus labels: 6." in imported.stdout
    counts = ("--min-positive-cases", 2, "--min-negative-cases", 3)
    assert run_study(*counts) == ("pass", "PASS", 6, 6)

    biases = query_figures(
        deployment, "comparison = 'algorithm_vs_consensus' AND statistic = 'mean_difference'"
    )
    first, second = (paired_scores - PAINTED_IC).mean(axis=1)
    assert {row["stratum"]: row["estimate"] for row in biases} == pytest.approx(
        {"all": first, "scanner=First": first, "scanner=<b>Second": second}
    )
    assert {row["reader"] for row in query_figures(deployment, "reader IS NOT NULL")} == {"a", "b"}

    for scanner_offset in SCANNERS.values():
        (slide,) = deployment.query_rows(
            f"SELECT slide_id FROM slide_status WHERE path ~ 's5-{scanner_offset}'"
        )
        deployment.run_cli("qc", "hold", slide["slide_id"], "--by", "Ana", "--reason", "folded")
    assert run_study() == ("fail", "FAIL", 5, 6)
    assert run_study(*counts, "--min-concordance", 80) == ("post_hoc", "NOT VALIDATED", 5, 6)
    headlines = "(stratum, comparison, statistic) = ('all', 'algorithm_vs_consensus', 'icc_2_1')"
    assert sorted(row["n"] for row in query_figures(deployment, headlines, "agreement_history")) == [5, 5, 6]
    assert [
        row["min_concordance"] for row in query_figures(deployment, "in_force", "acceptance_criteria")
    ] == [80]


@pytest.mark.parametrize(
    "option",
    [("--cutoff", 7), ("--min-concordance", 0), ("--min-concordance", "nan"), ("--min-positive-cases", 0)],
)
def test_invalid_criteria_are_refused(deployment, option):
    result = deployment.run_cli("report", "criteria", "--assay", ASSAY, "--by", "Ana", *option)
    assert (result.returncode, option[0] in result.stderr) == (2, True)


def test_within_reader_figures_of_31_pathologists_match_pingouin(deployment, reference_data):
    deployment.write_assay("wang-2021", f'extends = "{ASSAY}"')
    for round_ in (1, 2, 3):
        workbook = reference_data / "readers" / f"sp142-31-readers-round{round_}.xlsx"
        import_labels(workbook, "wang-2021", SheetOptions(round=round_))
    issue_agreement_report("wang-2021")
    reads = pd.DataFrame(
        deployment.query_rows(
            "SELECT slide, reader, round, value FROM reader_scores WHERE assay = 'wang-2021'"
        )
    )
    figures = deployment.query_rows(
        "SELECT * FROM agreement WHERE comparison = 'within_reader' AND statistic = 'icc_2_1'"
    )
    assert len(figures) == 31 * 4
    for row in figures:
        rounds = (1, 2, 3) if row["stratum"] == "all" else map(int, row["stratum"].split("=")[1].split(","))
        own_reads = reads[(reads.reader == row["reader"]) & reads["round"].isin(list(rounds))]
        with warnings.catch_warnings(action="ignore"):
            expected = pingouin.intraclass_corr(own_reads, "slide", "round", "value", nan_policy="omit").iloc[
                1
            ]
        assert row["estimate"] == pytest.approx(expected["ICC"])
        assert [row["ci_low"], row["ci_high"]] == pytest.approx(expected["CI95"], abs=0.0051)


def test_reviewed_score_has_its_own_stratum_and_cps_is_no_percentage(deployment):
    assay = "22c3-cps"
    deployment.score_slide(deployment.write_scan("gastric", get_lymphoma_slide(40)), assay)
    (deployment.directory / "cps.csv").write_text("slide,consensus\ngastric,40")
    deployment.run_cli("labels", "import", "cps.csv", "--assay", assay)

    def run_study():
        page = BeautifulSoup(issue_agreement_report(assay).page.read_text(), "html.parser")
        condition = f"assay = '{assay}' AND comparison = 'algorithm_vs_consensus' AND n > 0"
        strata = {
            row["stratum"] for row in deployment.query_rows(f"SELECT * FROM agreement WHERE {condition}")
        }
        (result,) = deployment.query_rows(
            f"SELECT * FROM validation_results WHERE assay = '{assay}' AND latest AND cutoff = 1"
        )
        return page.main.text, strata, result["cases_without_call"]

    assert "reviewed" not in run_study()[1]
    sample = deployment.directory / "sample.csv"
    deployment.run_cli("cells", "sample", "gastric", "--to", sample)
    pd.read_csv(sample).assign(cell_class="tumor").to_csv(sample, index=False)
    assert deployment.run_cli("cells", "import", "gastric", sample, "--by", "Ana").returncode == 0
    text, strata, cases_without_call = run_study()
    assert (strata, cases_without_call) == ({"reviewed"}, 0)
    assert "CPS 10" in text
    assert not re.search(r"(?<![\d.])(1|10|20|40)%", text)
