"""Whether an issued report still matches the labels and scores."""

from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from pdl1_assets.db.connection import Connection
from pdl1_assets.db.reports import have_experiment_inputs_changed
from pdl1_assets.domain.assay import Assay
from pdl1_assets.services.agreement.report_builder import compute_input_fingerprint
from pdl1_assets.store.experiments import get_experiment_report_path


class ReportStatus(StrEnum):
    CURRENT = "Current"
    OUTDATED = "Outdated"
    UNKNOWN = "May be outdated"
    SUPERSEDED = "Superseded"
    EMPTY = "No figures"


EXPLANATIONS = {
    ReportStatus.OUTDATED: "Labels, scores or criteria have changed since this report was issued.",
    ReportStatus.UNKNOWN: "The inputs of this report cannot be compared with the current labels and scores.",
    ReportStatus.SUPERSEDED: "A later report of this round replaces this one.",
    ReportStatus.EMPTY: "This report has too few reads for any figure, and replaces no earlier report.",
}


def get_agreement_status(db: Connection, report: Any, assay: Assay | None) -> ReportStatus:
    """`report` is a row of `list_reports`. `assay` is None if its file cannot be loaded."""
    if not report.latest_in_round:
        return ReportStatus.SUPERSEDED if report.has_figures else ReportStatus.EMPTY
    assay = assay and assay.add_review_measures()
    if assay is None or report.measure not in assay.scales or report.input_fingerprint is None:
        return ReportStatus.UNKNOWN
    assay = assay.select_measure(report.measure)
    is_current = report.input_fingerprint == compute_input_fingerprint(db, assay, report.round)
    return ReportStatus.CURRENT if is_current else ReportStatus.OUTDATED


def get_accuracy_status(db: Connection, experiment: str) -> ReportStatus:
    issued_at = datetime.fromtimestamp(get_experiment_report_path(experiment).stat().st_mtime, UTC)
    has_changed = have_experiment_inputs_changed(db, experiment, issued_at)
    return ReportStatus.OUTDATED if has_changed else ReportStatus.CURRENT
