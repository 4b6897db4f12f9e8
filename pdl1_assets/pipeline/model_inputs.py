"""An assay's released models, as inputs of a step."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

from pdl1_assets.db.connection import Connection
from pdl1_assets.db.models import get_released_model
from pdl1_assets.domain.errors import Pdl1Error
from pdl1_assets.domain.models import Role
from pdl1_assets.pipeline.step_input import StepInput
from pdl1_assets.store.classifiers import read_encoder
from pdl1_assets.store.models import get_verified_model_path

ModelReader = Callable[[Path], Any]


def resolve_released_model_input(db: Connection, assay: str, role: Role, read: ModelReader) -> StepInput:
    """The input is absent if no model is released or its file is damaged. `read` is cached per process."""
    if not (model := get_released_model(db, assay, role)):
        return _create_unreleased_input(assay, role)
    return _create_file_input(assay, model.file, read, model=model.model_id)


def resolve_tile_encoder_input(db: Connection, assay: str) -> StepInput:
    """Classifiers with the same encoder share embeddings. A histogram classifier has no encoder."""
    if not (model := get_released_model(db, assay, "slide_classifier")):
        return _create_unreleased_input(assay, "slide_classifier")
    if not (file := model.details.get("encoder")):
        return StepInput({"file": None}, lambda _: None)
    return _create_file_input(assay, file, read_encoder)


def _create_unreleased_input(assay: str, role: Role) -> StepInput:
    return StepInput(None, lambda _: None, f"No {role.replace('_', ' ')} is released for {assay}.")


def _create_file_input(assay: str, file: str, read: ModelReader, **identity: str) -> StepInput:
    try:
        path = get_verified_model_path(assay, file)
    except Pdl1Error as error:
        return StepInput(identity | {"damaged_file": file}, lambda _: None, str(error))
    return StepInput(identity | {"file": file}, lambda _: _read_cached_model(read, path))


@lru_cache(maxsize=8)
def _read_cached_model(read: ModelReader, path: Path) -> Any:
    return read(path)
