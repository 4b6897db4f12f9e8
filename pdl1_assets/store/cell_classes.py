"""A slide's cell classes, with the probabilities as quantized log-odds: about two bytes for each cell."""

from dataclasses import dataclass
from pathlib import Path

from pdl1_assets.domain.arrays import BoolArray, IntArray
from pdl1_assets.domain.cell_classes import (
    LOG_ODDS_STEP,
    CellClasses,
    compute_log_odds,
    compute_probabilities,
    dequantize_values,
    quantize_values,
)
from pdl1_assets.store.records import read_record, write_record


@dataclass(frozen=True)
class _EncodedClasses:
    untaught_codes: IntArray
    code_changes: IntArray
    """What teaching adds to `untaught_codes`, modulo 256. Without teaching it compresses to nothing."""
    taught_classes: IntArray
    tumor_area: BoolArray
    classifier: str
    is_validated: bool


def write_cell_classes(path: Path, classes: CellClasses) -> None:
    untaught, taught = (
        quantize_values(compute_log_odds(probabilities), LOG_ODDS_STEP)
        for probabilities in (classes.untaught_probabilities, classes.probabilities)
    )
    rest = classes.taught_classes, classes.tumor_area, classes.classifier, classes.is_validated
    write_record(path, _EncodedClasses(untaught, taught - untaught, *rest))


def read_cell_classes(path: Path) -> CellClasses:
    stored = read_record(path, _EncodedClasses)
    untaught, taught = (
        dequantize_values(codes, LOG_ODDS_STEP)
        for codes in (stored.untaught_codes, stored.untaught_codes + stored.code_changes)
    )
    rest = stored.taught_classes, stored.tumor_area, stored.classifier, stored.is_validated
    return CellClasses(
        compute_probabilities(taught, stored.taught_classes), compute_probabilities(untaught), *rest
    )
