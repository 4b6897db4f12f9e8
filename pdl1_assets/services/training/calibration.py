"""Fit TPS*'s m, k and t to the readers, from the stored cell tables."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from pdl1_assets.analysis.agreement.cohort import build_panel, select_round, select_usable_reads
from pdl1_assets.analysis.agreement.reference import compute_reference_value
from pdl1_assets.analysis.cells import calibration
from pdl1_assets.analysis.learning.folds import FOLDS
from pdl1_assets.assays.loader import load_cell_assay
from pdl1_assets.db.cohort import count_reads_by_round, list_reads
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.training import list_slides_with_usable_scores, record_calibration
from pdl1_assets.domain.arrays import FloatArray
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.calibration import Calibration
from pdl1_assets.domain.cohort import Case
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.training import PatientSlide
from pdl1_assets.pipeline.stored_slide import open_stored_slide
from pdl1_assets.reports.calibration import plot_parameter_effects
from pdl1_assets.services.agreement.report_builder import choose_round
from pdl1_assets.services.output_paths import validate_output_path
from pdl1_assets.store.atomic import write_atomically
from pdl1_assets.store.reports import get_reports_directory


@dataclass(frozen=True)
class CalibrationResult:
    assay: Assay
    calibration: Calibration
    plot: Path


def calibrate_assay(
    assay: str,
    *,
    round_: int | None = None,
    cohort: str | None = None,
    output_path: Path | None = None,
    on_progress: Callable[[float], None] = lambda fraction_done: None,
) -> CalibrationResult:
    """Change no assay or score. `cohort` selects a manifest cohort, leaving the others for validation."""
    definition = load_cell_assay(assay)
    if output_path:
        validate_output_path(output_path, ".png")
    reader_means = _compute_reader_means(definition, round_, cohort)
    grid = calibration.ParameterGrid.from_config(definition.tps)
    scores = _compute_grid_scores(list(reader_means), grid, definition.name, on_progress)
    patients = [slide.patient for slide in reader_means]
    result = calibration.calibrate_tps(
        grid, scores, np.array(list(reader_means.values())), patients, definition.scale
    )
    with begin_transaction() as db:
        record_calibration(db, [slide.slide_id for slide in reader_means], definition.tps, result.best_config)
    plot = (
        output_path
        or get_reports_directory(definition.name) / f"calibration-{datetime.now(UTC):%Y%m%d-%H%M%S}.png"
    )
    with write_atomically(plot) as temporary_path:
        temporary_path.write_bytes(plot_parameter_effects(result, definition.synthetic))
    return CalibrationResult(definition, result, plot)


def _compute_reader_means(assay: Assay, round_: int | None, cohort: str | None) -> dict[PatientSlide, float]:
    with begin_transaction() as db:
        round_, reads = choose_round(assay, count_reads_by_round(db, assay), round_), list_reads(db, assay)
        slides = {slide.slide_id: slide for slide in list_slides_with_usable_scores(db, assay.name, cohort)}
    cases, reads = select_round([Case(key, key) for key in slides], reads, round_)
    values = compute_reference_value(build_panel(cases, select_usable_reads(reads))).tolist()
    means = zip((case.key for case in cases), values, strict=True)
    means_by_slide = {slides[key]: mean for key, mean in means if not np.isnan(mean)}
    if (patients := len({slide.patient for slide in means_by_slide})) < FOLDS:
        raise UsageError(
            f"{FOLDS}-fold cross-validation needs {FOLDS} patients with a usable score and blind reads as "
            f"numbers, and {f'the cohort {cohort!r}' if cohort else assay.name} has {patients}."
        )
    return means_by_slide


def _compute_grid_scores(
    slides: list[PatientSlide],
    grid: calibration.ParameterGrid,
    assay: str,
    on_progress: Callable[[float], None],
) -> FloatArray:
    scores, methods = [], []
    for slide in slides:
        with open_stored_slide(slide.slide_id) as stored:
            cells, calls, config = stored.load_classified_cells()
            provenance = stored.get_computed_result("cell_table").provenance["cell_table"]
        methods.append(provenance | {"original": None, "software": None})
        if config != grid.present or methods[-1] != methods[0]:
            raise UsageError(
                "Some slides were scored by earlier rules or models. "
                f"First run: pdl1 release apply --assay {assay}"
            )
        scores.append(grid.compute_scores(cells.area_um2[calls.ranked], cells.brown_fraction[calls.ranked]))
        on_progress(len(scores) / len(slides))
    return np.array(scores)
