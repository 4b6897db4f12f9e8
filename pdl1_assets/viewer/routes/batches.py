"""Staining runs, with their controls."""

from dataclasses import replace

from fastapi import APIRouter, HTTPException, Request, Response

from pdl1_assets.db.batches import list_batch_controls, list_batches
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.worklist import PAGE_SIZE
from pdl1_assets.services.review import qc
from pdl1_assets.viewer.rendering import render_response
from pdl1_assets.viewer.routes.worklist import SearchQuery, list_slides_for_display, load_assays_in_use
from pdl1_assets.viewer.user_session import CurrentSession

router = APIRouter()


@router.get("/batches")
def get_batches_page(search: SearchQuery, request: Request, session: CurrentSession) -> Response:
    with begin_transaction() as db:
        batches, assays = list_batches(db), load_assays_in_use(db)
    return render_response(
        "batches.html", request, session, batches=batches, assays=assays, search=search, page_size=PAGE_SIZE
    )


@router.get("/batch")
def get_batch_page(search: SearchQuery, request: Request, session: CurrentSession) -> Response:
    with begin_transaction() as db:
        if not (batches := list_batches(db, search.batch)):
            raise HTTPException(404, "There is no such batch. A slide's batch comes from the manifest.")
        assays = load_assays_in_use(db)
        listing = list_slides_for_display(db, session, replace(search, assay=""), "all", assays)
        controls = list_batch_controls(db, search.batch)
    values = {"listing": listing, "search": search, "assays": assays, "page_size": PAGE_SIZE}
    return render_response("batch.html", request, session, batch=batches[0], controls=controls, **values)


@router.get("/batch/chart.png")
def get_control_chart(search: SearchQuery) -> Response:
    if not (chart := qc.render_assay_control_chart(search.assay, search.batch)):
        raise HTTPException(404, "No control of this batch has been read yet.")
    return Response(chart, media_type="image/png")
