"""The two-threshold model of Cignoni et al. (section 4.2.1)."""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator

from pdl1_assets.domain.arrays import BoolArray, FloatArray

T_BINS = range(5, 30)


class ThresholdBaseline(BaseEstimator):  # type: ignore[misc]
    """Positive where the first `t_bin_` bins hold more than `t_cls_` of the log-normalised histogram."""

    def fit(self, histograms: FloatArray, positive: BoolArray) -> Self:
        """Select the lowest thresholds that maximise the training accuracy."""
        best_count = -1
        for t_bin in T_BINS:
            ratios = compute_brown_ratio(histograms, t_bin)
            levels = np.unique([0, *ratios, 1])
            candidates = (levels[:-1] + levels[1:]) / 2
            correct_counts = ((ratios > candidates[:, None]) == positive).sum(axis=1)
            if correct_counts.max() > best_count:
                best_count, self.t_bin_, self.t_cls_ = (
                    correct_counts.max(),
                    t_bin,
                    float(candidates[correct_counts.argmax()]),
                )
        return self

    def decision_function(self, histograms: FloatArray) -> FloatArray:
        return compute_brown_ratio(histograms, self.t_bin_) - self.t_cls_


def compute_brown_ratio(histograms: FloatArray, t_bin: int) -> FloatArray:
    return np.asarray(histograms[:, :t_bin].sum(axis=1) / histograms.sum(axis=1))
