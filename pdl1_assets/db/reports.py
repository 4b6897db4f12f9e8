"""Issued agreement reports and their statistics."""

from datetime import datetime
from typing import Any

from sqlalchemy import Connection

from pdl1_assets.db.bulk import copy_rows
from pdl1_assets.db.connection import execute_sql
from pdl1_assets.db.validation import add_validation
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.cohort import AgreementReport, IssuedReport

_FIGURE_COLUMNS = (
    "stratum",
    "comparison",
    "statistic",
    "cutoff",
    "reader",
    "estimate",
    "ci_low",
    "ci_high",
    "n",
    "reason",
)


def get_latest_report(db: Connection, assay: Assay) -> IssuedReport | None:
    statement = """
        SELECT assay, fingerprint, answer, file_name FROM reports
        WHERE assay = :assay AND measure = :measure ORDER BY report_id DESC LIMIT 1
    """
    row = execute_sql(db, statement, assay=assay.name, measure=assay.measure).mappings().first()
    return IssuedReport(**row) if row else None


def list_reports(db: Connection, assay: str | None = None) -> list[Any]:
    """Rows of agreement_reports with `input_fingerprint`, the latest of each round first."""
    statement = """
        SELECT agreement_reports.*, input_fingerprint FROM agreement_reports JOIN reports USING (report_id)
        WHERE reports.assay = coalesce(:assay, reports.assay)
        ORDER BY latest_in_round DESC, report_id DESC
    """
    return list(execute_sql(db, statement, assay=assay))


def have_experiment_inputs_changed(db: Connection, experiment: str, issued_at: datetime) -> bool:
    """Whether labels of its round were imported after `issued_at`, or a result that it used was replaced."""
    statement = """
        SELECT EXISTS (
            SELECT FROM labels JOIN label_imports USING (import_id) JOIN experiments USING (assay)
            WHERE experiment = :experiment AND round::text = definition ->> 'round'
                AND imported_at > :issued_at
        ) OR EXISTS (
            SELECT FROM experiment_slides AS slides, jsonb_each_text(fingerprints) AS used
            WHERE experiment = :experiment AND left_out IS NULL AND NOT EXISTS (
                SELECT FROM results
                WHERE slide_id = slides.slide_id AND asset = used.key AND fingerprint = used.value
            )
        )
    """
    return bool(execute_sql(db, statement, experiment=experiment, issued_at=issued_at).scalar())


def add_report(db: Connection, report: AgreementReport, issued: IssuedReport, input_fingerprint: str) -> None:
    statement = """
        INSERT INTO reports (
            assay, measure, synthetic, round, fingerprint, issued_at, answer, file_name, input_fingerprint
        ) VALUES (
            :assay, :measure, :synthetic, :round, :fingerprint, :issued_at, :answer, :file_name, :inputs
        )
        RETURNING report_id
    """
    values = {"measure": report.assay.measure, "synthetic": report.is_synthetic, "round": report.round}
    report_id = execute_sql(
        db, statement, issued_at=report.issued_at, inputs=input_fingerprint, **values, **vars(issued)
    ).scalar_one()
    figures = (
        (
            report_id,
            stratum,
            str(s.comparison),
            s.name,
            s.cutoff,
            s.reader,
            e.value,
            e.ci_low,
            e.ci_high,
            e.n,
            e.reason,
        )
        for stratum, figures in report.figures.items()
        for s, e in figures.items()
    )
    copy_rows(db, "report_figures", ("report_id", *_FIGURE_COLUMNS), figures)
    omissions = ((report_id, slide, str(scope), reason) for slide, scope, reason in report.cohort.left_out)
    copy_rows(db, "report_omissions", ("report_id", "slide", "left_out_of", "reason"), omissions)
    if report.validation:
        add_validation(db, report_id, report.validation)


def delete_reports(db: Connection, assays: list[str]) -> None:
    execute_sql(db, "DELETE FROM reports WHERE assay = ANY(:assays)", assays=assays)


def get_report_id(db: Connection, report: IssuedReport) -> int:
    statement = "SELECT max(report_id) FROM reports WHERE assay = :assay AND file_name = :file_name"
    return int(execute_sql(db, statement, assay=report.assay, file_name=report.file_name).scalar_one())
