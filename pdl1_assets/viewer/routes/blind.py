"""Blind reading. No response below /blind/ holds a score, a flag, an overlay or another reader's label."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Depends, HTTPException, Path, Request, Response
from fastapi.responses import RedirectResponse
from pydantic import BaseModel, StringConstraints

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.labels import list_reader_spellings
from pdl1_assets.db.score_views import assign_anonymous_views
from pdl1_assets.db.worklist import PAGE_SIZE, query_reading_list
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.formats.written_score import parse_score
from pdl1_assets.services.labels.viewer_reads import get_reading_state, save_read
from pdl1_assets.viewer.rendering import BLIND_PREFIX, render_response
from pdl1_assets.viewer.review import require_slide
from pdl1_assets.viewer.routes import images
from pdl1_assets.viewer.routes.images import LoadedSlide, describe_image
from pdl1_assets.viewer.routes.worklist import SearchQuery, load_assays_in_use
from pdl1_assets.viewer.user_session import COOKIE_MAX_AGE_SECONDS, MAX_ROUND, CurrentSession, UserSession

router = APIRouter(prefix=BLIND_PREFIX)
router.include_router(images.router, prefix="/{round_}")

Round = Annotated[int, Path(ge=1, le=MAX_ROUND)]


class ReadRequest(BaseModel):
    score: Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=40)]
    seen_elsewhere: bool = False
    replaces: str | None = None


def _require_reader(session: CurrentSession, slide_id: str) -> None:
    if not session.name:
        raise UsageError("Reload the page and give your name to enter a score.")
    _get_patient_slide(slide_id)


def _get_patient_slide(slide_id: str) -> Any:
    with begin_transaction() as db:
        heading = require_slide(db, slide_id)
    if heading.control_role:
        raise HTTPException(404, "This slide is a control. Only patients' slides are read blind.")
    return heading


def _render_blind_page(
    template: str, request: Request, session: UserSession, round_: int, **values: Any
) -> Response:
    """Render `template`, or the name form if no name is set, and set the blind-round cookie."""
    template = template if session.name else "blind/start.html"
    response = render_response(template, request, replace(session, blind_round=round_), **values)
    response.set_cookie("pdl1_blind_round", str(round_), COOKIE_MAX_AGE_SECONDS)
    return response


@router.get("/")
def get_start_page(request: Request, session: CurrentSession) -> Response:
    return render_response("blind/start.html", request, session)


@router.post("/name", status_code=204)
def register_name(session: CurrentSession) -> None:
    with begin_transaction() as db:
        assign_anonymous_views(db, session)


@router.get("")
@router.get("/{round_:int}")
def append_slash(request: Request) -> Response:
    return RedirectResponse(f"{request.url.path}/")


@router.get("/{round_}/")
def get_reading_list(
    round_: Round, search: SearchQuery, request: Request, session: CurrentSession
) -> Response:
    with begin_transaction() as db:
        listing = query_reading_list(
            db, search, list_reader_spellings(db, session.name), round_, load_assays_in_use(db)
        )
        values = {
            "listing": listing,
            "search": search,
            "assays": load_assays_in_use(db),
            "page_size": PAGE_SIZE,
        }
    return _render_blind_page("blind/list.html", request, session, round_, **values)


@router.get("/{round_}/slides/{slide_id}")
def get_slide_page(
    round_: Round, loaded_slide: LoadedSlide, request: Request, session: CurrentSession
) -> Response:
    heading = _get_patient_slide(loaded_slide[0].slide_id)
    with begin_transaction() as db:
        state = get_reading_state(db, heading.slide_id, session, round_)
    values = {"slide": heading, "assay": load_assay(heading.assay), "image": describe_image(*loaded_slide)}
    return _render_blind_page("blind/slide.html", request, session, round_, state=state, **values)


@router.post("/{round_}/slides/{slide_id}/preview", dependencies=[Depends(_require_reader)])
def preview_read(
    round_: Round, read: ReadRequest, loaded_slide: LoadedSlide, session: CurrentSession
) -> dict[str, Any]:
    """Return what saving `read` would store, for the confirmation dialog."""
    slide, _ = loaded_slide
    with begin_transaction() as db:
        state = get_reading_state(db, slide.slide_id, session, round_)
    return {
        "score": str(parse_score(read.score, load_assay(slide.assay))),
        "reader": session.name,
        "replaces": state.current_text,
        "isBlind": state.is_blind and not read.seen_elsewhere,
    }


@router.post("/{round_}/slides/{slide_id}/read", status_code=204, dependencies=[Depends(_require_reader)])
def store_read(round_: Round, read: ReadRequest, loaded_slide: LoadedSlide, session: CurrentSession) -> None:
    save_read(
        loaded_slide[0],
        session,
        round_,
        read.score,
        replaces=read.replaces,
        seen_elsewhere=read.seen_elsewhere,
    )
