"""Asset results, scores and check results."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import fields

from sqlalchemy import Connection

from pdl1_assets.db.connection import execute_sql
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.results import Metadata, Result
from pdl1_assets.domain.scores import CheckResult, Score, Tier

_COLUMNS = ", ".join(field.name for field in fields(Result))


def get_results(db: Connection, slide_id: str) -> dict[str, Result]:
    rows = execute_sql(db, f"SELECT {_COLUMNS} FROM results WHERE slide_id = :slide_id", slide_id=slide_id)
    return {row["asset"]: Result(**row) for row in rows.mappings()}


def get_result_facts(db: Connection, slide_id: str, asset: str) -> Metadata:
    """Return an empty mapping if the slide has no such result."""
    statement = "SELECT facts FROM results WHERE slide_id = :slide_id AND asset = :asset"
    return execute_sql(db, statement, slide_id=slide_id, asset=asset).scalar() or {}


def list_computed_assets(db: Connection, slide_id: str) -> list[str]:
    statement = "SELECT asset FROM results WHERE slide_id = :slide_id AND outcome = 'computed'"
    return list(execute_sql(db, statement, slide_id=slide_id).scalars())


def withdraw_result(db: Connection, slide_id: str, asset: str) -> set[str]:
    """Delete a result and its dependents, and return their asset names. Scores stay as history."""
    affected, key = (
        "results WHERE slide_id = :id AND :asset = ANY(made_from)",
        {"id": slide_id, "asset": asset},
    )
    save_held_reason = f"""
        UPDATE scores
        SET held_reason = (SELECT reason FROM evaluated_statuses WHERE slide_id = :id AND status = 'held')
        WHERE score_id IN (SELECT score_id FROM {affected})
    """
    # Skipped without a score: planning the view takes longer than computing most assets.
    if execute_sql(db, f"SELECT count(score_id) FROM {affected}", **key).scalar():
        execute_sql(db, save_held_reason, **key)
    return set(execute_sql(db, f"DELETE FROM {affected} RETURNING asset", **key).scalars())


def commit_result(db: Connection, slide_id: str, result: Result, score_id: int | None) -> set[str]:
    """Return the assets whose results were withdrawn."""
    withdrawn = withdraw_result(db, slide_id, result.asset)
    statement = f"""
        INSERT INTO results (slide_id, made_from, score_id, {_COLUMNS})
        VALUES (:slide_id, :made_from, :score_id, {", ".join(f":{field.name}" for field in fields(Result))})
    """
    values = vars(result) | {"provenance": json.dumps(result.provenance), "facts": json.dumps(result.facts)}
    execute_sql(
        db, statement, slide_id=slide_id, made_from=list(result.provenance), score_id=score_id, **values
    )
    return withdrawn


def add_score(db: Connection, slide_id: str, assay: Assay, score: Score, result: Result) -> int:
    statement = """
        INSERT INTO scores (
            slide_id, assay, measure, is_primary, value, category, region, reason, provenance,
            ci_low, ci_high, borderline, reviewed, provisional
        ) VALUES (
            :slide_id, :assay, :measure, :is_primary, :value, :category, :region, :reason, :provenance,
            :ci_low, :ci_high, :borderline, :reviewed, :provisional
        )
        RETURNING score_id
    """
    values = {"is_primary": score.measure == assay.measure, "provenance": json.dumps(result.provenance)}
    return int(
        execute_sql(db, statement, slide_id=slide_id, assay=assay.name, **values, **vars(score)).scalar_one()
    )


def get_names_if_scored_or_signed(db: Connection, slide_ids: list[str]) -> dict[str, str]:
    statement = """
        SELECT slide_id, slide FROM slides WHERE slide_id = ANY(:slide_ids) AND (
            EXISTS (SELECT FROM scores WHERE slide_id = slides.slide_id AND value IS NOT NULL)
            OR EXISTS (SELECT FROM decisions WHERE slide_id = slides.slide_id AND action = 'sign')
        )
    """
    return dict(execute_sql(db, statement, slide_ids=slide_ids).all())


def list_check_results(db: Connection, slide_id: str, suite: str) -> list[CheckResult]:
    statement = """
        SELECT check_name, tier, passed, observed, message, low, high, label, unit, title FROM check_results
        WHERE slide_id = :slide_id AND suite = :suite ORDER BY tier, check_name
    """
    rows = execute_sql(db, statement, slide_id=slide_id, suite=suite).mappings()
    return [CheckResult(**{**row, "tier": Tier(row["tier"])}) for row in rows]


def commit_checks(
    db: Connection, slide_id: str, asset: str, fingerprint: str, suites: Mapping[str, Sequence[CheckResult]]
) -> None:
    key = {"slide_id": slide_id, "asset": asset}
    execute_sql(db, "DELETE FROM check_results WHERE slide_id = :slide_id AND asset = :asset", **key)
    insert = """
        INSERT INTO check_results (
            slide_id, asset, suite, check_name, tier, passed, observed, message, low, high, label, unit, title
        ) VALUES (
            :slide_id, :asset, :suite, :check_name, :tier, :passed, :observed, :message, :low, :high,
            :label, :unit, :title
        )
    """
    for suite, checks in suites.items():
        for check in checks:
            execute_sql(db, insert, suite=suite, **key, **vars(check) | {"tier": int(check.tier)})
    mark_checked = """
        UPDATE results SET awaits_check = false, check_fingerprint = :fingerprint
        WHERE slide_id = :slide_id AND asset = :asset
    """
    execute_sql(db, mark_checked, fingerprint=fingerprint, **key)
