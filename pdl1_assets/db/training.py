"""The slides that networks and parameters may be fitted to."""

import json
from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection

from pdl1_assets.db.connection import execute_sql
from pdl1_assets.domain.cells import TpsConfig
from pdl1_assets.domain.training import PatientSlide


def list_patient_slides(db: Connection) -> list[PatientSlide]:
    return _select_patient_slides(db, "true")


def list_slides_with_exclusions(db: Connection, assay: str) -> list[PatientSlide]:
    """Return patient slides that have a tissue mask and an exclusion annotation."""
    condition = """
        assay = :assay AND control_role IS NULL AND NOT overwritten
        AND slide_id IN (SELECT slide_id FROM results WHERE asset = 'tissue_mask' AND outcome = 'computed')
        AND (
            SELECT regions @> '[{"role": "exclude"}]' FROM drawings
            WHERE drawings.slide_id = slides.slide_id ORDER BY drawing_id DESC LIMIT 1
        )
    """
    return _select_patient_slides(db, condition, assay=assay)


def list_slides_with_cell_labels(db: Connection, assay: str) -> list[PatientSlide]:
    """Return patient slides that have a cell table, and answered or taught cells."""
    condition = """
        assay = :assay AND control_role IS NULL AND NOT overwritten
        AND slide_id IN (SELECT slide_id FROM results WHERE asset = 'cell_table' AND outcome = 'computed')
        AND slide_id IN (SELECT slide_id FROM active_cell_edits WHERE action <> 'sample')
    """
    return _select_patient_slides(db, condition, assay=assay)


def list_slides_with_usable_scores(db: Connection, assay: str, cohort: str | None) -> list[PatientSlide]:
    """Controls are excluded."""
    condition = """
        slide_id IN (SELECT slide_id FROM current_scores WHERE assay = :assay AND measure = 'tps_star')
        AND (CAST(:cohort AS text) IS NULL OR fold_name(cohort) = fold_name(:cohort))
    """
    return _select_patient_slides(db, condition, assay=assay, cohort=cohort)


def record_calibration(db: Connection, slide_ids: Sequence[str], current: TpsConfig, best: TpsConfig) -> None:
    """Exclude `slide_ids` from reports once they are scored with parameters other than `current`."""
    statement = """
        INSERT INTO fitted_slides (slide_id, purpose, fitted, unless_scored_by)
        SELECT unnest(CAST(:slide_ids AS text[])), 'calibration', :fitted, :present
        ON CONFLICT DO NOTHING
    """
    fitted = f"m={best.m:g} k={best.k} t={best.t:g}"
    execute_sql(db, statement, slide_ids=list(slide_ids), fitted=fitted, present=json.dumps(dict(current)))


def _select_patient_slides(db: Connection, condition: str, **values: Any) -> list[PatientSlide]:
    """Slides without a patient are grouped by name."""
    statement = f"""
        SELECT
            slide_id, slide AS name, fold_name(coalesce(patient, slide)) AS patient,
            control_role IS NOT NULL AS is_control
        FROM slides WHERE {condition} ORDER BY slide_id
    """
    return [PatientSlide(**row) for row in execute_sql(db, statement, **values).mappings()]
