"""The inputs of the cohort checks, and the stored check results."""

from pdl1_assets.db.connection import Connection, execute_sql
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.quality import CohortValues, Observations


def get_label_values(db: Connection, assay: Assay) -> CohortValues | None:
    """An orphan's name matches no slide. A duplicate's matches several."""
    rows = """
        SELECT case_key AS key, slide, low, high, slide_id IS NULL AND NOT ambiguous AS is_orphan,
            ambiguous AS is_duplicate
        FROM matched_labels
        WHERE assay = :assay AND measure = :measure AND NOT superseded AND form <> 'no_score'
    """
    return _summarise_values(db, rows, assay)


def get_score_values(db: Connection, assay: Assay) -> CohortValues | None:
    """An orphan is in no manifest. Duplicates share a name, a patient and a batch."""
    rows = """
        SELECT slide_id AS key, slide, value AS low, value AS high,
            slide_id NOT IN (SELECT slide_id FROM manifest_rows WHERE slide_id IS NOT NULL) AS is_orphan,
            count(*) OVER (PARTITION BY slide, fold_name(patient), fold_name(batch)) > 1 AS is_duplicate
        FROM current_scores WHERE assay = :assay AND measure = :measure
    """
    return _summarise_values(db, rows, assay)


def list_assays_with_data(db: Connection) -> list[str]:
    statement = "SELECT assay FROM slides UNION SELECT assay FROM label_imports ORDER BY assay"
    return list(execute_sql(db, statement).scalars())


def list_observations(db: Connection) -> list[Observations]:
    """Return the observed values of each check, newest slide first."""
    statement = """
        SELECT assay, asset, check_name, max(label) AS label, max(unit) AS unit, low, high,
            array_agg(slide_id ORDER BY registered_at DESC, slide_id) AS slide_ids,
            array_agg(slide ORDER BY registered_at DESC, slide_id) AS slide_names,
            array_agg(observed ORDER BY registered_at DESC, slide_id) AS observed
        FROM check_results JOIN slides USING (slide_id)
        WHERE coalesce(low, high) IS NOT NULL
        GROUP BY assay, asset, check_name, low, high ORDER BY assay, asset, min(tier), check_name, low, high
    """
    return [Observations(**row) for row in execute_sql(db, statement).mappings()]


def _summarise_values(db: Connection, rows: str, assay: Assay) -> CohortValues | None:
    statement = f"""
        SELECT
            count(*) AS slides, CASE WHEN bool_or(is_missing) THEN 'NaN' ELSE min(low) END AS lowest,
            CASE WHEN bool_or(is_missing) THEN 'NaN' ELSE max(high) END AS highest,
            coalesce(array_agg(slide ORDER BY slide) FILTER (WHERE is_orphan), '{{}}') AS orphans,
            coalesce(array_agg(slide ORDER BY slide) FILTER (WHERE is_duplicate), '{{}}') AS duplicates
        FROM (
            SELECT min(slide) AS slide, min(low) AS low, max(high) AS high,
                bool_or(low IS NULL) AS is_missing, bool_or(is_orphan) AS is_orphan,
                bool_or(is_duplicate) AS is_duplicate
            FROM ({rows}) AS each_value GROUP BY key
        ) AS each_slide
    """
    values = CohortValues(
        **execute_sql(db, statement, assay=assay.name, measure=assay.measure).mappings().one()
    )
    return values if values.slides else None
