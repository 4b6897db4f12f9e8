"""`pdl1 labels`"""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pdl1_assets.cli.options import MeasureOption
from pdl1_assets.domain.labels import CONSENSUS, SheetOptions, ZeroOne, ZeroToThree

if TYPE_CHECKING:
    from pdl1_assets.services.labels.importing import LabelImport

MAX_UNMATCHED_NAMES = 20

app = typer.Typer(help="Import pathologists' scores.", no_args_is_help=True)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A CSV or Excel sheet.")],
    assay: Annotated[str, typer.Option(metavar="NAME", help="The assay that the slides were read for.")],
    measure: MeasureOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Show how each cell is read, and store nothing.")
    ] = False,
    round_: Annotated[
        int | None,
        typer.Option("--round", min=1, max=999, metavar="N", help="The reading round. Default: 1."),
    ] = None,
    blind: Annotated[
        bool | None,
        typer.Option(
            "--blind/--not-blind",
            help="Whether the readers had seen neither the algorithm's score nor each other's. "
            "Default: a new read is blind, and a corrected one stays as it was.",
        ),
    ] = None,
    zero_one: Annotated[
        ZeroOne | None, typer.Option(help="What a sheet of only 0 and 1 means by them.")
    ] = None,
    zero_to_three: Annotated[
        ZeroToThree | None, typer.Option(help="What a sheet of only 0, 1, 2 and 3 means by them.")
    ] = None,
    reader: Annotated[
        str | None, typer.Option(metavar="NAME", help="Who read a sheet with one score column.")
    ] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="Which sheet of a workbook.")] = None,
    ignore_column: Annotated[
        list[str] | None, typer.Option(metavar="HEADING", help="A column that holds no scores. Repeatable.")
    ] = None,
) -> None:
    """Import a sheet of scores, before or after its scans, or a correction of one.

    It has a column per reader, or the columns slide, reader and score. Scores may be written as 5, 5%,
    0,5, <1, 1-49, >=50, IC2, pos, neg or NA. With any bad cell nothing is imported. A correction
    supersedes the label of the same slide, reader and round, which is kept. A column or reader named
    `consensus` is the reference, and does not count as a reader.

    \b
    Example:
      pdl1 labels import readers.xlsx --assay sp142-breast --dry-run
    """
    from pdl1_assets.cli.printing import print_line, print_table
    from pdl1_assets.services.labels.importing import import_labels

    options = SheetOptions(round_, reader, zero_one, sheet, tuple(ignore_column or ()), zero_to_three)
    imported = import_labels(file, assay, options, measure=measure, blind=blind, dry_run=dry_run)
    if dry_run:
        print_table(
            ["cell", "slide", "reader", "round", "written", "read as", "effect"],
            [
                [label.cell, label.slide, label.reader, label.round, label.raw_text, label.score, effect]
                for label, effect in imported.effects
            ],
        )
        print_line()
    for line in (
        *imported.notes,
        *_format_import_summary(imported),
        *_format_unmatched_names(imported, show_all=dry_run),
    ):
        print_line(line)
    if dry_run:
        print_line("Dry run: nothing was stored.")


def _format_import_summary(imported: "LabelImport") -> list[str]:
    from pdl1_assets.services.labels.importing import Effect

    labels = [label for label, _ in imported.effects if label.raw_text]
    effects = Counter(effect for _, effect in imported.effects)
    rounds = ", ".join(map(str, sorted({label.round for label in labels})))
    counts = ", ".join(f"{effects[e]:,} {e}" for e in (Effect.NEW, Effect.CORRECTED, Effect.UNCHANGED))
    readers = dict.fromkeys(label.reader for label in labels if label.reader != CONSENSUS)
    consensus_count = sum(label.reader == CONSENSUS for label in labels)
    lines = [
        f"Readers: {', '.join(readers) or 'none'}."
        + (f" Consensus labels: {consensus_count:,}." if consensus_count else ""),
        f"Slides: {len({label.slide for label in labels}):,}. Round: {rounds}. Labels: {counts}.",
    ]
    if effects[Effect.CORRECTED]:
        lines.append(
            "Earlier labels are kept in reader_score_history. A second reading needs its own --round."
        )
    if kept_count := effects[Effect.PREVIOUS_SCORE_KEPT]:
        lines.append(
            f"Empty cells that leave an earlier score in place: {kept_count:,}. To withdraw one, write NA."
        )
    return lines


def _format_unmatched_names(imported: "LabelImport", *, show_all: bool) -> list[str]:
    if not imported.unmatched:
        return []
    listed = imported.unmatched if show_all else imported.unmatched[:MAX_UNMATCHED_NAMES]
    lines = [f"Names not tied to a slide: {len(imported.unmatched):,}. Their labels wait for one."]
    for entry in listed:
        if entry.candidates:
            lines.append(
                f"  {entry.name} fits several. Write one of these instead: {', '.join(entry.candidates)}"
            )
        else:
            lines.append(f"  {entry.name}" + (f" (did you mean {entry.likely}?)" if entry.likely else ""))
    if len(listed) < len(imported.unmatched):
        lines.append(f"  and {len(imported.unmatched) - len(listed):,} more, which --dry-run lists")
    return lines
