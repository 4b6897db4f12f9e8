"""`pdl1 experiment`"""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(help="Train and compare classifiers on labelled slides.", no_args_is_help=True)


@app.command()
def run(file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A TOML file.")]) -> None:
    """Train the breast paper's models on scored and labelled slides, and test them on held-out patients.

    Writes an HTML report and renews the SQL view `accuracy`. No model is used until it is released.
    An interrupted run resumes. See docs/experiments.md.

    \b
    The shortest file:
      assay = "sp142-breast"
    """
    from pdl1_assets.cli.printing import print_line, print_table
    from pdl1_assets.cli.progress import track_task_progress
    from pdl1_assets.reports.accuracy.messages import SUMMARY_COLUMNS, build_summary_row
    from pdl1_assets.services.experiments.runs import run_experiment

    with track_task_progress() as execution_options:
        outcome = run_experiment(file, execution_options)
    print_table(SUMMARY_COLUMNS, [build_summary_row(result) for result in outcome.results])
    print_line()
    for sentence in outcome.answer:
        print_line(sentence)
    print_line(f"Report: {outcome.page}")
    print_line(f"To use a model: pdl1 release promote {outcome.default_model_id}")
