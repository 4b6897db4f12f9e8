"""Generate, score and remove the demo cohort."""

import csv
from collections.abc import Callable
from pathlib import Path

from pdl1_assets.analysis.blocks import ExecutionOptions, map_blocks, use_execution_options
from pdl1_assets.db.cases import delete_case_signatures
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.slides import delete_other_files, list_slides_by_assay
from pdl1_assets.demo import cohort
from pdl1_assets.domain.slides import SlideStatus
from pdl1_assets.services.scoring.runs import ProgressListener, ScoringResult, score_files
from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import remove_path
from pdl1_assets.system_resources import get_cpu_count

ASSAYS = [cohort.BREAST, cohort.LYMPHOMA, cohort.LUNG, cohort.GASTRIC]


def generate_cohort(on_progress: Callable[[float], None]) -> list[cohort.DemoSlide]:
    directory = get_settings().get_data_directory("demo")
    with use_execution_options(ExecutionOptions(get_cpu_count(), on_progress)):
        return list(map_blocks(lambda write: write(directory), cohort.list_slide_writers()))


def score_cohort(slides: list[cohort.DemoSlide], progress: ProgressListener) -> ScoringResult:
    # After an install, the first slide compiles the cell route. Other workers would each compile it too,
    # unless they start with breast slides.
    ordered = [slides[0], *sorted(slides[1:], key=lambda slide: slide.assay != cohort.BREAST)]
    return score_files(
        [slide.path for slide in ordered],
        cohort.LYMPHOMA,
        manifest=_write_manifest(slides),
        progress=progress,
    )


def review_cohort(slides: list[cohort.DemoSlide], scored: ScoringResult) -> list[SlideStatus]:
    """Return the status of each of `slides`, after a simulated cell review of the carcinomas."""
    from pdl1_assets.demo.cell_reader import review_slide

    statuses = {status.slide: status for status in scored.statuses}
    for slide in slides:
        if slide.cells and slide.name in cohort.REVIEWED_SLIDES:
            statuses[slide.name] = review_slide(statuses[slide.name], slide.cells)
    return [statuses[slide.name] for slide in slides]


def remove_demo() -> int:
    """Erase all demo data, and return the number of slides removed."""
    from pdl1_assets.services.admin.erasure import delete_slide_data
    from pdl1_assets.services.agreement.report_runs import erase_labels_and_reports
    from pdl1_assets.services.experiments.runs import erase_experiments
    from pdl1_assets.services.training.releases import erase_models

    erase_experiments(ASSAYS)
    erase_models(ASSAYS)
    erase_labels_and_reports(ASSAYS)
    with begin_transaction() as db:
        slides = list_slides_by_assay(db, ASSAYS)
        delete_other_files(db, ASSAYS)
        delete_case_signatures(db, ASSAYS)
    delete_slide_data(slide.slide_id for slide in slides)
    remove_path(get_settings().home / "demo")
    return len(slides)


def _write_manifest(slides: list[cohort.DemoSlide]) -> Path:
    path = get_settings().get_data_directory("demo") / "manifest.csv"
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(
            ["file", "assay", "mpp", "site", "batch", "patient", "specimen type", "accession", "block"]
        )
        for number, slide in enumerate(slides, start=1):
            specimen = [f"demo-{number}", "needle biopsy" if number % 2 else "resection", None, None]
            if slide.assay == cohort.LUNG:
                specimen = ["demo-0", "resection", cohort.LUNG_ACCESSION, f"A{slide.name[-1]}"]
            writer.writerow([slide.path.name, slide.assay, slide.mpp, slide.site, "demo", *specimen])
    return path
