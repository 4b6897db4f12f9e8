"""Predict a call and a probability from a slide's summary, or reject the slide as out of distribution."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

from pdl1_assets.analysis.weak_labels import learners
from pdl1_assets.analysis.weak_labels.clusters import Clusters
from pdl1_assets.analysis.weak_labels.familiarity import Familiarity
from pdl1_assets.analysis.weak_labels.histogram import compute_log_cumulative, log_normalize
from pdl1_assets.domain.arrays import BoolArray, FloatArray
from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.embeddings import SlideSummary, TileEmbeddings
from pdl1_assets.domain.experiments import Features, Learner, ModelSpec, TuningConfig
from pdl1_assets.domain.scores import PROBABILITY, Histogram, Roi, Score


@dataclass(frozen=True)
class Prediction:
    margin: float
    """Above 0 is a positive call."""
    probability: float
    """From 0 to 1."""
    ood_reason: str | None
    """Why the slide is out of distribution, or None."""


@dataclass(frozen=True)
class SlideClassifier:
    features: Features
    learner: Learner
    fitted: learners.Fitted
    familiarity: Familiarity
    clusters: Clusters | None = None

    def predict(self, slide: SlideSummary) -> Prediction:
        margins = self.fitted.predict_margins(
            _build_feature_table(ModelSpec(self.features, self.learner), [slide])
        )
        probability = float(self.fitted.compute_probabilities(margins)[0])
        return Prediction(float(margins[0]), probability, self.familiarity.get_ood_reason(slide))

    def score(self, roi: Roi, histogram: Histogram, embeddings: TileEmbeddings, scale: Scale) -> Score:
        if not roi.mask.any():
            return Score(PROBABILITY, roi.region, reason="There is no tissue to classify.")
        vectors = None if self.features == "histogram" else embeddings.select_vectors(roi.mask)
        prediction = self.predict(
            summarise_slide(int(roi.mask.sum()), histogram.percent, vectors, self.clusters)
        )
        if prediction.ood_reason:
            reason = f"The slide is unlike those that the model was trained on: {prediction.ood_reason}."
            return Score(PROBABILITY, roi.region, reason=reason)
        below, *above = scale.categories
        category = " or ".join(above) if prediction.margin > 0 else below
        return Score(PROBABILITY, roi.region, 100 * prediction.probability, category)


def summarise_slide(
    tiles: int, histogram: FloatArray, embeddings: FloatArray | None, clusters: Clusters | None
) -> SlideSummary:
    """`embeddings` has a row for each tile of the ROI."""
    if embeddings is None:
        return SlideSummary(tiles, histogram)
    average = embeddings.mean(axis=0, dtype=np.float64)
    return SlideSummary(
        tiles, histogram, average, clusters.compute_distribution(embeddings) if clusters else None
    )


def fit_classifier(
    recipe: ModelSpec,
    slides: Sequence[SlideSummary],
    positive: BoolArray,
    groups: Sequence[str],
    config: TuningConfig,
    seed: int,
    clusters: Clusters | None = None,
) -> SlideClassifier:
    """`clusters` must have been fitted on `slides`, in the same order."""
    table = clusters.training_distributions if clusters else _build_feature_table(recipe, slides)
    # On tables this small, extra BLAS threads only busy-wait.
    with threadpool_limits(1):
        fitted = learners.fit_estimator(recipe, table, positive, groups, config, seed)
    return SlideClassifier(
        recipe.features, recipe.learner, fitted, Familiarity.from_slides(slides, groups), clusters
    )


def _build_feature_table(recipe: ModelSpec, slides: Sequence[SlideSummary]) -> FloatArray:
    table = np.array([getattr(slide, recipe.features) for slide in slides])
    if recipe.features != "histogram":
        return table
    return compute_log_cumulative(table) if recipe.learner == "logistic" else log_normalize(table)
