"""`pdl1 annotations`"""

from pathlib import Path
from typing import Annotated

import typer

from pdl1_assets.cli.export import SlideArgument

app = typer.Typer(help="Score a slide within drawn tumour, or without drawn artefacts.", no_args_is_help=True)

ByOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="For the audit trail. Default: your login.")
]


@app.command("import")
def import_(
    slide: SlideArgument,
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="GeoJSON or XML.")],
    add: Annotated[bool, typer.Option("--add", help="Keep the slide's present regions too.")] = False,
    unclassified: Annotated[
        str | None, typer.Option(metavar="CLASS", help="The class of shapes that have none.")
    ] = None,
    by: ByOption = None,
) -> None:
    """Import regions from QuPath, ImageScope or ASAP in place of the slide's present ones, and rescore.

    By default the class Tumor is included, Necrosis, Artifact and Ignore* are left out, and Control is
    control tissue. Other classes are listed and skipped.
    """
    from pdl1_assets.cli.printing import print_line
    from pdl1_assets.cli.score_table import print_statuses
    from pdl1_assets.services.review.annotation_rescoring import import_annotations

    result = import_annotations(slide, file, person=by, unclassified=unclassified, add=add)
    for line in (*result.shapes.format_lines(), ""):
        print_line(line)
    raise typer.Exit(print_statuses([result.status]))


@app.command()
def undo(slide: SlideArgument, by: ByOption = None) -> None:
    """Undo the last change to a slide's regions, and rescore."""
    from pdl1_assets.cli.score_table import print_statuses
    from pdl1_assets.domain.decisions import Author, get_login_name
    from pdl1_assets.services.review.annotation_rescoring import undo_regions

    raise typer.Exit(
        print_statuses([undo_regions(slide, Author(by or get_login_name(), "Undid the last change"))])
    )


@app.command()
def clear(slide: SlideArgument, by: ByOption = None) -> None:
    """Remove all of a slide's regions, and rescore. It can be undone."""
    from pdl1_assets.cli.score_table import print_statuses
    from pdl1_assets.domain.decisions import Author, get_login_name
    from pdl1_assets.services.review.annotation_rescoring import clear_regions

    raise typer.Exit(
        print_statuses([clear_regions(slide, Author(by or get_login_name(), "Removed all regions"))])
    )
