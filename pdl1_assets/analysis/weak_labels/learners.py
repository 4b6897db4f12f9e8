"""Fit one kind of classifier: a grid search over folds of patients, a refit, and a calibration."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import expit, log_expit, logit
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from pdl1_assets.analysis.weak_labels.baseline import ThresholdBaseline
from pdl1_assets.analysis.weak_labels.splits import assign_folds
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.experiments import ModelSpec, TuningConfig

Estimator = Any


@dataclass(frozen=True)
class Fitted:
    estimator: Estimator
    slope: float
    offset: float
    """The log odds at a margin of 0, where the call changes."""
    cross_validated: float
    """Balanced accuracy over the folds. It is optimistic, since the folds also chose the hyperparameters."""

    def predict_margins(self, features: FloatArray) -> FloatArray:
        """Above 0 is a positive call."""
        return _compute_margins(self.estimator, features)

    def compute_probabilities(self, margins: FloatArray) -> FloatArray:
        return np.asarray(expit(self.slope * margins + self.offset))


def fit_estimator(
    recipe: ModelSpec,
    features: FloatArray,
    positive: BoolArray,
    groups: Sequence[str],
    config: TuningConfig,
    seed: int,
) -> Fitted:
    folds = assign_folds(groups, positive, config.folds, seed)
    grid = _list_candidates(recipe, config, seed)
    held_out = [_compute_held_out_margins(candidate, features, positive, folds) for candidate in grid]
    is_balanced = recipe.learner == "logistic"
    score_margins = _score_balanced_likelihood if is_balanced else _score_accuracy_and_auc
    best = max(range(len(grid)), key=lambda index: score_margins(held_out[index], positive))
    # Class-balanced training removes the prior, so the offset restores it.
    offset = float(logit(positive.mean())) if is_balanced else 0.0
    return Fitted(
        grid[best].fit(features, positive),
        _fit_platt_slope(held_out[best], positive, offset),
        offset,
        _compute_balanced_mean((held_out[best] > 0) == positive, positive),
    )


def _list_candidates(recipe: ModelSpec, config: TuningConfig, seed: int) -> list[Estimator]:
    """Return the simplest estimator first, so that it wins a tie."""
    match recipe.learner:
        case "baseline":
            return [ThresholdBaseline()]
        case "svm":
            # Cluster fractions share one unit, and the outlier fraction hardly varies in training.
            scaled = recipe.features != "clusters"
            return [
                make_pipeline(StandardScaler(with_std=scaled), SVC(kernel=kernel, C=cost))
                for kernel in ("linear", "rbf")
                for cost in (0.01, 0.1, 1, 10, 100, 1000)
            ]
        case "forest":
            return [
                RandomForestClassifier(
                    config.trees, max_depth=depth, max_features=max_features, random_state=seed
                )
                for depth in (2, None)
                for max_features in ("sqrt", 0.5)
            ]
        case "logistic":
            return [
                make_pipeline(
                    StandardScaler(), LogisticRegression(C=cost, class_weight="balanced", max_iter=1000)
                )
                for cost in (0.001, 0.01, 0.1, 1, 10)
            ]


def _compute_margins(estimator: Estimator, features: FloatArray) -> FloatArray:
    if hasattr(estimator, "decision_function"):
        return np.asarray(estimator.decision_function(features))
    return np.asarray(estimator.predict_proba(features)[:, 1] - 0.5)


def _compute_held_out_margins(
    candidate: Estimator, features: FloatArray, positive: BoolArray, folds: IntArray
) -> FloatArray:
    margins = np.empty(len(positive))
    for fold in np.unique(folds):
        fitted = clone(candidate).fit(features[folds != fold], positive[folds != fold])
        margins[folds == fold] = _compute_margins(fitted, features[folds == fold])
    return margins


def _score_accuracy_and_auc(margins: FloatArray, positive: BoolArray) -> tuple[float, ...]:
    return _compute_balanced_mean((margins > 0) == positive, positive), roc_auc_score(positive, margins)


def _score_balanced_likelihood(margins: FloatArray, positive: BoolArray) -> tuple[float, ...]:
    return (_compute_balanced_mean(log_expit(np.where(positive, margins, -margins)), positive),)


def _compute_balanced_mean(values: FloatArray | BoolArray, positive: BoolArray) -> float:
    return float(values[positive].mean() + values[~positive].mean()) / 2


def _fit_platt_slope(margins: FloatArray, positive: BoolArray, offset: float) -> float:
    """Platt scaling with a fixed `offset`. Smoothed labels prevent overconfidence on a small cohort."""
    targets = np.where(positive, 1 - 1 / (positive.sum() + 2), 1 / ((~positive).sum() + 2))
    scale = max(float(np.abs(margins).mean()), 1e-9)

    def compute_log_loss(slope: float) -> float:
        log_odds = slope * margins / scale + offset
        return -float(np.sum(targets * log_expit(log_odds) + (1 - targets) * log_expit(-log_odds)))

    return float(minimize_scalar(compute_log_loss, bounds=(1e-3, 20), method="bounded").x) / scale
