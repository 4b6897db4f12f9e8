"""An experiment's definition as TOML."""

from pathlib import Path

from pydantic import ValidationError

from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.experiments import Experiment
from pdl1_assets.domain.toml_text import parse_toml


def read_experiment(file: Path, default_name: str | None = None) -> Experiment:
    """Parse `file`. The experiment's name defaults to `default_name`, then to the file's stem."""
    try:
        keys = parse_toml(file.read_bytes(), f"The experiment file {file}")
    except OSError as error:
        raise UsageError(f"The experiment file {file} cannot be read: {error.strerror}.") from None
    try:
        return Experiment.model_validate({"name": default_name or file.stem} | keys)
    except ValidationError as error:
        problems = "".join(f"\n  {'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
        raise UsageError(f"Correct the experiment file {file}:{problems}") from None
