"""The user's browser id and blind reading round from cookies, and their name from the proxy or a cookie."""

import secrets
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated
from urllib.parse import unquote

from fastapi import Depends, HTTPException, Request
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.score_views import Identity, record_score_views
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.errors import UsageError

MAX_COOKIE_LENGTH = 100
MAX_ROUND = 99
COOKIE_MAX_AGE_SECONDS = 400 * 24 * 3600


@dataclass(frozen=True)
class UserSession(Identity):
    blind_round: int | None
    """While it is set, every page that can show a score is refused."""
    may_review: bool = True
    may_sign: bool = True
    may_operate: bool = True

    def create_author(self, reason: str) -> Author:
        if not self.name:
            raise UsageError("Give your name first: it goes into the audit trail.")
        return Author(self.name, reason, self.authenticated)

    def record_views(self, slide_ids: Iterable[str]) -> None:
        """Record score views. Call this before sending a response with the scores of `slide_ids`."""
        with begin_transaction() as db:
            record_score_views(db, filter(str.isprintable, slide_ids), self)


class BlindSessionError(HTTPException):
    def __init__(self) -> None:
        super().__init__(
            403, "This page shows scores. A slide whose score you have seen can no longer be read blind."
        )


@dataclass
class BrowserIdMiddleware:
    """Sets the browser id on every response, since a report or an overlay can be the first one."""

    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        connection = HTTPConnection(scope)
        stored_id = _read_cookie(connection, "browser")
        browser_id = stored_id if stored_id.isascii() and stored_id.isalnum() else secrets.token_hex(8)
        connection.state.browser_id = browser_id
        cookie = (
            f"pdl1_browser={browser_id}; Max-Age={COOKIE_MAX_AGE_SECONDS}; Path=/; HttpOnly; SameSite=lax"
        )

        async def send_with_cookie(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).append("Set-Cookie", cookie)
            await send(message)

        await self.app(scope, receive, send_with_cookie)


def _read_cookie(connection: HTTPConnection, name: str) -> str:
    text = unquote(connection.cookies.get(f"pdl1_{name}", ""))
    return "".join(filter(str.isprintable, text)).strip()[:MAX_COOKIE_LENGTH]


async def get_session(request: Request) -> UserSession:
    round_ = _read_cookie(request, "blind_round")
    blind_round = min(max(int(round_) if round_.isdecimal() else 1, 1), MAX_ROUND) if round_ else None
    values = {"browser": request.state.browser_id, "blind_round": blind_round}
    if request.state.login:
        return UserSession(**vars(request.state.login), authenticated=True, **values)
    return UserSession(_read_cookie(request, "name"), authenticated=False, **values)


CurrentSession = Annotated[UserSession, Depends(get_session)]


async def _require_signer(session: CurrentSession) -> UserSession:
    if not session.may_sign:
        raise HTTPException(403, f"The login {session.name} may not sign: it is not in PDL1_SIGNERS.")
    return session


SigningSession = Annotated[UserSession, Depends(_require_signer)]


async def reject_blind_session(session: CurrentSession) -> None:
    if session.blind_round:
        raise BlindSessionError


def record_slide_view(slide_id: str, session: CurrentSession) -> None:
    session.record_views([slide_id])
