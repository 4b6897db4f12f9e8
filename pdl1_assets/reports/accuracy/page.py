"""Render the accuracy report as HTML."""

from pdl1_assets.reports.accuracy import messages, plots
from pdl1_assets.reports.accuracy.contents import AccuracyReport
from pdl1_assets.reports.templates import create_report_environment


def render_accuracy_page(report: AccuracyReport) -> str:
    template = create_report_environment().get_template("accuracy/page.html")
    return template.render(report=report, plots=plots, messages=messages)
