"""`pdl1 report`"""

from pathlib import Path
from typing import Annotated, Literal

import typer

from pdl1_assets.cli.options import MeasureOption
from pdl1_assets.cli.qc import AuthorOption
from pdl1_assets.domain.decisions import Author

app = typer.Typer(
    help="Print a case, or report how well readers and the algorithm agree.", no_args_is_help=True
)


@app.command()
def agreement(
    assay: Annotated[str, typer.Option(metavar="NAME", help="The assay whose labels and scores to compare.")],
    measure: MeasureOption = None,
    to: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the .html file here.")] = None,
    round_: Annotated[
        int | None,
        typer.Option(
            "--round",
            min=1,
            metavar="N",
            help="The reading round. Default: the last with over half as many blind reads as the largest.",
        ),
    ] = None,
) -> None:
    """Compare the readers with each other, and the algorithm with them, and test the acceptance criteria.

    Writes one HTML file to read or print, and renews the SQL view `agreement`. It needs labels, but no
    scans. Every report is kept in PDL1_HOME/reports.
    """
    from pdl1_assets.cli.printing import print_line
    from pdl1_assets.services.agreement.report_runs import issue_agreement_report

    result = issue_agreement_report(assay, measure=measure, round_=round_, output_path=to)
    for sentence in (*result.answer, *result.notes):
        print_line(sentence)
    print_line(f"Report: {result.page}")


@app.command()
def criteria(
    assay: Annotated[str, typer.Option(metavar="NAME", help="The assay to validate.")],
    by: AuthorOption,
    reason: Annotated[
        str, typer.Option(metavar="TEXT", help="Why, or the protocol that they come from.")
    ] = "Validation study",
    measure: MeasureOption = None,
    min_concordance: Annotated[
        float | None, typer.Option(metavar="PERCENT", help="The least overall concordance. Default: 90.")
    ] = None,
    min_positive_cases: Annotated[int | None, typer.Option(metavar="N", help="Default: 20.")] = None,
    min_negative_cases: Annotated[int | None, typer.Option(metavar="N", help="Default: 20.")] = None,
    cutoff: Annotated[
        list[float] | None,
        typer.Option(metavar="VALUE", help="A cut-off to validate. Repeatable. Default: all of the assay's."),
    ] = None,
    scores: Annotated[
        Literal["automatic", "reviewed", "manually_edited"] | None,
        typer.Option(help="The scores that count, with those listed before them. Default: reviewed."),
    ] = None,
    cohort: Annotated[str | None, typer.Option(metavar="NAME", help="Only this manifest cohort.")] = None,
    scanner: Annotated[str | None, typer.Option(metavar="NAME", help="Only scans from this scanner.")] = None,
) -> None:
    """Record the acceptance criteria of a validation study, before its first report.

    They replace all earlier ones, which the view acceptance_criteria keeps. Criteria that are relaxed after
    a report has shown the algorithm's results give no pass on those cases.
    """
    from pdl1_assets.cli.printing import print_line
    from pdl1_assets.services.agreement.criteria import record_criteria

    description = record_criteria(
        assay,
        measure,
        Author(by, reason),
        cutoffs=cutoff,
        min_concordance=min_concordance,
        min_positive_cases=min_positive_cases,
        min_negative_cases=min_negative_cases,
        scores=scores,
        cohort=cohort,
        scanner=scanner,
    )
    print_line(f"Recorded. {description}")


@app.command()
def case(
    accession: Annotated[str, typer.Argument(help="The case, as in the manifest's accession column.")],
    to: Annotated[Path, typer.Option(metavar="FILE", help="The .html file to write.")],
) -> None:
    """Write a case's result, slides and signature as one page to print."""
    from pdl1_assets.cli.printing import print_line
    from pdl1_assets.services.review.cases import write_case_report

    results = write_case_report(accession, to)
    if any(result.signature_outdated for result in results):
        print_line("The case has changed since it was signed.")
    print_line(f"Report: {to}")
