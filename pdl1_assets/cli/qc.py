"""`pdl1 qc`"""

from pathlib import Path
from typing import Annotated

import typer

from pdl1_assets.cli.export import SlideArgument
from pdl1_assets.cli.options import MeasureOption
from pdl1_assets.cli.score import FormatOption
from pdl1_assets.domain.decisions import Author

app = typer.Typer(
    help="See what is held; hold, release and sign. Each decision goes into the audit_trail view.",
    no_args_is_help=True,
)

AuthorOption = Annotated[str, typer.Option("--by", "--name", metavar="NAME", help="Who decides.")]
ReasonOption = Annotated[str, typer.Option(metavar="TEXT", help="Why.")]


@app.command("list")
def list_(
    assay: Annotated[str | None, typer.Option(metavar="NAME", help="Only this assay.")] = None,
    batch: Annotated[str | None, typer.Option(metavar="NAME", help="Only this staining run.")] = None,
    form: FormatOption = "table",
) -> None:
    """List every file that is held, waiting or rejected, and why."""
    from pdl1_assets.cli.printing import print_table
    from pdl1_assets.services.review import qc

    table = qc.list_unresolved_slides(assay, batch)
    print_table(table.columns, table.rows, form)


@app.command()
def hold(slide: SlideArgument, by: AuthorOption, reason: ReasonOption) -> None:
    """Take a slide's scores out of use until someone overrides the hold."""
    from pdl1_assets.cli.printing import print_stderr
    from pdl1_assets.cli.score_table import print_statuses
    from pdl1_assets.services.review import qc

    print_statuses([held := qc.hold_slide(slide, Author(by, reason))])
    if held.control_role == "positive":
        print_stderr("If it is part of a baseline, replace that with `pdl1 qc baseline --correct`.")


@app.command()
def override(
    by: AuthorOption,
    reason: ReasonOption,
    slide: Annotated[str | None, typer.Argument(help="The slide's name or slide_id.")] = None,
    batch: Annotated[
        str | None, typer.Option(metavar="NAME", help="Instead, lift what this batch's controls hold.")
    ] = None,
    assay: Annotated[str | None, typer.Option(metavar="NAME", help="With --batch: only this assay.")] = None,
) -> None:
    """Lift the hold that a slide's reason names.

    It covers the present score only. If the slide has other holds, its reason then names the next one,
    which needs its own override.
    """
    if (slide is None) == (batch is None):
        raise typer.BadParameter("give either a slide or --batch")

    from pdl1_assets.cli.score_table import print_statuses
    from pdl1_assets.services.review import qc

    author = Author(by, reason)
    print_statuses(
        [qc.override_slide(slide, author)] if slide else qc.override_batch(str(batch), author, assay)
    )


@app.command()
def sign(
    arguments: Annotated[
        list[str],
        typer.Argument(
            metavar="[SLIDE] VALUE",
            help="The slide, unless --case is given. Then a number such as 5, a range such as '<1' or 1-49, "
            "or 'not evaluable'.",
        ),
    ],
    by: AuthorOption,
    reason: ReasonOption,
    case: Annotated[str | None, typer.Option(metavar="ACCESSION", help="Sign this case as a whole.")] = None,
    assay: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --case: needed if it has several assays.")
    ] = None,
    measure: MeasureOption = None,
    replaces: Annotated[
        int | None,
        typer.Option(metavar="ID", help="The id of another person's signature that this one replaces."),
    ] = None,
) -> None:
    """Record a pathologist's final score beside the algorithm's. It does not release a hold.

    If another person has signed the slide or the case, this shows their signature and changes nothing.
    """
    if len(arguments) != (2 if case is None else 1) or (assay and case is None):
        raise typer.BadParameter("give either SLIDE VALUE or --case ACCESSION [--assay NAME] VALUE")

    from pdl1_assets.cli.printing import print_line

    if case is not None:
        from pdl1_assets.services.review.cases import sign_case

        author = Author(by, reason)
        result = sign_case(case, arguments[0], author, assay=assay, measure=measure, replaces=replaces)
        print_line(f"{by} signed {result.final_text} for the case {result.accession}.")
        print_line(f"Final category: {result.final_category}.")
        for caution in result.cautions:
            print_line(caution)
        return

    from pdl1_assets.services.review import qc

    slide, value = arguments
    status, signature = qc.sign_score(slide, value, Author(by, reason), measure=measure, replaces=replaces)
    print_line(f"{by} signed {signature.final_text} for {status.slide}, which is {status.status}.")
    print_line(f"Final category: {signature.final_category}.")


@app.command()
def supersede(
    slide: SlideArgument,
    by: AuthorOption,
    reason: ReasonOption,
    rescan: Annotated[str | None, typer.Argument(help="The scan that replaces it.")] = None,
    undo: Annotated[bool, typer.Option("--undo", help="Instead, undo the last replacement.")] = False,
) -> None:
    """Say that a slide was scanned again, so that only the rescan counts."""
    if undo == bool(rescan):
        raise typer.BadParameter("give either the rescan or --undo")

    from pdl1_assets.cli.score_table import print_statuses
    from pdl1_assets.services.review import qc

    print_statuses([qc.supersede_slide(slide, rescan, Author(by, reason))])


@app.command()
def baseline(
    slides: Annotated[
        list[str], typer.Argument(metavar="SLIDE...", help="Positive controls that look right.")
    ],
    by: AuthorOption,
    reason: ReasonOption,
    correct: Annotated[
        bool, typer.Option("--correct", help="The last baseline was wrong: evaluate its controls again.")
    ] = False,
) -> None:
    """Accept the mean strength of these positive controls as the baseline of their assay and control lot.

    It applies to them and to all that follow. Earlier controls keep their previous baseline.
    """
    from pdl1_assets.cli.printing import print_line
    from pdl1_assets.cli.score_table import print_statuses
    from pdl1_assets.services.review import qc

    strength, statuses = qc.accept_baseline(slides, Author(by, reason), corrects_last=correct)
    print_line(f"The baseline is an optical density of {strength:.2f}.")
    print_statuses(statuses)


@app.command()
def chart(
    to: Annotated[Path, typer.Option(metavar="FILE", help="A .png, .svg or .pdf file.")],
    assay: Annotated[
        str | None, typer.Option(metavar="NAME", help="Needed if several have controls.")
    ] = None,
) -> None:
    """Draw the controls over time (Levey-Jennings), with a panel for each scanner and control."""
    from pdl1_assets.cli.printing import print_line
    from pdl1_assets.services.review import qc

    qc.write_control_chart(to, assay)
    print_line(f"Chart: {to}")


@app.command()
def docs() -> None:
    """Build Data Docs: every Great Expectations suite's results, on one page that works offline."""
    from pdl1_assets.cli.printing import print_line
    from pdl1_assets.services.review import qc

    print_line(f"Data Docs: {qc.build_data_docs().as_uri()}")
