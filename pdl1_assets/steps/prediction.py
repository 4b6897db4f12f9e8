"""The released slide classifier's prediction. These steps are skipped if no model is released."""

from typing import TYPE_CHECKING

from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.embeddings import TileEmbeddings
from pdl1_assets.domain.scores import Histogram, Roi, Score
from pdl1_assets.domain.steps import StepOutput, define_step
from pdl1_assets.domain.tissue import SlidePixels, Tissue

if TYPE_CHECKING:
    from pdl1_assets.analysis.weak_labels.classifier import SlideClassifier
    from pdl1_assets.analysis.weak_labels.embedding import Encoder


@define_step(group="breast")
def slide_embeddings(
    tile_store: SlidePixels, tissue_mask: Tissue, tile_encoder: "Encoder | None"
) -> StepOutput[TileEmbeddings]:
    """Every tissue tile as a vector, by the released classifier's encoder."""
    if tile_encoder is None:
        return StepOutput(
            TileEmbeddings.create_empty(tissue_mask.mask), {"note": "The released model needs none."}
        )
    from pdl1_assets.analysis.weak_labels.embedding import embed_tiles
    from pdl1_assets.analysis.weak_labels.tiles import MaskedTiles

    embeddings = embed_tiles(MaskedTiles(tile_store.tiles, tissue_mask.mask), tile_encoder)
    return StepOutput(embeddings, dict(zip(("tiles", "dimensions"), embeddings.vectors.shape, strict=True)))


@define_step(group="breast")
def slide_prediction(
    roi_mask: Roi,
    color_histogram: Histogram,
    slide_embeddings: TileEmbeddings,
    slide_classifier: "SlideClassifier",
    scale: Scale,
) -> StepOutput[Score]:
    """The probability of a positive reader call, in percent. An out-of-distribution slide gets none."""
    score = slide_classifier.score(roi_mask, color_histogram, slide_embeddings, scale)
    return StepOutput(score, score.get_metadata())
