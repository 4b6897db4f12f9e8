"""Models' files, each named by the hash of its content."""

import hashlib
import shutil
from pathlib import Path

from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.settings import get_settings
from pdl1_assets.store.atomic import write_atomically


def get_models_directory(assay: str) -> Path:
    return get_settings().get_data_directory("models", assay)


def store_model_file(assay: str, source: Path) -> str:
    """Copy a file into the store, and return its name there."""
    destination = get_models_directory(assay) / f"{_compute_sha256(source)}{source.suffix}"
    if not _is_intact(destination):
        with write_atomically(destination) as temporary_path:
            shutil.copyfile(source, temporary_path)
    return destination.name


def get_verified_model_path(assay: str, name: str) -> Path:
    """Return the path of the model file `name`, after verifying its hash."""
    path = get_models_directory(assay) / name
    if not _is_intact(path):
        raise Pdl1Error(
            f"The model file {path} is missing or was changed. Restore it, or release another model."
        )
    return path


def _is_intact(path: Path) -> bool:
    return path.is_file() and _compute_sha256(path) == path.stem


def _compute_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
