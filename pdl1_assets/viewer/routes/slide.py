"""A slide's review page, and the contents of its panel."""

from typing import Any

from fastapi import APIRouter, Request, Response

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.review import list_slide_reads
from pdl1_assets.viewer.layers.cells import get_cell_layer_version
from pdl1_assets.viewer.layers.regions import get_annotation_paths, get_mask_paths
from pdl1_assets.viewer.layers.stain import get_stain_version
from pdl1_assets.viewer.rendering import render_response, render_template
from pdl1_assets.viewer.review import load_review, require_slide
from pdl1_assets.viewer.routes.images import LoadedSlide, describe_image
from pdl1_assets.viewer.user_session import CurrentSession

router = APIRouter(prefix="/slides/{slide_id}")


@router.get("")
def get_review_page(
    slide_id: str, loaded_slide: LoadedSlide, request: Request, session: CurrentSession
) -> Response:
    with begin_transaction() as db:
        heading = require_slide(db, slide_id)
    image = describe_image(*loaded_slide)
    return render_response(
        "slide.html", request, session, slide=heading, assay=load_assay(heading.assay), image=image
    )


@router.get("/review")
def get_review_data(slide_id: str, request: Request, session: CurrentSession) -> dict[str, Any]:
    """Return the HTML of the panel and the toolbar, and the layer data."""
    review = load_review(slide_id)
    with begin_transaction() as db:
        reads = list_slide_reads(db, slide_id)
    stored = review.stored
    layers = {
        "tiles": get_mask_paths(stored),
        "drawn": get_annotation_paths(review.annotations.regions),
        "cells": get_cell_layer_version(stored),
        "stain": get_stain_version(stored)
        if stored.has_result("roi_mask") and stored.has_result("stain_quality")
        else None,
    }
    return {
        "panel": render_template(
            "panel/review.html", request, session, review=review, reads=reads, layers=layers
        ),
        "tools": render_template("tools.html", request, session, review=review, layers=layers),
        "layers": layers,
        "version": review.version,
    }
