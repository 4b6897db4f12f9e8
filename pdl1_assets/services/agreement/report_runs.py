"""Run the agreement report job, and erase reports."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.cohort import count_reads_by_round
from pdl1_assets.db.connection import Connection, begin_transaction
from pdl1_assets.db.labels import delete_labels
from pdl1_assets.db.reports import delete_reports, get_latest_report, list_reports
from pdl1_assets.db.validation import delete_criteria
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.orchestration.partitions import assay_partitions
from pdl1_assets.orchestration.runs import erase_partition, run_job
from pdl1_assets.services.output_paths import validate_output_path
from pdl1_assets.store.atomic import remove_path, write_atomically
from pdl1_assets.store.reports import get_page_path, get_reports_directory


@dataclass(frozen=True)
class ReportResult:
    answer: list[str]
    page: Path
    notes: list[str]
    """Which round it covers if there are several, and whether an earlier report stays in the views."""


def issue_agreement_report(
    assay_name: str, *, measure: str | None = None, round_: int | None = None, output_path: Path | None = None
) -> ReportResult:
    """Store the report in the data directory, and copy it to `output_path` if that is given."""
    assay = load_assay(assay_name).add_review_measures().select_measure(measure)
    if output_path:
        validate_output_path(output_path, ".html", ".htm")
    config = {"round": round_, "measure": assay.measure}
    run_job("report_agreement", assay.name, {"ops": {"agreement_report": {"config": config}}})
    with begin_transaction() as db:
        report = get_latest_report(db, assay)
        if report is None:
            raise Pdl1Error(f"The reports of {assay.name} were removed while this one was being issued.")
        notes = _describe_rounds(db, assay)
    if output_path:
        with write_atomically(output_path) as temporary_path:
            shutil.copyfile(get_page_path(report), temporary_path)
    return ReportResult(report.answer, output_path or get_page_path(report), notes)


def _describe_rounds(db: Connection, assay: Assay) -> list[str]:
    reports = (row for row in list_reports(db, assay.name) if row.measure == assay.measure)
    newest = max(reports, key=lambda row: row.report_id)
    notes = [
        f"This report is of round {newest.round}. For round {round_} (blind reads: {read_count:,}), "
        f"add `--round {round_}`."
        for round_, read_count in count_reads_by_round(db, assay).items()
        if round_ != newest.round
    ]
    if not newest.latest:
        notes.append("This report has no figures, so the view `agreement` keeps the earlier report.")
    return notes


def erase_labels_and_reports(assays: list[str]) -> None:
    with begin_transaction() as db:
        delete_labels(db, assays)
        delete_reports(db, assays)
        delete_criteria(db, assays)
    for assay in assays:
        erase_partition(assay, assay_partitions)
        remove_path(get_reports_directory(assay))
