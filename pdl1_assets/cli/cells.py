"""`pdl1 cells`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pdl1_assets.cli.annotations import ByOption
from pdl1_assets.cli.exits import ExitStatus
from pdl1_assets.cli.export import SlideArgument
from pdl1_assets.cli.printing import print_line

if TYPE_CHECKING:
    from pdl1_assets.domain.slides import SlideStatus

app = typer.Typer(
    help="Review a random sample of a slide's cells, or teach their classes.", no_args_is_help=True
)


@app.command()
def sample(
    slide: SlideArgument,
    to: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .csv, or .geojson for QuPath.")],
    count: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The number of cells. Default: 60.")
    ] = None,
    by: ByOption = None,
) -> None:
    """Draw cells at random for a reader to class.

    Drawn cells that have no answer come first, so the sample cannot be drawn again. After an import, a
    further sample narrows the interval.
    """
    from pdl1_assets.domain.cell_review import DEFAULT_SAMPLE_SIZE
    from pdl1_assets.domain.decisions import Author, get_login_name
    from pdl1_assets.services.cells.files import export_sample

    author = Author(by or get_login_name(), "Drew a review sample")
    cell_count = export_sample(slide, to, count or DEFAULT_SAMPLE_SIZE, author)
    print_line(f"Wrote {cell_count:,} cells to {to}.")
    print_line("Class each as tumor, immune, stromal or not_a_cell, then run `pdl1 cells import`.")


@app.command("import")
def import_(
    slide: SlideArgument,
    file: Annotated[
        Path, typer.Argument(exists=True, dir_okay=False, help="CSV, Excel, Parquet or QuPath's GeoJSON.")
    ],
    by: Annotated[str, typer.Option(metavar="NAME", help="Who classed the cells, for the audit trail.")],
) -> None:
    """Import a reader's cell classes, and rescore.

    A table has the columns cell_id, cell_class and optionally positive. Drawn cells correct the score. Other
    cells teach the slide's classifier, unless every cell is classed, which gives the exact count.
    """
    from pdl1_assets.services.cells.files import import_cell_labels

    result = import_cell_labels(slide, file, by)
    print_line(f"Imported {result.answer_count:,} drawn cells and {result.taught_count:,} other cells.")
    for reason, count in (+result.skipped).items():
        print_line(f"Skipped {count:,}: {reason}.")
    if result.unanswered_count:
        print_line(f"Drawn cells without an answer: {result.unanswered_count:,}.")
    raise typer.Exit(_print_result(result.status))


@app.command()
def undo(slide: SlideArgument, by: ByOption = None) -> None:
    """Take back the latest answers or taught cells, and rescore."""
    from pdl1_assets.db.slides import resolve_slide_id
    from pdl1_assets.domain.decisions import Author, get_login_name
    from pdl1_assets.services.cells.edits import rescore_reviewed_slide, undo_last_edit

    slide_id = resolve_slide_id(slide)
    edit = undo_last_edit(slide_id, Author(by or get_login_name(), "Undid the last change"))
    kind = "answers" if edit.action == "answer" else "taught cells"
    print_line(f"Took back {edit.cell_count:,} {kind} of {edit.person}.")
    raise typer.Exit(_print_result(rescore_reviewed_slide(slide_id)))


def _print_result(status: "SlideStatus") -> ExitStatus:
    """Print a row for each measure, since the reviewed one need not be the primary one."""
    from pdl1_assets.cli.score_table import print_statuses
    from pdl1_assets.db.connection import begin_transaction
    from pdl1_assets.db.slides import list_other_measure_statuses

    with begin_transaction() as db:
        other_statuses = list_other_measure_statuses(db, status)
    print_line("")
    return print_statuses([status, *other_statuses])
