"""The result of a search for the TPS* parameters m, k and t."""

from dataclasses import dataclass

from pdl1_assets.domain.agreement import Estimate
from pdl1_assets.domain.arrays import FloatArray
from pdl1_assets.domain.cells import TpsConfig


@dataclass(frozen=True)
class CalibrationFit:
    """How a set of scores agrees with the readers' mean."""

    scores: FloatArray
    mean_error: float
    """The mean absolute difference, in points."""
    icc_2_1: Estimate
    same_category: float
    """In percent of the slides."""


@dataclass(frozen=True)
class ParameterEffect:
    """The mean error at each value of one parameter, with the other two at their best."""

    parameter: str
    values: list[float]
    mean_errors: FloatArray


@dataclass(frozen=True)
class Calibration:
    current_config: TpsConfig
    best_config: TpsConfig
    """Fitted to all the slides, so its error on them is optimistic."""
    readers: FloatArray
    patients: int
    present: CalibrationFit
    cross_validated: CalibrationFit
    """Each slide scored by the values that were best without its patient's fold."""
    is_better: bool
    """Whether the cross-validated error is significantly lower."""
    effects: list[ParameterEffect]
