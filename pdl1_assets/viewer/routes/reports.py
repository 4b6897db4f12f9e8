"""The stored reports. Only those that the database lists are served."""

from pathlib import Path

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.responses import FileResponse, HTMLResponse

from pdl1_assets.assays.loader import load_assays
from pdl1_assets.db import review, score_views
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.reports import list_reports
from pdl1_assets.services.review import qc
from pdl1_assets.store.experiments import get_experiment_report_path
from pdl1_assets.store.reports import get_reports_directory
from pdl1_assets.viewer.rendering import render_response, render_template
from pdl1_assets.viewer.report_status import (
    EXPLANATIONS,
    ReportStatus,
    get_accuracy_status,
    get_agreement_status,
)
from pdl1_assets.viewer.routes.decisions import review_lock
from pdl1_assets.viewer.routes.worklist import load_assays_in_use
from pdl1_assets.viewer.user_session import CurrentSession, UserSession

router = APIRouter()

NOT_FOUND = "There is no such report. It may have been erased with one of its slides."


@router.get("/reports")
def get_reports_page(request: Request, session: CurrentSession) -> Response:
    with begin_transaction() as db:
        reports = list_reports(db)
        assays = load_assays_in_use(db) | load_assays({row.assay for row in reports})
        agreement = [(row, get_agreement_status(db, row, assays.get(row.assay))) for row in reports]
        accuracy = [
            (row, get_accuracy_status(db, row.experiment))
            for row in review.list_experiments(db)
            if get_experiment_report_path(row.experiment).exists()
        ]
    values = {"agreement": agreement, "accuracy": accuracy, "assays": assays, "explanations": EXPLANATIONS}
    return render_response("reports.html", request, session, **values)


@router.get("/reports/agreement/{report_id}")
def get_agreement_report(report_id: int, request: Request, session: CurrentSession) -> Response:
    with begin_transaction() as db:
        report = next((row for row in list_reports(db) if row.report_id == report_id), None)
        if report is None or not (path := get_reports_directory(report.assay) / report.file_name).is_file():
            raise HTTPException(404, NOT_FOUND)
        status = get_agreement_status(db, report, load_assays([report.assay]).get(report.assay))
        score_views.record_score_views(db, score_views.list_agreement_report_slides(db, report_id), session)
    return _render_report(path, status, request, session)


@router.get("/reports/accuracy/{experiment}")
def get_accuracy_report(experiment: str, request: Request, session: CurrentSession) -> Response:
    with begin_transaction() as db:
        is_known = any(row.experiment == experiment for row in review.list_experiments(db))
        if not (is_known and get_experiment_report_path(experiment).is_file()):
            raise HTTPException(404, NOT_FOUND)
        status = get_accuracy_status(db, experiment)
        score_views.record_score_views(db, score_views.list_accuracy_report_slides(db, experiment), session)
    return _render_report(get_experiment_report_path(experiment), status, request, session)


@router.get("/data-docs/")
def get_data_docs(session: CurrentSession) -> Response:
    with review_lock:
        path = qc.build_data_docs()
    with begin_transaction() as db:
        score_views.record_score_views(db, score_views.list_data_docs_slides(db), session)
    return FileResponse(path)


def _render_report(path: Path, status: ReportStatus, request: Request, session: UserSession) -> Response:
    """Return the file at `path`, with a banner unless `status` is CURRENT."""
    html = path.read_text(encoding="utf-8")
    if status is not ReportStatus.CURRENT:
        banner = render_template(
            "report_banner.html", request, session, status=status, explanations=EXPLANATIONS
        )
        html = html.replace("<body>", f"<body>{banner}", 1)
    return HTMLResponse(html)
