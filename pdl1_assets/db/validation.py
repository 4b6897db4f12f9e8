"""Acceptance criteria, and the validation results of agreement reports."""

from sqlalchemy import Connection

from pdl1_assets.db.bulk import copy_rows
from pdl1_assets.db.connection import execute_sql
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.validation import AcceptanceCriteria, CriteriaRecord, StudyHistory, Validation

_RESULT_COLUMNS = (
    *("cutoff", "concordance", "cases", "concordant_cases", "positive_cases", "negative_cases"),
    *(
        "discordant_positive_cases",
        "discordant_negative_cases",
        "cases_without_call",
        "cases_without_reference",
    ),
)


def add_criteria(db: Connection, assay: Assay, criteria: AcceptanceCriteria, author: Author) -> None:
    statement = """
        INSERT INTO recorded_criteria (assay, measure, criteria, recorded_by, reason)
        VALUES (:assay, :measure, :criteria, :person, :reason)
    """
    values = {"criteria": criteria.model_dump_json(), "person": author.person, "reason": author.reason}
    execute_sql(db, statement, assay=assay.name, measure=assay.measure, **values)


def delete_criteria(db: Connection, assays: list[str]) -> None:
    execute_sql(db, "DELETE FROM recorded_criteria WHERE assay = ANY(:assays)", assays=assays)


def get_criteria_record(db: Connection, assay: Assay) -> CriteriaRecord:
    """Return the criteria in force: the last recorded, or else the default ones."""
    statement = """
        SELECT criteria, recorded_by, recorded_at FROM recorded_criteria
        WHERE assay = :assay AND measure = :measure ORDER BY criteria_id DESC LIMIT 1
    """
    if row := execute_sql(db, statement, assay=assay.name, measure=assay.measure).first():
        return CriteriaRecord(AcceptanceCriteria(**row.criteria), row.recorded_by, row.recorded_at)
    return CriteriaRecord(AcceptanceCriteria(cutoffs=assay.scale.cutoffs))


def get_study_history(db: Connection, assay: Assay, round_: int) -> StudyHistory:
    """A report from before there were criteria counts as one with the default criteria."""
    reports_statement = """
        SELECT DISTINCT issued_at, criteria FROM reports LEFT JOIN report_validations USING (report_id)
        WHERE assay = :assay AND measure = :measure AND EXISTS (
            SELECT FROM report_figures
            WHERE report_id = reports.report_id AND starts_with(comparison, 'algorithm')
                AND estimate IS NOT NULL
        )
    """
    labels_statement = """
        SELECT case_key, min(imported_at), max(imported_at) FILTER (WHERE round = :round OR is_consensus)
        FROM matched_labels WHERE assay = :assay AND measure = :measure
        GROUP BY case_key HAVING bool_or(round = :round)
    """
    values = {"assay": assay.name, "measure": assay.measure}
    reports = [
        (row.issued_at, AcceptanceCriteria(**(row.criteria or {"cutoffs": assay.scale.cutoffs})))
        for row in execute_sql(db, reports_statement, **values)
    ]
    labels = execute_sql(db, labels_statement, round=round_, **values).all() if reports else []
    return StudyHistory(reports, {key: (first, last) for key, first, last in labels})


def add_validation(db: Connection, report_id: int, validation: Validation) -> None:
    record = validation.record
    shared = {
        "report_id": report_id,
        "outcome": str(validation.outcome),
        "criteria": record.criteria.model_dump_json(),
        "recorded_by": record.recorded_by,
        "recorded_at": record.recorded_at,
    }
    rows = (
        (*shared.values(), *(getattr(result, column) for column in _RESULT_COLUMNS))
        for result in validation.results
    )
    copy_rows(db, "report_validations", (*shared, *_RESULT_COLUMNS), rows)
