"""Create the FastAPI application."""

from fastapi import Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import PlainTextResponse
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException

from pdl1_assets.domain.errors import InputError, Pdl1Error, UsageError
from pdl1_assets.settings import get_settings
from pdl1_assets.viewer.login_guard import HEALTH_PATH, LoginGuardMiddleware
from pdl1_assets.viewer.rendering import BLIND_PREFIX, VIEWER_DIRECTORY, render_response
from pdl1_assets.viewer.request_guard import RequestGuardMiddleware
from pdl1_assets.viewer.routes import (
    annotations,
    batches,
    blind,
    cases,
    cell_review,
    decisions,
    images,
    reports,
    results,
    slide,
    worklist,
)
from pdl1_assets.viewer.user_session import (
    BlindSessionError,
    BrowserIdMiddleware,
    get_session,
    record_slide_view,
    reject_blind_session,
)


def create_app(dagster_url: str) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.dagster_url = dagster_url.rstrip("/")
    app.add_middleware(BrowserIdMiddleware)
    app.add_middleware(LoginGuardMiddleware, config=get_settings())
    app.add_middleware(RequestGuardMiddleware, public_url=get_settings().viewer_url)
    for prefix in ("", BLIND_PREFIX):
        app.mount(f"{prefix}/static", _RevalidatedStaticFiles(directory=VIEWER_DIRECTORY / "static"))
    app.add_api_route(HEALTH_PATH, _get_health)
    for router in (blind.router, images.router):
        app.include_router(router)
    for router in (slide.router, results.router, decisions.router, annotations.router, cell_review.router):
        app.include_router(router, dependencies=[Depends(reject_blind_session), Depends(record_slide_view)])
    # These routes show the scores of several slides, so each records the views itself.
    for router in (worklist.router, batches.router, cases.router, reports.router):
        app.include_router(router, dependencies=[Depends(reject_blind_session)])
    for error in (HTTPException, RequestValidationError, Pdl1Error, Exception):
        app.add_exception_handler(error, _handle_error)
    return app


class _RevalidatedStaticFiles(StaticFiles):
    def file_response(self, *arguments, **options) -> Response:  # type: ignore[no-untyped-def]
        response = super().file_response(*arguments, **options)
        response.headers["Cache-Control"] = "no-cache"
        return response


async def _get_health() -> dict[str, str]:
    return {"status": "ok"}


async def _handle_error(request: Request, error: Exception) -> Response:
    match error:
        case HTTPException(status_code=404) if "route" not in request.scope:
            status, message = 404, "There is no page at this address."
        case HTTPException():
            status, message = error.status_code, error.detail
        case RequestValidationError():
            status, message = 400, " ".join(f"{e['loc'][-1]}: {e['msg']}." for e in error.errors()[:3])
        case Pdl1Error():
            status, message = 400 if isinstance(error, UsageError | InputError) else 409, str(error)
        case _:
            status, message = 500, "Something went wrong in the viewer. The log of `pdl1 up` has the details."
    if "text/html" not in request.headers.get("accept", ""):
        return PlainTextResponse(message, status)
    values = {"code": status, "message": message, "is_blind_session": isinstance(error, BlindSessionError)}
    response = render_response("problem.html", request, await get_session(request), **values)
    response.status_code = status
    return response
