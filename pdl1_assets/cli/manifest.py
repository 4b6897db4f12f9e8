"""`pdl1 manifest`"""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from pdl1_assets.cli.confirmation import YesOption
from pdl1_assets.cli.score import run_with_consent

app = typer.Typer(help="Give slides their names, patients, batches and pixel sizes.", no_args_is_help=True)


@app.command("import")
def import_(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False, help="A CSV or Excel sheet.")],
    yes: YesOption = False,
) -> None:
    """Import a manifest, before or after its scans, or a correction of one.

    It needs a `file` column. The others may be name, patient, accession, block, assay, site, cohort,
    specimen type, batch, control, mpp, scanner, stainer and antibody lot. A slide whose assay or pixel
    size changes is scored again.
    """
    from pdl1_assets.cli.printing import print_line
    from pdl1_assets.cli.score_table import print_scoring_result
    from pdl1_assets.services.scoring.runs import import_manifest_and_rescore

    result = run_with_consent(partial(import_manifest_and_rescore, file), yes=yes)
    if result.manifest:
        print_line(f"Rows read: {result.manifest.rows:,}. New or corrected: {result.manifest.changed:,}.")
    raise typer.Exit(print_scoring_result(result))
