"""The inputs of an agreement report: the labels, their slides and the slides' scores."""

from collections.abc import Iterable
from typing import Any, Literal

from sqlalchemy import Connection, RowMapping

from pdl1_assets.db.connection import execute_sql
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.cohort import AMBIGUOUS_NAME, Case, Read, Scan
from pdl1_assets.domain.scores import INDETERMINATE
from pdl1_assets.domain.validation import ScoreKind

_LABELS = "matched_labels WHERE assay = :assay AND measure = :measure AND NOT superseded"
# Without MATERIALIZED, the planner cross-joins the slides and the scores inside current_scores.
_USABLE_SCORES = f"""
    WITH usable AS MATERIALIZED (
        SELECT slide_id, score_id, value, category FROM current_scores
        WHERE assay = :assay AND measure = :measure
    )
    SELECT
        usable.slide_id, score_id, usable.value, usable.category = '{INDETERMINATE}' AS indeterminate,
        CASE
            WHEN scores.reviewed THEN '{ScoreKind.REVIEWED}'
            WHEN manually_edited OR scores.region = 'drawn_tumor'
                OR provenance #>> '{{cell_classes,taught_cells}}' IS NOT NULL
                OR provenance @? '$.*.review_answers[*] ? (@ != null)'
                THEN '{ScoreKind.MANUALLY_EDITED}'
        END AS kind
    FROM usable JOIN scores USING (score_id)
"""
_SCANNERS = """
    SELECT slides.slide_id, coalesce(scanner, facts ->> 'scanner') AS scanner FROM slides
    LEFT JOIN results ON results.slide_id = slides.slide_id AND asset = 'slide_metadata'
"""


def count_reads_by_round(db: Connection, assay: Assay) -> dict[int, int]:
    """Return the number of blind scores in each round that has labels."""
    statement = f"""
        SELECT round, count(*) FILTER (WHERE blind AND form <> 'no_score') AS read_count FROM {_LABELS}
        GROUP BY round ORDER BY round
    """
    return {
        row.round: row.read_count
        for row in execute_sql(db, statement, assay=assay.name, measure=assay.measure)
    }


def list_reads(db: Connection, assay: Assay) -> list[Read]:
    """Return the labels of all rounds, the consensus included."""
    statement = f"""
        SELECT case_key, reader, form, low, high, high_excluded, blind, round, is_consensus FROM {_LABELS}
        ORDER BY length(reader), reader, case_key, round
    """
    return list(map(Read._make, execute_sql(db, statement, assay=assay.name, measure=assay.measure).all()))


def list_cases(db: Connection, assay: Assay) -> list[Case]:
    """Return the cases that have a label in any round."""
    statement = f"""
        WITH cases AS (
            SELECT case_key, slide_id, bool_or(ambiguous) AS ambiguous FROM {_LABELS}
            GROUP BY case_key, slide_id
        ), physical_slides AS (
            SELECT
                canonical_id AS slide_id, min(purpose) AS fitted_for,
                bool_or(control_role IS NOT NULL) AS is_control,
                array_remove(array_agg(DISTINCT canonical_scans.slide_id), canonical_id) AS other_scans
            FROM canonical_scans JOIN slides USING (slide_id)
            LEFT JOIN fitted_slides AS fitted ON fitted.slide_id = slides.slide_id AND NOT EXISTS (
                SELECT FROM active_scores AS score
                WHERE score.slide_id = canonical_id AND provenance #> '{{tps_score,tps}}' = unless_scored_by
            )
            GROUP BY canonical_id
        )
        SELECT
            case_key AS key,
            coalesce(slides.slide, case_key) AS name,
            coalesce(slides.specimen_type, details ->> 'specimen_type') AS specimen_type,
            coalesce(slides.site, details ->> 'site') AS site,
            coalesce(slides.cohort, details ->> 'cohort') AS cohort,
            CASE
                WHEN ambiguous THEN :ambiguous_name
                WHEN is_control OR details ->> 'control_role' IS NOT NULL THEN 'it is a control'
                WHEN fitted_for IS NOT NULL THEN 'it was used for ' || fitted_for
            END AS exclusion,
            coalesce(other_scans, '{{}}') AS other_scans,
            usable.score_id,
            usable.value AS score,
            CASE
                WHEN slides.slide_id IS NULL THEN 'no scan of this assay has this name'
                WHEN status <> 'scored' THEN 'its scan is ' || status || ': ' || rtrim(statuses.reason, '.')
                WHEN slides.slide_id IN (
                    SELECT slide_id FROM active_scores WHERE measure = :measure AND provisional
                ) THEN 'its score is provisional until its cells are reviewed'
            END AS why_no_score,
            coalesce(usable.indeterminate, false) AS indeterminate,
            usable.kind,
            scanners.scanner,
            coalesce(
                'accession ' || fold_name(coalesce(slides.accession, details ->> 'accession')),
                'patient ' || fold_name(coalesce(slides.patient, details ->> 'patient'))
            ) AS specimen_key,
            (slides.slide_id IN (SELECT slide_id FROM scores WHERE starts_with(assay, 'demo-'))) IS TRUE
                AS synthetic
        FROM cases
        LEFT JOIN slides USING (slide_id)
        LEFT JOIN physical_slides USING (slide_id)
        LEFT JOIN evaluated_statuses AS statuses USING (slide_id)
        LEFT JOIN ({_USABLE_SCORES}) AS usable USING (slide_id)
        LEFT JOIN ({_SCANNERS}) AS scanners USING (slide_id)
        LEFT JOIN expected_slides AS awaited
            ON awaited.name = case_key AND cases.slide_id IS NULL
            AND coalesce(details ->> 'assay', :assay) = :assay
        ORDER BY 2, 1
    """
    values = {"assay": assay.name, "measure": assay.measure, "ambiguous_name": AMBIGUOUS_NAME}
    return [Case(**_parse_kind(row)) for row in execute_sql(db, statement, **values).mappings()]


