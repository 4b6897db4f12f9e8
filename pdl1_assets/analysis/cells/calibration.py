"""Search m, k and t for the least mean absolute error against the readers, with cross-validation."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Self

import numpy as np
from scipy.special import stdtrit

from pdl1_assets.analysis.agreement.icc import compute_icc_2_1
from pdl1_assets.analysis.agreement.ratings import UPPER_TAIL
from pdl1_assets.analysis.cells.tps import compute_positive_percent, get_counted_band, get_min_cell_count
from pdl1_assets.analysis.learning.folds import FOLDS, assign_patient_folds
from pdl1_assets.domain.arrays import FloatArray, IntArray
from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.calibration import Calibration, CalibrationFit, ParameterEffect
from pdl1_assets.domain.cells import TpsConfig

_SEARCH_VALUES: dict[str, list[float]] = {
    "m": [0, 0.01, 0.02, 0.03, 0.04, 0.05, 0.06, 0.08, 0.1, 0.15, 0.2],
    "k": [500, 1000, 1500, 2000, 3000, 4000, 5000, 7500, 10_000],
    "t": [0.025, *(step / 20 for step in range(1, 11)), 0.6, 0.7],
}
# In percentage points per grid step from the current values, so it only breaks ties.
_TIE_BREAK_PENALTY = 1e-6


@dataclass(frozen=True)
class ParameterGrid:
    """TPS* configurations with an axis for each of m, k and t. It always contains `present`."""

    present: TpsConfig
    axes: dict[str, list[float]]

    @classmethod
    def from_config(cls, present: TpsConfig) -> Self:
        return cls(
            present,
            {name: sorted({*values, getattr(present, name)}) for name, values in _SEARCH_VALUES.items()},
        )

    def get_config(self, indices: Sequence[int]) -> TpsConfig:
        values = {name: axis[index] for (name, axis), index in zip(self.axes.items(), indices, strict=True)}
        return self.present.model_copy(update=values)

    @property
    def current_index(self) -> tuple[int, ...]:
        return tuple(axis.index(getattr(self.present, name)) for name, axis in self.axes.items())

    def compute_scores(self, ranked_um2: FloatArray, ranked_brown: FloatArray) -> FloatArray:
        """Return one slide's [m, k, t] TPS* in percent, or NaN for too few cells. Cells are largest first."""
        scores = np.full([len(axis) for axis in self.axes.values()], np.nan)
        threshold_configs = [self.present.model_copy(update={"t": t}) for t in self.axes["t"]]
        for m, k in product(*map(range, scores.shape[:2])):
            if len(ranked_um2) >= get_min_cell_count(config := self.get_config((m, k, 0))):
                counted = ranked_brown[get_counted_band(ranked_um2, config)]
                scores[m, k] = [
                    compute_positive_percent(counted, threshold_config)
                    for threshold_config in threshold_configs
                ]
        return scores


def calibrate_tps(
    grid: ParameterGrid, scores: FloatArray, readers: FloatArray, patients: Sequence[str], scale: Scale
) -> Calibration:
    """`scores` is (slide, m, k, t) in percent. Configurations that leave a slide unscored are excluded."""
    errors = np.abs(scores - readers[:, None, None, None])
    errors[:, np.isnan(errors).any(axis=0)] = np.nan
    folds, held_out = assign_patient_folds(patients, seed=0), np.empty(len(readers))
    for fold in range(FOLDS):
        held_out[folds == fold] = scores[folds == fold, *_find_best_index(grid, errors[folds != fold])]
    best, present = _find_best_index(grid, errors), np.moveaxis(scores, 0, -1)[grid.current_index]
    gain = np.abs(present - readers) - np.abs(held_out - readers)
    mean_errors = errors.mean(axis=0)
    return Calibration(
        current_config=grid.present,
        best_config=grid.get_config(best),
        readers=readers,
        patients=len(set(patients)),
        present=_evaluate_scores(present, readers, scale),
        cross_validated=_evaluate_scores(held_out, readers, scale),
        is_better=best != grid.current_index
        and _is_above_zero(gain, np.unique(patients, return_inverse=True)[1]),
        effects=[
            ParameterEffect(name, values, mean_errors[*best[:axis], :, *best[axis + 1 :]])
            for axis, (name, values) in enumerate(grid.axes.items())
        ],
    )


def _find_best_index(grid: ParameterGrid, errors: FloatArray) -> tuple[int, ...]:
    shape = errors.shape[1:]
    steps = np.abs(np.indices(shape).T - grid.current_index).sum(axis=-1).T
    return tuple(
        map(int, np.unravel_index(np.nanargmin(errors.mean(axis=0) + _TIE_BREAK_PENALTY * steps), shape))
    )


def _is_above_zero(gain: FloatArray, patient: IntArray) -> bool:
    """Return whether the 95% t-interval of the per-patient mean `gain` is above 0."""
    means = np.bincount(patient, gain) / np.bincount(patient)
    return bool(means.mean() > stdtrit(len(means) - 1, UPPER_TAIL) * means.std(ddof=1) / np.sqrt(len(means)))


def _evaluate_scores(scores: FloatArray, readers: FloatArray, scale: Scale) -> CalibrationFit:
    is_same_category = [
        scale.get_category(score) == scale.get_category(reference)
        for score, reference in zip(scores, readers, strict=True)
    ]
    return CalibrationFit(
        scores,
        float(np.abs(scores - readers).mean()),
        compute_icc_2_1(np.column_stack([scores, readers])),
        100 * float(np.mean(is_same_category)),
    )
