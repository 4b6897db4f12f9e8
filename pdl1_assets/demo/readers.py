"""Simulated readers of the demo's lymphoma slides, and the report on them."""

import csv
from pathlib import Path

import numpy as np

from pdl1_assets.demo.cohort import LYMPHOMA, DemoSlide
from pdl1_assets.domain.labels import SheetOptions
from pdl1_assets.services.agreement.report_runs import ReportResult, issue_agreement_report
from pdl1_assets.services.labels.importing import import_labels
from pdl1_assets.settings import get_settings

READER_BIASES = {"synthetic reader 1": 0.9, "synthetic reader 2": 1.0, "synthetic reader 3": 1.1}


def create_synthetic_reader_report(slides: list[DemoSlide]) -> ReportResult:
    truths = {
        slide.name: slide.truth for slide in slides if slide.assay == LYMPHOMA and slide.truth is not None
    }
    import_labels(_write_sheet(truths), LYMPHOMA, SheetOptions())
    return issue_agreement_report(LYMPHOMA)


def _write_sheet(truths: dict[str, float]) -> Path:
    rng, path = np.random.default_rng(0), get_settings().get_data_directory("demo") / "synthetic-readers.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["slide", *READER_BIASES])
        for name, truth in truths.items():
            estimates = [rng.normal(bias * truth, np.sqrt(truth)) for bias in READER_BIASES.values()]
            writer.writerow([name, *map(_format_reader_score, estimates)])
    return path


def _format_reader_score(percent: float) -> str:
    step = 1 if percent < 10 else 5
    return "<1" if percent < 1 else f"{min(100, step * round(percent / step))}%"
