"""The classes of a slide's cells, and the tumour area that follows from them."""

from dataclasses import dataclass, field

import numpy as np

from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray

CLASS_NAMES = ("tumor", "immune", "stromal", "not_a_cell")
TUMOR, IMMUNE, STROMAL, NOT_A_CELL = range(len(CLASS_NAMES))
PREDICTED_CLASS_COUNT = 3
"""A classifier predicts the first three classes. Only a reader assigns NOT_A_CELL."""
UNTAUGHT = -1
BUNDLED_CLASSIFIER = "bundled"
CELL_CLASS_STEPS = ("cell_table", "cell_features", "cell_classes")
"""The `required_steps` of a measure that uses cell classes."""
LOG_ODDS_STEP, EMBEDDING_STEP = 0.125, 0.5
# Log-odds beyond 10 would not survive a round trip through float32 probabilities.
_MAX_CODE = 79
TUMOR_AREA_MPP = 16.0
PLAUSIBLE_LOGIT_SHIFT = 2.0
"""How far the log-odds of tumour may be miscalibrated on one slide, in either direction."""


@dataclass(frozen=True)
class TaughtCells:
    """Cells that a reader chose and classed. They are matched to the cell table by position."""

    x_um: FloatArray = field(default_factory=lambda: np.empty(0))
    y_um: FloatArray = field(default_factory=lambda: np.empty(0))
    classes: IntArray = field(default_factory=lambda: np.empty(0, np.int8))
    """Indices into CLASS_NAMES. Of several entries for one cell, the last applies."""

    def __len__(self) -> int:
        return len(self.classes)


@dataclass(frozen=True)
class CellClassifier:
    """The weights of the network in `analysis.cell_classes.network`, by name."""

    weights: dict[str, FloatArray]
    name: str = BUNDLED_CLASSIFIER
    """BUNDLED_CLASSIFIER, or the id of a lab's released model."""
    is_validated: bool = False
    """It is a lab's released model, and passed its cross-validation."""


@dataclass(frozen=True)
class CellFeatures:
    """The classifier's output for each cell, in the order of the cell table, as `quantize_values` codes."""

    log_odds_codes: IntArray
    """(n, 2) in LOG_ODDS_STEP: tumour against the rest, and immune against stromal."""
    embedding_codes: IntArray
    """(n, d) in EMBEDDING_STEP. Teaching is fitted on them."""
    classifier: str
    is_validated: bool


@dataclass(frozen=True)
class CellClasses:
    """One row per cell, in the order of the cell table. Nothing here depends on the ROI."""

    probabilities: FloatArray
    """(n, 3) of tumour, immune and stromal, after teaching. A taught cell has 1 for its class, and a cell
    taught as NOT_A_CELL has 0 for all three."""
    untaught_probabilities: FloatArray
    """(n, 3) from the classifier alone, which teaching does not change."""
    taught_classes: IntArray
    """(n,) indices into CLASS_NAMES, or UNTAUGHT."""
    tumor_area: BoolArray
    """A (y, x) mask at TUMOR_AREA_MPP from the image's top left corner. It is False beyond its bounds."""
    classifier: str = BUNDLED_CLASSIFIER
    is_validated: bool = False
    """The classifier is validated, and teaching has not refitted it."""

    def __len__(self) -> int:
        return len(self.taught_classes)

    @property
    def tumor_probability(self) -> FloatArray:
        return self.probabilities[:, TUMOR]

    @property
    def classes(self) -> IntArray:
        """(n,) indices into CLASS_NAMES."""
        predicted = select_classes(self.probabilities)
        return np.where(self.taught_classes == UNTAUGHT, predicted, self.taught_classes).astype(np.int8)


def select_classes(probabilities: FloatArray) -> IntArray:
    """Return TUMOR for each row of (n, 3) `probabilities` from 0.5, else the more probable other class."""
    other = np.where(probabilities[:, IMMUNE] >= probabilities[:, STROMAL], IMMUNE, STROMAL)
    return np.where(probabilities[:, TUMOR] >= 0.5, TUMOR, other).astype(np.int8)


def compute_probabilities(log_odds: FloatArray, taught_classes: IntArray | None = None) -> FloatArray:
    """Return (n, 3) probabilities from (n, 2) `log_odds` as in CellFeatures. Taught cells get 0 or 1."""
    tumor, immune = (0.5 + 0.5 * np.tanh(log_odds.astype(np.float32) / 2)).T
    probabilities = np.column_stack([tumor, (1 - tumor) * immune, (1 - tumor) * (1 - immune)])
    if taught_classes is not None:
        indices = np.flatnonzero(taught_classes != UNTAUGHT)
        probabilities[indices] = taught_classes[indices, None] == np.arange(PREDICTED_CLASS_COUNT)
    return probabilities


def compute_log_odds(probabilities: FloatArray) -> FloatArray:
    """The inverse of `compute_probabilities`."""
    tumor, immune, stromal = np.maximum(probabilities, np.float32(1e-20)).T
    return np.asarray(np.log(np.column_stack([tumor / (immune + stromal), immune / stromal])))


def quantize_values(values: FloatArray, step: float) -> IntArray:
    """Return int8 codes, from which `dequantize_values` restores each value's sign."""
    return np.asarray(np.floor(values / step).clip(-_MAX_CODE - 1, _MAX_CODE), np.int8)


def dequantize_values(codes: IntArray, step: float) -> FloatArray:
    return (codes + np.float32(0.5)) * np.float32(step)
