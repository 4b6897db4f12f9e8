"""The audit trail, the holds that it acts on, and the controls' baselines."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from typing import Any

from pdl1_assets.db.connection import Connection, execute_sql
from pdl1_assets.domain.controls import ControlRun
from pdl1_assets.domain.decisions import Action, Author, Hold, Signature
from pdl1_assets.domain.labels import WrittenScore


def add_decision(
    db: Connection,
    slide_id: str,
    action: Action,
    author: Author,
    *,
    value: float | None = None,
    causes: list[str] | None = None,
    rescan_id: str | None = None,
) -> None:
    statement = """
        INSERT INTO decisions (
            slide_id, action, person, reason, authenticated, value, causes, rescan_id, score_id
        )
        VALUES (
            :slide_id, :action, trim(:person), trim(:reason), :authenticated, :value, :causes, :rescan_id,
            (SELECT score_id FROM active_scores WHERE slide_id = :slide_id AND is_primary)
        )
    """
    details = {"value": value, "causes": causes, "rescan_id": rescan_id}
    execute_sql(db, statement, slide_id=slide_id, action=action, **vars(author), **details)


def add_signature(
    db: Connection,
    slide_id: str,
    author: Author,
    score: WrittenScore,
    *,
    measure: str,
    score_text: str,
    category: str,
) -> None:
    statement = """
        INSERT INTO decisions (
            slide_id, action, person, reason, authenticated, assay, assay_revision, measure,
            value, form, low, high, high_excluded, score_text, category, score_id, causes
        )
        SELECT
            slide_id, 'sign', trim(:person), trim(:reason), :authenticated, assay, assay_revision, :measure,
            :value, :form, :low, :high, :high_excluded, :score_text, :category,
            (SELECT score_id FROM active_scores WHERE slide_id = :slide_id AND measure = :measure),
            ARRAY(SELECT cause FROM open_holds WHERE slide_id = :slide_id ORDER BY tier, cause)
        FROM slides WHERE slide_id = :slide_id
    """
    values = asdict(score) | {"value": score.value, "score_text": score_text, "category": category}
    execute_sql(db, statement, slide_id=slide_id, measure=measure, **vars(author), **values)


def get_signature(db: Connection, slide_id: str, measure: str) -> Signature | None:
    """Return the current signature. One that an upgrade could give no measure matches any `measure`."""
    statement = f"""
        SELECT {", ".join(field.name for field in fields(Signature))} FROM current_signatures
        WHERE slide_id = :slide_id AND coalesce(measure, :measure) = :measure ORDER BY signature_id DESC
    """
    row = execute_sql(db, statement, slide_id=slide_id, measure=measure).mappings().first()
    return Signature(**row) if row else None


def list_open_holds(db: Connection, slide_id: str) -> list[Hold]:
    statement = """
        SELECT kind, cause, message, tier FROM open_holds WHERE slide_id = :slide_id ORDER BY tier, cause
    """
    return [Hold(**row) for row in execute_sql(db, statement, slide_id=slide_id).mappings()]


def get_evaluated_status(db: Connection, slide_id: str) -> Any:
    """Return the slide's row of `evaluated_statuses`."""
    return execute_sql(
        db, "SELECT * FROM evaluated_statuses WHERE slide_id = :slide_id", slide_id=slide_id
    ).one()


def list_unusable_slides(db: Connection, assay: str | None, batch: str | None) -> list[tuple[Any, ...]]:
    statement = """
        SELECT slide, assay, batch, status, reason, slide_id FROM slide_status
        WHERE status IN ('held', 'waiting', 'rejected')
            AND (slide_id IN (SELECT slide_id FROM superseded_slides)) IS NOT TRUE
            AND assay = coalesce(lower(:assay), assay)
            AND (CAST(:batch AS text) IS NULL OR fold_name(batch) = fold_name(:batch))
        ORDER BY status, batch, slide
    """
    return [tuple(row) for row in execute_sql(db, statement, assay=assay, batch=batch)]


def list_slides_held_by_batch(db: Connection, batch: str, assay: str | None) -> list[str]:
    statement = """
        SELECT DISTINCT slide_id FROM open_holds JOIN slides USING (slide_id)
        WHERE fold_name(batch) = fold_name(:batch) AND assay = coalesce(lower(:assay), assay)
            AND kind IN ('control', 'awaiting_control')
            AND slide_id IN (SELECT slide_id FROM active_scores)
            AND slide_id NOT IN (SELECT slide_id FROM superseded_slides)
        ORDER BY slide_id
    """
    return list(execute_sql(db, statement, batch=batch, assay=assay).scalars())


def get_primary_score_id(db: Connection, slide_id: str) -> int | None:
    statement = "SELECT score_id FROM active_scores WHERE slide_id = :slide_id AND is_primary"
    return execute_sql(db, statement, slide_id=slide_id).scalar()


def count_patients(db: Connection, slide_ids: list[str]) -> int:
    statement = "SELECT count(DISTINCT fold_name(patient)) FROM slides WHERE slide_id = ANY(:slide_ids)"
    return int(execute_sql(db, statement, slide_ids=slide_ids).scalar_one())


def list_rescan_ids(db: Connection, slide_id: str) -> list[str]:
    statement = "SELECT rescan_id FROM superseded_slides WHERE slide_id = :slide_id"
    return list(execute_sql(db, statement, slide_id=slide_id).scalars())


def list_control_results(
    db: Connection, *, slide_id: str | None = None, assay: str | None = None
) -> list[ControlRun]:
    """Return the control runs, oldest first."""
    column, value = ("slide_id", slide_id) if slide_id else ("assay", assay)
    statement = f"""
        SELECT {", ".join(field.name for field in fields(ControlRun))} FROM control_results
        WHERE {column} = :value ORDER BY registered_at, slide_id
    """
    return [ControlRun(**row) for row in execute_sql(db, statement, value=value).mappings()]


def list_assays_with_controls(db: Connection) -> list[str]:
    statement = "SELECT DISTINCT assay FROM slides WHERE control_role IS NOT NULL ORDER BY assay"
    return list(execute_sql(db, statement).scalars())


def add_baseline(
    db: Connection,
    controls: Sequence[ControlRun],
    strength: float,
    spread: float | None,
    *,
    corrects_last: bool,
) -> None:
    """With `corrects_last`, the new baseline replaces the latest one and inherits its `valid_from`."""
    statement = """
        WITH corrected AS (
            UPDATE baselines SET was_wrong = true
            WHERE :corrects_last AND baseline_id = (
                SELECT max(baseline_id) FROM baselines
                WHERE assay = :assay AND fold_name(control_lot) IS NOT DISTINCT FROM fold_name(:lot)
                    AND NOT was_wrong
            )
            RETURNING valid_from
        )
        INSERT INTO baselines (assay, control_lot, strength, spread, slide_ids, valid_from)
        SELECT :assay, :lot, :strength, :spread, :slide_ids, coalesce(min(valid_from), now()) FROM corrected
    """
    values = {"assay": controls[0].assay, "lot": controls[0].control_lot, "corrects_last": corrects_last}
    execute_sql(
        db, statement, strength=strength, spread=spread, slide_ids=[c.slide_id for c in controls], **values
    )
