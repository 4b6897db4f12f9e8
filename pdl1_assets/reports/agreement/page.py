"""Render the agreement report as HTML."""

from pdl1_assets.domain import agreement
from pdl1_assets.domain.cohort import format_stratum
from pdl1_assets.reports.agreement import messages, tables, validation_messages
from pdl1_assets.reports.agreement.plots import Plots
from pdl1_assets.reports.templates import create_report_environment

MAX_NAMES_PER_REASON = 100


def render_agreement_page(plots: Plots) -> str:
    environment = create_report_environment()
    environment.globals.update(
        tables=tables,
        messages=messages,
        validation_messages=validation_messages,
        agreement=agreement,
        format_stratum=format_stratum,
    )
    return environment.get_template("agreement/page.html").render(
        report=plots.report,
        plots=plots,
        measure=plots.report.assay.primary_measure,
        max_names=MAX_NAMES_PER_REASON,
    )
