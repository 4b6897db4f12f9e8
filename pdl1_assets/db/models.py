"""The model registry and its releases."""

import json
from collections.abc import Sequence
from dataclasses import fields
from typing import Any

from sqlalchemy import Connection

from pdl1_assets.db.connection import acquire_lock, execute_sql
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.models import Model, Release, Role

_MODEL_COLUMNS = ", ".join(field.name for field in fields(Model))
_RELEASE_COLUMNS = ", ".join(field.name for field in fields(Release))


def add_model(db: Connection, model: Model, slide_ids: Sequence[str]) -> None:
    """Register `model`, unless its id is already registered."""
    statement = f"""
        WITH added AS (
            INSERT INTO models ({_MODEL_COLUMNS}) VALUES (:model_id, :name, :assay, :role, :file, :details)
            ON CONFLICT DO NOTHING RETURNING model_id
        )
        INSERT INTO model_slides
        SELECT model_id, content_hash FROM added, slides WHERE slide_id = ANY(:slides)
    """
    execute_sql(db, statement, **vars(model) | {"details": json.dumps(model.details)}, slides=list(slide_ids))


def get_model_by_name(db: Connection, name: str) -> Model:
    """`name` is a model id, or a model name that has only one version."""
    matches = _select_models(db, ":name IN (model_id, name)", name=name)
    if not matches:
        raise UsageError(f"No model is named {name!r}. `pdl1 release list` shows them.")
    if len(matches) > 1:
        versions = "".join(f"\n  {model.model_id}" for model in matches)
        raise UsageError(f"{name} has several versions. Give one of these, the newest last:{versions}")
    return matches[0]


def get_released_model(db: Connection, assay: str, role: Role) -> Model | None:
    """A shared lock prevents another release until the transaction ends."""
    statement = "SELECT pg_advisory_xact_lock_shared(hashtextextended(:name, 0))"
    execute_sql(db, statement, name=_get_lock_name(assay, role))
    condition = "model_id IN (SELECT model_id FROM active_releases WHERE assay = :assay AND role = :role)"
    return next(iter(_select_models(db, condition, assay=assay, role=role)), None)


def lock_releases(db: Connection, assay: str, role: Role) -> None:
    """Block until no step is using the released model."""
    acquire_lock(db, _get_lock_name(assay, role))


def list_releases(db: Connection, assay: str | None = None) -> list[Release]:
    statement = (
        f"SELECT {_RELEASE_COLUMNS} FROM releases WHERE assay = coalesce(:assay, assay) ORDER BY release_id"
    )
    return [Release(**row) for row in execute_sql(db, statement, assay=assay).mappings()]


def add_release(
    db: Connection, assay: str, role: Role, action: str, model_id: str | None, by: str, reason: str | None
) -> Release:
    statement = f"""
        INSERT INTO releases (assay, role, action, model_id, released_by, reason)
        VALUES (:assay, :role, :action, :model_id, :by, :reason) RETURNING {_RELEASE_COLUMNS}
    """
    values = {"action": action, "model_id": model_id, "by": by, "reason": reason}
    return Release(**execute_sql(db, statement, assay=assay, role=role, **values).mappings().one())


def withdraw_results(db: Connection, assay: str, asset: str) -> int:
    """Delete the results of `asset` and its dependents in `assay`. Return the count of withdrawn scores."""
    statement = """
        DELETE FROM results USING slides
        WHERE slides.slide_id = results.slide_id AND assay = :assay AND :asset = ANY(made_from || asset)
        RETURNING score_id
    """
    return sum(row.score_id is not None for row in execute_sql(db, statement, assay=assay, asset=asset))


def list_trained_models(db: Connection, assay: str | None) -> list[dict[str, Any]]:
    statement = """
        SELECT model_id, assay, role, in_use, training_slides, registered_at FROM trained_models
        WHERE assay = coalesce(:assay, assay) ORDER BY assay, role, registered_at
    """
    return [dict(row) for row in execute_sql(db, statement, assay=assay).mappings()]


def delete_models(db: Connection, assays: list[str]) -> None:
    for table in ("releases", "models"):
        execute_sql(db, f"DELETE FROM {table} WHERE assay = ANY(:assays)", assays=assays)


def _get_lock_name(assay: str, role: Role) -> str:
    return f"release {assay} {role}"


def _select_models(db: Connection, condition: str, **values: Any) -> list[Model]:
    rows = execute_sql(
        db, f"SELECT {_MODEL_COLUMNS} FROM models WHERE {condition} ORDER BY registered_at", **values
    )
    return [Model(**row) for row in rows.mappings()]
