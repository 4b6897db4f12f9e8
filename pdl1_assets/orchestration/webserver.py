"""Dagster's webserver behind a guard, since it has no login of its own and runs mutations on GET."""

import ipaddress
import sys
from contextlib import suppress
from urllib.parse import urlsplit

import uvicorn
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from pdl1_assets.orchestration.dagster_internals import create_webserver_app
from pdl1_assets.orchestration.instance import LOCATION, open_instance
from pdl1_assets.orchestration.logins import AuthenticationError, authenticate_request
from pdl1_assets.orchestration.metadata import VIEWER_REDIRECT_PATH
from pdl1_assets.settings import get_settings

HEALTH_PATH = "/server_info"


def run_webserver(host: str, port: int, code_socket: str) -> None:
    public_urls = (get_settings().viewer_url, get_settings().dagster_ui_url)
    allowed_hosts = {"localhost", host, *(urlsplit(url).hostname for url in public_urls if url)}
    with create_webserver_app(open_instance(), code_socket, LOCATION) as app:
        uvicorn.run(_add_request_guard(app, allowed_hosts), host=host, port=port, log_level="warning")


def _add_request_guard(app: ASGIApp, allowed_hosts: set[str | None]) -> ASGIApp:
    async def guard_request(scope: Scope, receive: Receive, send: Send) -> None:
        handler = app
        if scope["type"] != "lifespan" and (
            reason := _get_rejection_reason(HTTPConnection(scope), allowed_hosts)
        ):
            handler = PlainTextResponse(reason, 403) if scope["type"] == "http" else WebSocketClose()
        elif scope["type"] == "http" and scope["path"].startswith(VIEWER_REDIRECT_PATH):
            path = scope["path"].removeprefix(VIEWER_REDIRECT_PATH)
            handler = RedirectResponse(f"{get_settings().viewer_url.rstrip('/')}/{path}")
        await handler(scope, receive, send)

    return guard_request


def _get_rejection_reason(request: HTTPConnection, allowed_hosts: set[str | None]) -> str | None:
    host, origin = request.headers.get("host", ""), request.headers.get("origin")
    if not _is_allowed_host(host, allowed_hosts):
        return "This server does not answer to that name. To add one, use it in PDL1_DAGSTER_UI_URL."
    if request.scope["path"] != HEALTH_PATH and (reason := _check_operator_login(request)):
        return reason
    if origin is not None and origin.partition("://")[2] != host:
        return "Other sites' pages may not call this server."
    # A browser sends no Origin header for an image or a link.
    if request.scope.get("method") in ("GET", "HEAD") and "query" in request.query_params:
        return "Send GraphQL queries by POST." if "graphql" in request.scope["path"] else None
    return None


def _check_operator_login(request: HTTPConnection) -> str | None:
    try:
        login = authenticate_request(request.headers, get_settings())
    except AuthenticationError as error:
        return str(error)
    if login and not login.may_operate:
        return f"The Dagster UI is for operators, and the login {login.name} is not in PDL1_OPERATORS."
    return None


def _is_allowed_host(host: str, allowed_hosts: set[str | None]) -> bool:
    """IP addresses are always allowed, since DNS rebinding needs a host name."""
    with suppress(ValueError):
        name = urlsplit(f"//{host}").hostname
        return name in allowed_hosts or bool(ipaddress.ip_address(name or ""))
    return False


if __name__ == "__main__":
    run_webserver(sys.argv[1], int(sys.argv[2]), sys.argv[3])
