"""Options that several commands share."""

from typing import Annotated

import typer

MeasureOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="One of the assay's measures. Default: the primary one.")
]
