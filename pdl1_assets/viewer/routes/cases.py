"""A case's page, its printable report and its signature. An accession may contain `/`, so it is no path."""

from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from pdl1_assets.assays.loader import load_assays
from pdl1_assets.domain.cases import RULE_DESCRIPTIONS, CaseResult
from pdl1_assets.services.review import cases
from pdl1_assets.viewer.rendering import render_response
from pdl1_assets.viewer.routes.decisions import DecisionRequest
from pdl1_assets.viewer.routes.worklist import Text
from pdl1_assets.viewer.user_session import CurrentSession, SigningSession

router = APIRouter(prefix="/case")


class CaseSignRequest(DecisionRequest):
    accession: Text
    assay: str
    measure: str
    score: str


def _load_case_for_display(accession: Text, session: CurrentSession) -> list[CaseResult]:
    try:
        results = cases.load_case(accession)
    except cases.UnknownCaseError as error:
        raise HTTPException(404, str(error)) from None
    session.record_views({file.slide_id for result in results for file in result.files if file.slide_id})
    return results


DisplayedCase = Annotated[list[CaseResult], Depends(_load_case_for_display)]


@router.get("")
def get_case_page(results: DisplayedCase, request: Request, session: CurrentSession) -> Response:
    assays = load_assays({result.assay for result in results if result.assay})
    values = {"case": results[0], "results": results, "assays": assays, "rules": RULE_DESCRIPTIONS}
    return render_response("case.html", request, session, **values)


@router.get("/report")
def get_case_report(results: DisplayedCase) -> Response:
    return HTMLResponse(cases.render_case_report(results))


@router.post("/sign", status_code=204)
def sign_case(request: CaseSignRequest, session: SigningSession) -> None:
    cases.sign_case(
        request.accession,
        request.score,
        session.create_author(request.reason),
        assay=request.assay,
        measure=request.measure,
        version=request.version,
    )
