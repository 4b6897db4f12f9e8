"""Validate the path of a command's output file."""

from pathlib import Path

from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.slides import is_input_file
from pdl1_assets.domain.errors import UsageError


def validate_output_path(output_path: Path, *suffixes: str) -> None:
    if output_path.suffix.lower() not in suffixes or output_path.is_dir() or not output_path.parent.is_dir():
        raise UsageError(
            f"{output_path} must name a {' or '.join(suffixes)} file in a directory that exists."
        )
    require_not_input_file(output_path)


def require_not_input_file(output_path: Path) -> None:
    if output_path.exists():
        with begin_transaction() as db:
            if is_input_file(
                db, [str(output_path.resolve()), str(output_path.parent.resolve() / output_path.name)]
            ):
                raise UsageError(f"{output_path} is a scan or a sheet that was read in. Choose another name.")
