"""Render the Jinja templates."""

from functools import cache
from pathlib import Path
from typing import Any

from fastapi import Request
from fastapi.responses import HTMLResponse
from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pdl1_assets.domain import palette
from pdl1_assets.domain.cell_classes import CLASS_NAMES
from pdl1_assets.domain.cell_review import DEFAULT_SAMPLE_SIZE
from pdl1_assets.domain.measures import list_measures
from pdl1_assets.domain.quality import format_quantity
from pdl1_assets.domain.scores import format_interval
from pdl1_assets.viewer import messages
from pdl1_assets.viewer.user_session import UserSession

VIEWER_DIRECTORY = Path(__file__).parent
BLIND_PREFIX = "/blind"


@cache
def _create_environment(static_url: str) -> Environment:
    environment = Environment(
        loader=FileSystemLoader(VIEWER_DIRECTORY / "templates"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        messages=messages,
        measures=list_measures(),
        palette=palette,
        class_colors=dict(zip(CLASS_NAMES, palette.CLASS_COLORS, strict=True)),
        sample_size=DEFAULT_SAMPLE_SIZE,
        format_interval=format_interval,
        static_url=static_url,
    )
    environment.filters.update(
        format_score=messages.format_score,
        format_quantity=format_quantity,
        format_timestamp=messages.format_timestamp,
        format_message=messages.format_message,
    )
    return environment


def render_template(template: str, request: Request, session: UserSession, **values: Any) -> str:
    prefix = BLIND_PREFIX if request.url.path.startswith(f"{BLIND_PREFIX}/") else ""
    context = {
        "request": request,
        "session": session,
        "dagster_url": request.app.state.dagster_url,
        "list_url": f"{BLIND_PREFIX}/{session.blind_round}/" if session.blind_round else f"{prefix}/",
    }
    return _create_environment(f"{prefix}/static").get_template(template).render(context | values)


def render_response(template: str, request: Request, session: UserSession, **values: Any) -> HTMLResponse:
    return HTMLResponse(render_template(template, request, session, **values))
