"""`pdl1 calibrate`"""

from pathlib import Path
from typing import Annotated

import typer


def calibrate(
    assay: Annotated[str, typer.Option(metavar="NAME", help="An assay that measures TPS*.")],
    cohort: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only the slides of this cohort in the manifest.")
    ] = None,
    round_: Annotated[
        int | None,
        typer.Option("--round", min=1, metavar="N", help="Default: as in `pdl1 report agreement`."),
    ] = None,
    to: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write the .png plot.")] = None,
) -> None:
    """Search TPS*'s m, k and t against the readers' mean, from the stored cells.

    It changes no assay and no score. If you change m, k or t afterwards, the slides that it used leave the
    agreement report; --cohort spares the others.
    """
    from pdl1_assets.cli.printing import print_line, print_table
    from pdl1_assets.cli.progress import show_progress_bar
    from pdl1_assets.reports.calibration import COLUMNS, build_calibration_rows, format_calibration_conclusion
    from pdl1_assets.services.training import calibration
    from pdl1_assets.settings import get_settings

    with show_progress_bar("Reading cell tables") as on_progress:
        result = calibration.calibrate_assay(
            assay, round_=round_, cohort=cohort, output_path=to, on_progress=on_progress
        )
    if result.assay.synthetic:
        print_line("These slides and readers are synthetic.")
    print_table(COLUMNS, build_calibration_rows(result.calibration))
    print_line()
    print_line(format_calibration_conclusion(result.calibration))
    if result.calibration.is_better:
        best, name = result.calibration.best_config, result.assay.name
        print_line(f"To use them, put this in {get_settings().home / 'assays' / name}.toml:")
        for line in ("", "[tps]", f"m = {best.m:g}", f"k = {best.k}", f"t = {best.t:g}", ""):
            print_line(line)
        print_line(
            f"Then run `pdl1 release apply --assay {name}`. These slides then leave the agreement report."
        )
    print_line(f"Plot: {result.plot}")
