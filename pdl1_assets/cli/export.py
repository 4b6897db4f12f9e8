"""`pdl1 export`"""

from pathlib import Path
from typing import Annotated

import typer

from pdl1_assets.cli.printing import print_line

app = typer.Typer(help="Write a slide's cells, ROI, image or explanation to a file.", no_args_is_help=True)

SlideArgument = Annotated[str, typer.Argument(help="The slide's name or slide_id, as in slide_status.")]
ToOption = Annotated[Path, typer.Option(metavar="FILE", help="Ends in .csv, .parquet or .geojson.")]


@app.command()
def cells(
    slide: SlideArgument,
    to: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .csv, .parquet, .geojson or .h5ad.")],
) -> None:
    """Write every cell of a slide, also of a held or waiting one.

    The columns are x_px and y_px (full-resolution pixels), area_um2 (the nucleus), brown_fraction,
    positive, selected (counted in TPS*), in_roi, cell_id, membrane_dab_od, intensity (0 to 3),
    cytoplasm_dab_od, nucleus_dab_od, cell_class, tumor_probability, labelled (the class is a reader's)
    and stained (as the measures count it). GeoJSON holds the outlines too, and AnnData (.h5ad) the
    positions in micrometres.
    """
    from pdl1_assets.services.review.export import export_cells

    print_line(f"Wrote {export_cells(slide, to):,} cells to {to}.")


@app.command()
def roi(slide: SlideArgument, to: ToOption) -> None:
    """Write the region that was scored: as an outline for QuPath, or as a table of its 64 um tiles."""
    from pdl1_assets.services.review.export import export_roi

    print_line(f"Wrote an ROI of {export_roi(slide, to):.2f} mm2 to {to}.")


@app.command()
def image(
    slide: SlideArgument,
    to: Annotated[Path, typer.Option(metavar="NAME", help="A new directory that ends in .ome.zarr.")],
    mpp: Annotated[
        float | None, typer.Option(metavar="UM", help="Micrometres per pixel. Default: the scan's own.")
    ] = None,
) -> None:
    """Write a slide's pixels as an OME-Zarr pyramid, with its masks and nuclei as labels.

    It reads the scanner's file, and copies neither its label image nor its metadata.
    """
    from pdl1_assets.analysis.blocks import use_execution_options, use_thread_count
    from pdl1_assets.cli.progress import track_task_progress
    from pdl1_assets.services.research.images import export_image
    from pdl1_assets.system_resources import get_cpu_count

    with track_task_progress() as options, use_execution_options(options), use_thread_count(get_cpu_count()):
        labels = export_image(slide, to, mpp)
    print_line(f"Wrote {to}, with the labels {', '.join(labels)}.")


@app.command()
def explanation(
    slide: SlideArgument, to: Annotated[Path, typer.Option(metavar="FILE", help="Ends in .png or .jpg.")]
) -> None:
    """Draw why a slide has its TPS*: the counted cells, the nuclear areas with their band, and the counts."""
    from pdl1_assets.services.review.explanation import export_explanation

    export_explanation(slide, to)
    print_line(f"Wrote {to}.")
