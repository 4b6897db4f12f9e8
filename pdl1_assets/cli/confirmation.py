"""Ask for consent before a command removes or withdraws something."""

import sys
from typing import Annotated

import typer

from pdl1_assets.domain.errors import UsageError

YesOption = Annotated[
    bool, typer.Option("--yes", help="Do not ask for confirmation. Required when stdin is not a terminal.")
]


def require_confirmation(question: str, *, yes: bool) -> None:
    """Return only if `yes` is set or the user agrees on a terminal. Piped input never counts as consent."""
    if yes:
        return
    if sys.stdin is None or not sys.stdin.isatty():
        raise UsageError(
            f"{question} This needs confirmation, and stdin is not a terminal. "
            "Run the command again with --yes to confirm."
        )
    typer.confirm(question, abort=True, err=True)
