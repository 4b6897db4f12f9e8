"""A slide's tiles as a slide classifier sees them: their embeddings and clusters."""

import numpy as np
import pandas as pd

from pdl1_assets.analysis.weak_labels.tiles import MaskedTiles
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.models import get_model_by_name, get_released_model
from pdl1_assets.db.slides import get_slide, resolve_slide_id
from pdl1_assets.domain.arrays import FloatArray, LazyImage
from pdl1_assets.domain.embeddings import TileEmbeddings
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.models import Model
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.domain.tissue import TILE_UM, Tissue
from pdl1_assets.pipeline.stored_slide import StoredSlide, open_stored_slide
from pdl1_assets.store.classifiers import read_classifier, read_encoder
from pdl1_assets.store.models import get_verified_model_path

MODEL_REMEDY = "Train one with `pdl1 experiment run`, and pass its name from `pdl1 release list` as `model`."


def load_tile_embeddings(slide: str, model_name: str | None) -> pd.DataFrame:
    slide_id = resolve_slide_id(slide)
    tiles, vectors = _embed_slide(slide_id, _select_model(slide_id, model_name))
    return tiles.join(pd.DataFrame(vectors).add_prefix("embedding_"))


def load_tile_clusters(slide: str, model_name: str | None) -> pd.DataFrame:
    slide_id = resolve_slide_id(slide)
    model = _select_model(slide_id, model_name)
    clusters = read_classifier(get_verified_model_path(model.assay, model.file)).clusters
    if clusters is None:
        raise UsageError(f"The model {model.name} has no clusters: its features are others. {MODEL_REMEDY}")
    tiles, vectors = _embed_slide(slide_id, model)
    nearest, is_inlier = (
        clusters.assign_tiles(vectors) if len(tiles) else (np.empty(0, int), np.empty(0, bool))
    )
    return tiles.assign(cluster=nearest, outlier=~is_inlier)


def _select_model(slide_id: str, name: str | None) -> Model:
    with begin_transaction() as db:
        assay = get_slide(db, slide_id).assay
        model = get_model_by_name(db, name) if name else get_released_model(db, assay, "slide_classifier")
    if model is None:
        raise UsageError(f"No slide classifier is released for {assay}. {MODEL_REMEDY}")
    if not model.details.get("encoder"):
        raise UsageError(f"The model {model.name} has no tile encoder. {MODEL_REMEDY}")
    return model


def _embed_slide(slide_id: str, model: Model) -> tuple[pd.DataFrame, FloatArray]:
    """Return the position of each tissue tile, and its (tile, dimension) embedding."""
    with open_stored_slide(slide_id) as stored:
        embeddings, mpp = _get_embeddings(stored, model), stored.load("slide_metadata", SlideMetadata).mpp
        roi = stored.load("roi_mask", Roi).mask if stored.has_result("roi_mask") else None
    y_px, x_px = (index * TILE_UM / mpp for index in np.nonzero(embeddings.mask))
    in_roi = False if roi is None else roi[embeddings.mask]
    tiles = pd.DataFrame({"x_px": x_px, "y_px": y_px, "size_px": TILE_UM / mpp, "in_roi": in_roi})
    return tiles, embeddings.vectors


def _get_embeddings(stored: StoredSlide, model: Model) -> TileEmbeddings:
    """Load the stored embeddings if `model`'s encoder made them, and otherwise compute them."""
    encoder_file = model.details["encoder"]
    if stored.has_result("slide_embeddings"):
        method = stored.results["slide_embeddings"].provenance["slide_embeddings"]
        if method["tile_encoder"]["file"] == encoder_file:
            embeddings: TileEmbeddings = stored.load("slide_embeddings", TileEmbeddings)
            return embeddings
    from pdl1_assets.analysis.weak_labels.embedding import embed_tiles

    tiles = MaskedTiles(stored.load("tile_store", LazyImage).tiles, stored.load("tissue_mask", Tissue).mask)
    return embed_tiles(tiles, read_encoder(get_verified_model_path(model.assay, encoder_file)))
