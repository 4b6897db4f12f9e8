"""An experiment's cached files, each named by a hash of its inputs."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from pdl1_assets.domain.experiments import NAME_PATTERN
from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import remove_path, write_atomically
from pdl1_assets.store.integrity import get_checksum_path, is_intact, write_checksums
from pdl1_assets.store.results import get_slide_directory


def get_definition_path(experiment: str) -> Path:
    return get_settings().get_data_directory("experiments") / f"{experiment}.toml"


def list_experiment_names() -> list[str]:
    files = get_settings().get_data_directory("experiments").glob("*.toml")
    return sorted(file.stem for file in files if re.fullmatch(NAME_PATTERN, file.stem))


def get_experiment_report_path(experiment: str) -> Path:
    return get_settings().get_data_directory("experiments") / f"{experiment}.html"


def get_cache_directory(experiment: str, slide_id: str | None = None) -> Path:
    """Data derived from one slide is stored in that slide's directory, and is erased with it."""
    return (get_slide_directory(slide_id) if slide_id else get_settings().home) / "experiments" / experiment


def get_or_create_file(directory: Path, file_name: str, inputs: Any, write: Callable[[Path], None]) -> Path:
    """`file_name` is such as `encoder.safetensors`. `inputs`, the cache key, must be JSON-serializable."""
    digest = hashlib.sha256(json.dumps(inputs, default=dict, sort_keys=True).encode()).hexdigest()
    path = directory / file_name.replace(".", f"-{digest[:16]}.")
    if not is_intact(path):
        directory.mkdir(parents=True, exist_ok=True)
        with write_atomically(path) as temporary_path:
            write(temporary_path)
        write_checksums(path)
    return path


def remove_stale_files(experiment: str, file_name: str, keep: Iterable[Path]) -> None:
    """Remove the versions of `file_name` that are not in `keep`, and leftover temporary files."""
    pattern = file_name.replace(".", "-*.")
    for path in {
        path for directory in _list_cache_directories(experiment) for path in directory.glob(pattern)
    } - set(keep):
        remove_path(path)
        remove_path(get_checksum_path(path))


def remove_experiment_files(experiment: str) -> None:
    for path in (
        *_list_cache_directories(experiment),
        get_experiment_report_path(experiment),
        get_definition_path(experiment),
    ):
        remove_path(path)


def _list_cache_directories(experiment: str) -> list[Path]:
    return [
        get_cache_directory(experiment),
        *get_settings().get_data_directory("slides").glob(f"*/experiments/{experiment}"),
    ]
