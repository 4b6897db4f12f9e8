"""Behind a proxy, require a login, and confine readers to the blind pages."""

from dataclasses import dataclass

from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from pdl1_assets.orchestration.logins import AuthenticationError, authenticate_request
from pdl1_assets.settings import Settings
from pdl1_assets.viewer.rendering import BLIND_PREFIX

HEALTH_PATH = "/healthz"


@dataclass
class LoginGuardMiddleware:
    """Runs before routing, so that a new route is closed to readers unless it is below BLIND_PREFIX."""

    app: ASGIApp
    config: Settings

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        handler = self.app
        if scope["type"] != "lifespan" and (rejection := self._check_login(HTTPConnection(scope))):
            handler = rejection if scope["type"] == "http" else WebSocketClose()
        await handler(scope, receive, send)

    def _check_login(self, connection: HTTPConnection) -> Response | None:
        path = connection.scope["path"]
        connection.state.login = None
        if path == HEALTH_PATH:
            return None
        try:
            login = connection.state.login = authenticate_request(connection.headers, self.config)
        except AuthenticationError as error:
            return PlainTextResponse(str(error), 403)
        if login is None or login.may_review or f"{path}/".startswith(f"{BLIND_PREFIX}/"):
            return None
        if path == "/":
            return RedirectResponse(f"{BLIND_PREFIX}/")
        return PlainTextResponse(
            f"The login {login.name} is a reader's, and opens only the pages at {BLIND_PREFIX}/. "
            "An operator can add it to PDL1_REVIEWERS.",
            403,
        )
