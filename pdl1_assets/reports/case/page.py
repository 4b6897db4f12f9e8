"""Render a case report as HTML."""

from collections.abc import Mapping
from datetime import UTC, datetime

from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.cases import RULE_DESCRIPTIONS, CaseResult
from pdl1_assets.domain.measures import list_measures
from pdl1_assets.domain.scores import format_interval
from pdl1_assets.reports import formatting
from pdl1_assets.reports.templates import create_report_environment

CONTROL_DESCRIPTIONS = {"passed": "Passed", "none": "No positive control", "overridden": "Overridden"}


def render_case_page(results: list[CaseResult], assays: Mapping[str, Assay]) -> str:
    environment = create_report_environment()
    environment.filters.update(
        format_score=formatting.format_score,
        format_timestamp=formatting.format_timestamp,
        format_message=formatting.format_message,
    )
    return environment.get_template("case/page.html").render(
        case=results[0],
        results=results,
        assays=assays,
        measures=list_measures(),
        rules=RULE_DESCRIPTIONS,
        controls=CONTROL_DESCRIPTIONS,
        format_interval=format_interval,
        get_measure_label=formatting.get_measure_label,
        printed_at=datetime.now(UTC),
    )
