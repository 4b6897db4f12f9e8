"""Experiment definitions, splits, predictions and metrics."""

import json
from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import Connection

from pdl1_assets.db.connection import acquire_lock, execute_sql
from pdl1_assets.domain.experiments import (
    Experiment,
    ExperimentPlan,
    HeldOutPrediction,
    LabelledSlide,
    ModelEvaluation,
)


def lock_experiment(db: Connection, name: str) -> None:
    acquire_lock(db, f"experiment {name}")


def get_training_slide_details(db: Connection, slide_ids: list[str]) -> dict[str, dict[str, Any]]:
    """Return `patient`, `is_control` and the result `fingerprints`, by slide id."""
    statement = """
        SELECT
            slide_id, patient, control_role IS NOT NULL AS is_control,
            (
                SELECT coalesce(jsonb_object_agg(asset, fingerprint), '{}') FROM results
                WHERE results.slide_id = slides.slide_id AND outcome = 'computed'
            ) AS fingerprints
        FROM slides WHERE slide_id = ANY(:slide_ids)
    """
    return {row["slide_id"]: dict(row) for row in execute_sql(db, statement, slide_ids=slide_ids).mappings()}


def get_plan(db: Connection, name: str) -> ExperimentPlan | None:
    definition = execute_sql(
        db, "SELECT definition FROM experiments WHERE experiment = :name", name=name
    ).scalar()
    if definition is None:
        return None
    slides = sorted(
        _select_records(db, "experiment_slides", name, LabelledSlide), key=lambda slide: slide.slide_id
    )
    return ExperimentPlan(
        Experiment.model_validate(definition),
        [slide for slide in slides if not slide.left_out],
        [slide for slide in slides if slide.left_out],
    )


def save_plan(db: Connection, plan: ExperimentPlan) -> None:
    """Replace the stored plan, deleting its predictions and metrics."""
    name, assay = plan.experiment.name, plan.experiment.assay
    delete_experiment(db, name)
    statement = "INSERT INTO experiments VALUES (:name, :assay, :definition)"
    execute_sql(db, statement, name=name, assay=assay, definition=plan.experiment.model_dump_json())
    _replace_records(db, "experiment_slides", name, [*plan.slides, *plan.left_out])


def list_predictions(db: Connection, name: str) -> list[HeldOutPrediction]:
    return _select_records(db, "experiment_predictions", name, HeldOutPrediction)


def save_predictions(db: Connection, name: str, predictions: Sequence[HeldOutPrediction]) -> None:
    _replace_records(db, "experiment_predictions", name, predictions)


def list_accuracy_results(db: Connection, name: str) -> list[ModelEvaluation]:
    return _select_records(db, "experiment_accuracy", name, ModelEvaluation)


def save_accuracy(db: Connection, name: str, results: Sequence[ModelEvaluation]) -> None:
    _replace_records(db, "experiment_accuracy", name, results)


def list_assay_experiments(db: Connection, assays: list[str]) -> list[str]:
    statement = "SELECT experiment FROM experiments WHERE assay = ANY(:assays)"
    return list(execute_sql(db, statement, assays=assays).scalars())


def delete_experiment(db: Connection, name: str) -> None:
    execute_sql(db, "DELETE FROM experiments WHERE experiment = :name", name=name)


def _select_records(db: Connection, table: str, name: str, record_type: type) -> list[Any]:
    columns = ", ".join(field.name for field in fields(record_type))
    rows = execute_sql(db, f"SELECT {columns} FROM {table} WHERE experiment = :name", name=name).mappings()
    return list(map(TypeAdapter(record_type).validate_python, map(dict, rows)))


def _replace_records(db: Connection, table: str, name: str, records: Sequence[Any]) -> None:
    execute_sql(db, f"DELETE FROM {table} WHERE experiment = :name", name=name)
    rows = json.dumps([asdict(record) | {"experiment": name} for record in records])
    execute_sql(
        db, f"INSERT INTO {table} SELECT * FROM jsonb_populate_recordset(NULL::{table}, :rows)", rows=rows
    )
