"""Hold, override and sign. Each goes through the same API, assets and audit trail as the CLI."""

from collections.abc import Iterator
from contextlib import contextmanager
from threading import Lock

from fastapi import APIRouter
from pydantic import BaseModel

from pdl1_assets.domain.decisions import ConflictError
from pdl1_assets.services.review import qc
from pdl1_assets.services.review.decisions import override_holds
from pdl1_assets.viewer.review import Review, load_review
from pdl1_assets.viewer.user_session import CurrentSession, SigningSession

router = APIRouter(prefix="/slides/{slide_id}")

review_lock = Lock()


class VersionedRequest(BaseModel):
    version: str


class DecisionRequest(VersionedRequest):
    reason: str


class SignRequest(DecisionRequest):
    percent: str | float
    measure: str | None = None


@contextmanager
def require_version(slide_id: str, request: VersionedRequest) -> Iterator[Review]:
    with review_lock:
        review = load_review(slide_id)
        if review.version != request.version:
            raise ConflictError(
                "This slide changed while you had it open. Check its new state, then try again."
            )
        yield review


@router.post("/hold", status_code=204)
def hold_slide(slide_id: str, decision: DecisionRequest, session: CurrentSession) -> None:
    with require_version(slide_id, decision):
        qc.hold_slide(slide_id, session.create_author(decision.reason))


@router.post("/override", status_code=204)
def override_slide_holds(slide_id: str, decision: DecisionRequest, session: CurrentSession) -> None:
    with require_version(slide_id, decision) as review:
        score_id = review.score.score_id if review.score else None
        override_holds(slide_id, review.liftable_holds, score_id, session.create_author(decision.reason))


@router.post("/sign", status_code=204)
def sign_slide(slide_id: str, request: SignRequest, session: SigningSession) -> None:
    with require_version(slide_id, request) as review:
        signature = review.signatures.get(request.measure or review.assay.measure)
        author, replaces = (
            session.create_author(request.reason),
            signature.signature_id if signature else None,
        )
        qc.sign_score(slide_id, request.percent, author, measure=request.measure, replaces=replaces)
