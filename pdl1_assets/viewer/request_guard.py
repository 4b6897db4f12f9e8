"""Reject cross-site requests. Any web page can send them, to loopback or with a browser's login."""

import re
from dataclasses import dataclass
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
MAX_BODY_BYTES = 2**20
DEFAULT_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data: blob:; "
        "worker-src blob:; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    # The Back button must show neither an old score, nor any score to a blind reader.
    "Cache-Control": "no-store",
}


@dataclass
class RequestGuardMiddleware:
    app: ASGIApp
    public_url: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in DEFAULT_HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        rejection = (
            self._check_request(scope["method"], Headers(scope=scope)) if scope["type"] == "http" else None
        )
        await (rejection or self.app)(scope, receive, send_with_headers)

    def _check_request(self, method: str, headers: Headers) -> PlainTextResponse | None:
        public = urlsplit(self.public_url.lower())
        public_host = public.netloc.removesuffix(":443" if public.scheme == "https" else ":80")
        host = headers.get("host", "").lower()
        is_loopback = LOOPBACK.fullmatch(host)
        if not is_loopback and host not in (public_host, public.netloc):
            return PlainTextResponse("Unknown host name. Put the viewer's address in PDL1_VIEWER_URL.", 403)
        if method in ("GET", "HEAD"):
            return None
        allowed_origins = [f"{public.scheme}://{public_host}", *([f"http://{host}"] if is_loopback else [])]
        if headers.get("origin") not in allowed_origins:
            return PlainTextResponse("Changes are accepted only from the viewer's own pages.", 403)
        if "transfer-encoding" in headers or int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return PlainTextResponse(
                f"A request needs a Content-Length of at most {MAX_BODY_BYTES >> 20} MB.", 413
            )
        return None
