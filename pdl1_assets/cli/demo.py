"""`pdl1 demo`"""

import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from pdl1_assets.cli.exits import ExitStatus


def demo(remove: Annotated[bool, typer.Option("--remove", help="Remove the demo's data.")] = False) -> None:
    """Score a small synthetic cohort and one real image.

    The demo has assays of its own, whose names start with demo-, so it never mixes with a lab's slides.
    """
    from pdl1_assets.cli.printing import print_line, print_table
    from pdl1_assets.cli.progress import show_progress_bar, track_slide_progress, track_task_progress
    from pdl1_assets.cli.score_table import (
        format_category,
        format_prediction,
        format_status_score,
        print_scoring_result,
    )
    from pdl1_assets.demo import cohort, lifecycle

    if remove:
        print_line(f"Removed the demo's {lifecycle.remove_demo()} slides.")
        return
    with show_progress_bar("Painting synthetic slides") as on_progress:
        slides = lifecycle.generate_cohort(on_progress)
    with track_slide_progress() as progress:
        scored = lifecycle.score_cohort(slides, progress)
    if scored.failures:
        print_scoring_result(scored)
        raise typer.Exit(ExitStatus.FAILED)

    from pdl1_assets.demo.experiment import train_release_and_score
    from pdl1_assets.demo.readers import create_synthetic_reader_report

    statuses = lifecycle.review_cohort(slides, scored)
    agreement = create_synthetic_reader_report(slides)
    with track_task_progress() as execution_options:
        experiment = train_release_and_score(
            {row.slide: str(row.slide_id) for row in scored.statuses}, execution_options
        )
    truths = {slide.name: _format_truth(slide.truth, slide.assay) for slide in slides if not slide.site}
    rows = [row for row in statuses if row.slide in truths]
    print_line("Synthetic slides show that the code works, not that it agrees with pathologists.")
    print_line()
    print_table(
        ["slide", "status", "score", "category", "painted truth"],
        [
            [row.slide, row.status, format_status_score(row), format_category(row), truths[row.slide]]
            for row in rows
        ],
    )
    print_line()
    print_line("A simulated reader answered the cells of the reviewed slides.")
    for row in rows:
        if row.reason:
            print_line(f"{row.slide} is {row.status}. {row.reason}")
    print_line()
    print_line(agreement.answer[0])
    print_line()
    slide_count = len(experiment.outcome.plan.slides)
    print_line(f"An experiment trained classifiers on {slide_count} more slides, of two sites.")
    print_line(experiment.outcome.answer[0])
    new_slide = experiment.new_slide
    print_line(f"{new_slide.slide} is painted positive. {format_prediction(new_slide)}")
    pdl1 = _get_command_name()
    print_line()
    print_line("Next:")
    print_line(f"  {pdl1} up    then open http://127.0.0.1:3001 to see why each slide has its score")
    print_line(f"  open {cohort.UNREVIEWED_SLIDE} there, and press R to review its cells yourself")
    print_line(f"  open {agreement.page.as_uri()} for the agreement report, with simulated readers")
    print_line(f"  open {experiment.outcome.page.as_uri()} for the experiment's accuracy report")
    print_line(f'  {pdl1} sql "SELECT slide, measure, value, category FROM current_scores"')
    print_line(f"  {pdl1} score YOUR_SCAN --assay sp142-breast")


def _format_truth(value: float | None, assay: str) -> str | None:
    from pdl1_assets.assays.loader import load_assay

    return None if value is None else f"{value:.2f}{load_assay(assay).primary_measure.suffix}"


def _get_command_name() -> str:
    executable = Path(sys.argv[0])
    if shutil.which("pdl1"):
        return "pdl1"
    return shlex.quote(
        str(executable.relative_to(Path.cwd()) if executable.is_relative_to(Path.cwd()) else executable)
    )
