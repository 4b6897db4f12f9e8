"""The list of slides."""

from typing import Annotated

from fastapi import APIRouter, Depends, Query, Request, Response

from pdl1_assets.assays.loader import load_assays
from pdl1_assets.db.connection import Connection, begin_transaction
from pdl1_assets.db.score_views import record_score_views
from pdl1_assets.db.worklist import (
    PAGE_SIZE,
    Group,
    Listing,
    Search,
    list_rejected_inbox_files,
    list_worklist_assays,
    query_worklist,
)
from pdl1_assets.domain.assay import Assay
from pdl1_assets.viewer.rendering import render_response
from pdl1_assets.viewer.user_session import CurrentSession, UserSession

router = APIRouter()
Text = Annotated[str, Query(max_length=300, pattern=r"^[^\x00]*$")]


async def _parse_search(
    q: Text = "", assay: Text = "", batch: Text = "", page: Annotated[int, Query(ge=1, le=10**6)] = 1
) -> Search:
    return Search(q.strip(), assay, batch, page)


SearchQuery = Annotated[Search, Depends(_parse_search)]


@router.get("/")
def get_worklist_page(
    search: SearchQuery, request: Request, session: CurrentSession, show: Group = "all"
) -> Response:
    with begin_transaction() as db:
        assays = load_assays_in_use(db)
        listing = list_slides_for_display(db, session, search, show, assays)
        rejected_files = list_rejected_inbox_files(db)
    values = {"listing": listing, "search": search, "show": show, "assays": assays, "page_size": PAGE_SIZE}
    return render_response("worklist.html", request, session, rejected_files=rejected_files, **values)


def load_assays_in_use(db: Connection) -> dict[str, Assay]:
    return load_assays(list_worklist_assays(db))


def list_slides_for_display(
    db: Connection, session: UserSession, search: Search, group: Group, assays: dict[str, Assay]
) -> Listing:
    """Return one page of the worklist, and record that `session` has viewed its scores."""
    listing = query_worklist(db, search, group, assays)
    record_score_views(db, (row["slide_id"] for row in listing.rows if row["reveals_score"]), session)
    return listing
