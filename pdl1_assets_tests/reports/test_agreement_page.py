from datetime import UTC, datetime

import pytest
from bs4 import BeautifulSoup

from pdl1_assets.analysis.agreement.cohort import assemble_cohort
from pdl1_assets.analysis.agreement.cohort_statistics import measure_cohort
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.domain.agreement import Comparison, Statistic
from pdl1_assets.domain.cohort import AgreementReport, Case, Read, ReportProvenance
from pdl1_assets.reports.agreement import messages
from pdl1_assets.reports.agreement.page import render_agreement_page
from pdl1_assets.reports.agreement.plots import Plots

MARKUP = "<b id=user>$x^{$ {{ 1 }}</b>"


def render_test_page(slides, *, assay="sp142-breast", scored=True):
    assay = load_assay(assay)
    cases = [
        Case(str(i), f"{MARKUP}{i}", site=MARKUP, score=i * 1.1 if scored else None) for i in range(slides)
    ]
    reads = [
        Read(str(i), f"{MARKUP}{reader}", "number", i + reader * (i % 3), i + reader * (i % 3), False, True)
        for i in range(slides)
        for reader in range(3)
    ]
    cohort = assemble_cohort(cases, reads, assay.scale.cutoffs)
    sources = ReportProvenance([{"File": MARKUP}], [], {"numpy": "2"}, [])
    figures = measure_cohort(cohort, assay.scale.cutoffs)
    report = AgreementReport(assay, 1, datetime.now(UTC), "0" * 64, cohort, figures, sources)
    return BeautifulSoup(render_agreement_page(Plots(report)), "html.parser")


def test_the_page_is_self_contained_and_escapes_user_text():
    page = render_test_page(12)
    assert page.select_one(".headline").text.startswith("Algorithm vs readers' mean: ICC(2,1) is 0.9")
    assert [image["alt"] for image in page("img")] == ["Scatter", "Bland-Altman", "Confusion table", "ONEST"]
    assert all(image["src"].startswith("data:image/png") for image in page("img"))
    assert not page.select("script, link, [href], #user")
    assert MARKUP in page.text
    assert "synthetic" not in str(page.body).lower()


def test_report_without_scores_renders_and_synthetic_notice_comes_first():
    page = render_test_page(12, assay="demo-breast", scored=False)
    assert page.select_one(".headline").text.startswith("Among the readers: ICC(2,1) is")
    assert page.main.text.strip().startswith("Synthetic data.")
    assert page.title.text.startswith("SYNTHETIC")


def test_too_few_slides_print_no_figure():
    page = render_test_page(4)
    assert "too few slides" in page.select_one(".headline").text
    assert not page.select("img, table.figures, .value:not(.none)")


@pytest.mark.parametrize(
    ("name", "value", "expected"), [("icc_2_1", 0.9999, "0.999"), ("onest", 99.99, "99.9%")]
)
def test_rounding_never_makes_agreement_perfect(name, value, expected):
    assert messages.format_statistic(value, Statistic(Comparison.READERS, name)) == expected


def test_rounding_never_lifts_a_score_to_a_cutoff():
    assert [messages.format_score(value) for value in (0.999, 0.29, 50)] == ["0.99%", "0.29%", "50%"]
