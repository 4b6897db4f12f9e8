"""Register a trained model, whatever its role. Using it takes a release."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pdl1_assets.assays.loader import ASSAY_NAME_PATTERN
from pdl1_assets.db.connection import Connection
from pdl1_assets.db.models import add_model
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.models import Model, Role
from pdl1_assets.store.models import store_model_file


def validate_model_name(name: str) -> None:
    if not ASSAY_NAME_PATTERN.fullmatch(name):
        raise UsageError("A model's name has only lower-case letters, digits, '.', '-' and '_'.")


def register_model(
    db: Connection,
    file: Path,
    *,
    name: str,
    assay: str,
    role: Role,
    trained_on: Sequence[str],
    details: dict[str, Any],
) -> Model:
    """`trained_on` holds slide ids. The same file under the same name is the same version."""
    stored_name = store_model_file(assay, file)
    model = Model(f"{name}@{stored_name[:8]}", name, assay, role, stored_name, details)
    add_model(db, model, trained_on)
    return model
