"""`pdl1 score`"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from pdl1_assets.cli.confirmation import YesOption, require_confirmation

if TYPE_CHECKING:
    from pdl1_assets.services.scoring.runs import ScoringResult

FormatOption = Annotated[
    Literal["table", "csv", "json"], typer.Option("--format", help="How to print the rows.")
]


def score(
    paths: Annotated[
        list[Path],
        typer.Argument(exists=True, readable=False, metavar="PATH...", help="Scans, or directories of them."),
    ],
    assay: Annotated[
        str, typer.Option(metavar="NAME", help="sp142-breast, 22c3-dlbcl, or one from PDL1_HOME/assays.")
    ],
    mpp: Annotated[
        float | None,
        typer.Option(metavar="X", help="Micrometres per pixel, for files that state none (PNG, JPEG)."),
    ] = None,
    manifest: Annotated[
        Path | None,
        typer.Option(
            exists=True,
            dir_okay=False,
            metavar="FILE",
            help="A CSV or Excel sheet of names, patients, batches, and per-slide assays and pixel sizes.",
        ),
    ] = None,
    form: FormatOption = "table",
    yes: YesOption = False,
) -> None:
    """Score scans, and print a row for each.

    Reads every OpenSlide format (SVS, NDPI, MRXS, DICOM and more), brightfield OME-TIFF, PNG and JPEG.
    The files are never moved or changed. A slide that fails a check is held and shows no score.
    Scoring an unchanged slide again does no work. Changing a scored slide's assay needs confirmation.

    \b
    Examples:
      pdl1 score scans/ --assay sp142-breast
      pdl1 score field.png --assay 22c3-dlbcl --mpp 0.25
    """
    from pdl1_assets.cli.score_table import print_scoring_result
    from pdl1_assets.services.scoring import runs

    result = run_with_consent(partial(runs.score_files, paths, assay, mpp=mpp, manifest=manifest), yes=yes)
    raise typer.Exit(print_scoring_result(result, form))


def run_with_consent(run: Callable[..., "ScoringResult"], *, yes: bool) -> "ScoringResult":
    """Call `run(progress=, change_assay=)`, and ask the user if it would change a scored slide's assay."""
    from pdl1_assets.cli.progress import track_slide_progress
    from pdl1_assets.services.scoring.assay_changes import AssayChangeError

    try:
        with track_slide_progress() as progress:
            return run(progress=progress, change_assay=yes)
    except AssayChangeError as error:
        require_confirmation(f"{error} Change the assay?", yes=False)
    return run_with_consent(run, yes=True)


def rescore(
    slides: Annotated[list[str] | None, typer.Argument(metavar="[SLIDE]...", show_default=False)] = None,
    assay: Annotated[str | None, typer.Option(metavar="NAME", help="The slides of this assay.")] = None,
    failed: Annotated[bool, typer.Option("--failed", help="Those whose last run failed.")] = False,
    outdated: Annotated[bool, typer.Option("--outdated", help="Those scored by an outdated method.")] = False,
    everything: Annotated[bool, typer.Option("--all", help="Every slide.")] = False,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Only list what would be computed again, and why. Default: all slides."
        ),
    ] = False,
    form: FormatOption = "table",
) -> None:
    """Score known slides again, by the present version, assay files and models.

    An upgrade or an edited assay changes no earlier score until you ask for it here. Only the steps that
    it affects are done again, and the old score stays in score_history.
    """
    if not (slides or assay or failed or outdated or everything or dry_run):
        raise typer.BadParameter("name the slides, or give --assay, --failed, --outdated or --all")

    from pdl1_assets.cli.printing import print_stderr, print_table
    from pdl1_assets.cli.progress import track_slide_progress
    from pdl1_assets.cli.score_table import print_scoring_result
    from pdl1_assets.services.scoring import runs

    if not (selected := runs.select_slides(slides or (), assay, failed, outdated)):
        print_stderr("No slide fits.")
    if dry_run:
        rows = [
            [
                slide.slide_id,
                slide.assay,
                ", ".join(plan),
                "; ".join(f"{name}: {cause}" for name, cause in plan.items() if cause),
            ]
            for slide, plan in runs.plan_rescoring(selected).items()
        ]
        print_table(["slide_id", "assay", "would_compute", "cause"], rows, form)
        print_stderr(f"{len(rows):,} of {len(selected):,} slides would be computed or checked again.")
        return
    with track_slide_progress() as progress:
        result = runs.rescore_slides(selected, progress)
    raise typer.Exit(print_scoring_result(result, form))
