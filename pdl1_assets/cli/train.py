"""`pdl1 train`"""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from pdl1_assets.domain.models import Model
    from pdl1_assets.services.training.runs import TrainingRequest

app = typer.Typer(
    help="Train a network. The same command resumes a stopped training. See docs/training.md.",
    no_args_is_help=True,
)

ImageDirectory = Annotated[
    Path, typer.Argument(exists=True, file_okay=False, help="PNG or JPEG images, with their marks.")
]
AssayOption = Annotated[str, typer.Option(metavar="NAME", help="The assay that will use the model.")]
Mpp = Annotated[float, typer.Option(metavar="X", help="The images' micrometres per pixel: 0.25 at 40x.")]
Name = Annotated[str, typer.Option(metavar="TEXT", help="The model's name in `pdl1 release list`.")]
DataDirectory = Annotated[
    Path, typer.Argument(exists=True, file_okay=False, help="The directory of training sets.")
]
WeightsPath = Annotated[Path, typer.Option(metavar="FILE", help="Where to write the .safetensors file.")]
Count = Annotated[int, typer.Option(min=1)]
Rate = Annotated[float, typer.Option(min=1e-8, max=1)]
Seed = Annotated[int, typer.Option(min=0, help="Decides the split, the first weights and the order.")]


@app.command()
def roi(
    assay: AssayOption,
    backbone: Literal["vit-tiny", "resnet18", "densenet121"] = "vit-tiny",
    weights: Annotated[
        Path | None,
        typer.Option(exists=True, dir_okay=False, help="timm's weights file, in place of the download."),
    ] = None,
    from_scratch: Annotated[bool, typer.Option("--from-scratch", help="Start from random weights.")] = False,
    input_px: Annotated[int, typer.Option(min=32, max=256, help="The side of a 64 um tile.")] = 224,
    tiles_per_class: Annotated[int, typer.Option(min=1, help="The most from one slide.")] = 200,
    name: Name = "roi",
    epochs: Count = 30,
    batch_size: Count = 256,
    learning_rate: Rate = 3e-4,
    seed: Seed = 0,
) -> None:
    """Stage 1: the patch ROI classifier, from the exclusions drawn on the assay's slides.

    It downloads ImageNet weights from the Hugging Face hub, unless --weights or --from-scratch is given.
    """
    if input_px % 16:
        raise typer.BadParameter("it must be a multiple of 16", param_hint="--input-px")
    if weights and from_scratch:
        raise typer.BadParameter("it cannot go with --weights", param_hint="--from-scratch")

    from pdl1_assets.domain.training import RoiTraining
    from pdl1_assets.services.training.roi_classifier import train_roi_classifier

    training = RoiTraining(backbone=backbone, input_px=input_px, tiles_per_class=tiles_per_class)
    _train(
        lambda order: train_roi_classifier(order, training, weights or not from_scratch),
        assay,
        name,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
    )


@app.command()
def cfcrn(
    images: ImageDirectory,
    assay: AssayOption,
    mpp: Mpp,
    patch_px: Annotated[int, typer.Option(help="The side of a training patch, at 0.25 um.")] = 256,
    name: Name = "cfcrn",
    epochs: Count = 90,
    batch_size: Count = 256,
    learning_rate: Rate = 3e-4,
    seed: Seed = 0,
) -> None:
    """Stage 2: the detector C-FCRN, from centre points in LabelMe JSON, QuPath GeoJSON or CSV."""
    from pdl1_assets.services.training.published_networks import train_cfcrn

    _train(
        lambda order: train_cfcrn(images, mpp, order, patch_px),
        assay,
        name,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
    )


@app.command()
def nuclick(
    images: ImageDirectory,
    assay: AssayOption,
    mpp: Mpp,
    width: Annotated[int, typer.Option(min=1, max=64, help="Channels at the finest level.")] = 32,
    name: Name = "nuclick",
    epochs: Count = 200,
    batch_size: Count = 256,
    learning_rate: Rate = 3e-3,
    weight_decay: Annotated[float, typer.Option(min=0, max=1)] = 5e-5,
    seed: Seed = 0,
) -> None:
    """Stage 3: the segmenter NuClick, from images with a NAME.labels.png of their nuclei."""
    from pdl1_assets.services.training.published_networks import train_nuclick

    _train(
        lambda order: train_nuclick(images, mpp, order, width),
        assay,
        name,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        weight_decay=weight_decay,
        seed=seed,
    )