def list_repeated_scans(db: Connection, assay: Assay) -> list[Scan]:
    """Return the scans of slides that have several, in order of registration. Replaced scans do not count."""
    statement = f"""
        SELECT
            canonical_id AS "case", slide_id, coalesce(scanners.scanner, 'unknown scanner') AS scanner,
            value AS score, coalesce(indeterminate, false) AS indeterminate, kind, score_id
        FROM (
            SELECT slide_id, canonical_id, registered_at,
                count(*) OVER (PARTITION BY canonical_id) AS scan_count
            FROM canonical_scans JOIN slides USING (slide_id)
            WHERE slides.assay = :assay AND control_role IS NULL AND NOT overwritten
                AND slide_id NOT IN (SELECT slide_id FROM superseded_slides)
        ) AS scans
        JOIN ({_SCANNERS}) AS scanners USING (slide_id)
        LEFT JOIN ({_USABLE_SCORES}) AS usable USING (slide_id)
        WHERE scan_count > 1 ORDER BY registered_at, slide_id
    """
    rows = execute_sql(db, statement, assay=assay.name, measure=assay.measure).mappings()
    return [Scan(**_parse_kind(row)) for row in rows]


def _parse_kind(row: RowMapping) -> dict[str, Any]:
    return dict(row, kind=ScoreKind(row["kind"] or ScoreKind.AUTOMATIC))


def list_label_files(db: Connection, assay: Assay) -> list[dict[str, str]]:
    statement = f"""
        SELECT
            split_part(source, '/', -1) AS "Label file", left(sha256, 16) AS "SHA-256 begins",
            to_char(max(imported_at) AT TIME ZONE 'UTC', 'YYYY-MM-DD HH24:MI "UTC"') AS "Imported",
            string_agg(DISTINCT round::text, ', ') AS "Round", count(*)::text AS "Current labels"
        FROM {_LABELS} GROUP BY source, sha256 ORDER BY min(import_id)
    """
    return list(map(dict, execute_sql(db, statement, assay=assay.name, measure=assay.measure).mappings()))


def count_score_methods(db: Connection, score_ids: list[int]) -> list[tuple[dict[str, Any], int]]:
    """Return each distinct provenance, without slide-specific inputs, and its score count."""
    statement = """
        SELECT method, count(*) AS scores FROM (
            SELECT (
                SELECT jsonb_object_agg(
                    key, value - '{original,slide,drawn,control,taught_cells,review_answers}'::text[]
                )
                FROM jsonb_each(provenance)
            ) AS method
            FROM scores WHERE score_id = ANY(:score_ids)
        ) AS methods
        GROUP BY method ORDER BY count(*) DESC, method
    """
    return [(row.method or {}, row.scores) for row in execute_sql(db, statement, score_ids=score_ids)]


def record_fitted_slides(
    db: Connection, slide_ids: Iterable[str], purpose: Literal["training", "calibration"], fitted: str
) -> None:
    """Exclude `slide_ids` from later reports. `fitted` names the model or the parameters."""
    statement = """
        INSERT INTO fitted_slides SELECT unnest(CAST(:slide_ids AS text[])), :purpose, :fitted
        ON CONFLICT DO NOTHING
    """
    execute_sql(db, statement, slide_ids=list(slide_ids), purpose=purpose, fitted=fitted)