@app.command()
def fine_tune(
    images: ImageDirectory,
    assay: AssayOption,
    mpp: Mpp,
    name: Name = "finder",
    epochs: Count = 30,
    batch_size: Count = 8,
    learning_rate: Rate = 3e-4,
    seed: Seed = 0,
) -> None:
    """Fine-tune the shipped nucleus detector, from centre points alone."""
    from pdl1_assets.services.training.fine_tuning import fine_tune_nucleus_detector

    _train(
        lambda order: fine_tune_nucleus_detector(images, mpp, order),
        assay,
        name,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        seed=seed,
    )


@app.command()
def finder(
    data: DataDirectory,
    to: WeightsPath,
    steps: Annotated[int | None, typer.Option(min=1, help="Default: as for the shipped weights.")] = None,
    batch_size: Annotated[int | None, typer.Option(min=1, help="Default: the same.")] = None,
    seed: int = 0,
) -> None:
    """Train the nucleus detector by the recipe of the shipped weights. See docs/cell-finder.md."""
    from pdl1_assets.cli.printing import print_table
    from pdl1_assets.cli.progress import show_progress_bar
    from pdl1_assets.services.training.nucleus_detector import plan_stages, train_nucleus_detector

    with show_progress_bar("Training", log_every=0.05) as on_progress:
        figures = train_nucleus_detector(data, to, plan_stages(steps, batch_size, seed), on_progress)
    print_table(
        ["held-out figure", "value"], [[name, f"{value:.3f}"] for name, value in vars(figures).items()]
    )


@app.command()
def cells(assay: AssayOption, name: Name = "cells", seed: Seed = 0) -> None:
    """Fit an assay's own cell classifier to its reviewed and taught cells. See docs/cell-classifier.md."""
    from pdl1_assets.cli.printing import print_line, print_table
    from pdl1_assets.cli.progress import show_progress_bar
    from pdl1_assets.services.training.cell_classifier import train_cell_classifier

    with show_progress_bar("Training", log_every=0.05) as on_progress:
        model, requirements = train_cell_classifier(assay, name, seed, on_progress)
    _print_figures(model.details["held_out"])
    print_line()
    print_table(
        ["reviewed score", "patients", "needed", "automatic agrees", "met"],
        [
            [
                r.description,
                r.patient_count,
                r.min_patient_count,
                r.agreeing_count,
                "yes" if r.is_met else "no",
            ]
            for r in requirements
        ],
    )
    print_line()
    if model.details["validated_for"]:
        print_line("It is validated: once it is released, its scores are usable without a review.")
    else:
        print_line("It is not validated: if it is released, slides still wait for a review.")
    print_line(f"To put it to use: pdl1 release promote {model.model_id}")


@app.command()
def bundled_cells(
    data: DataDirectory,
    to: WeightsPath,
    steps: Annotated[int | None, typer.Option(min=1, help="Default: as for the shipped weights.")] = None,
    seed: Seed = 0,
) -> None:
    """Train the cell classifier by the recipe of the shipped weights. See docs/cell-classifier.md."""
    from pdl1_assets.cli.progress import show_progress_bar
    from pdl1_assets.services.training.bundled_cell_classifier import (
        SHIPPED_STEPS,
        train_bundled_cell_classifier,
    )

    with show_progress_bar("Training", log_every=0.05) as on_progress:
        figures = train_bundled_cell_classifier(data, to, steps or SHIPPED_STEPS, seed, on_progress)
    _print_figures(figures)


def _print_figures(figures: dict[str, Any]) -> None:
    from pdl1_assets.cli.printing import print_table

    rows = [[name, f"{value:.3f}" if isinstance(value, float) else value] for name, value in figures.items()]
    print_table(["held-out figure", "value"], rows)


def _train(training: "Callable[[TrainingRequest], Model]", assay: str, name: str, **schedule: Any) -> None:
    from pdl1_assets.cli.printing import print_line
    from pdl1_assets.cli.progress import show_progress_bar
    from pdl1_assets.domain.training import Schedule
    from pdl1_assets.services.training.runs import TrainingRequest

    with show_progress_bar("Training", log_every=0.05) as on_progress:
        model = training(TrainingRequest(assay, name, Schedule(**schedule), on_progress))
    _print_figures(model.details["held_out"])
    print_line()
    print_line(f"To put it to use: pdl1 release promote {model.model_id}")
