"""Find and delete the database records of erased slides. Only a content hash remains, as a tombstone."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sqlalchemy import Connection

from pdl1_assets.db.connection import execute_sql
from pdl1_assets.db.decisions import add_decision
from pdl1_assets.db.inbox import redact_file_names
from pdl1_assets.domain.decisions import Author


@dataclass(frozen=True)
class ErasurePlan:
    """The records of `slide_ids` that do not cascade from their rows in `slides`."""

    slide_ids: list[str]
    names: list[str]
    paths: list[str]
    """Scans, their copies and their annotation files."""
    manifest_row_ids: list[int]
    label_ids: list[int]
    scores: int
    report_ids: list[int]
    case_signature_ids: list[int]
    """Those of the erased patient, and those that covered no other slide."""
    models: list[str]
    experiments: list[str]
    dependent_slide_ids: list[str]
    """Slides whose holds would be lifted by erasing a failed control or a rescan."""
    sheets: list[str]
    """The manifests and label sheets that name them."""
    other_spellings: list[str] = field(default_factory=list)
    """Names of unmatched labels that are erased too."""
    similar_names: list[str] = field(default_factory=list)
    """Names of unmatched labels that may belong to these slides, and that stay."""
    redacted_sources: list[str] = field(default_factory=list)
    """Paths of label sheets that contain an erased name. The remaining labels lose that path."""
    remaining_mentions: list[str] = field(default_factory=list)
    """Paths and reasons in other slides' records that contain an erased name."""


def is_erased(db: Connection, content_hash: str) -> bool:
    statement = "SELECT count(*) FROM erased_content WHERE content_hash = :hash"
    return bool(execute_sql(db, statement, hash=content_hash).scalar())


def add_tombstones(db: Connection, slide_ids: list[str]) -> None:
    statement = """
        INSERT INTO erased_content SELECT content_hash FROM slides WHERE slide_id = ANY(:slide_ids)
        ON CONFLICT DO NOTHING
    """
    execute_sql(db, statement, slide_ids=slide_ids)


def remove_tombstone(db: Connection, content_hash: str) -> None:
    execute_sql(db, "DELETE FROM erased_content WHERE content_hash = :hash", hash=content_hash)


def list_patient_slide_ids(db: Connection, patient: str | None) -> list[str]:
    """Include the slides that have no patient, in the cases that have only `patient`."""
    statement = f"""
        SELECT slide_id FROM slides
        WHERE fold_name(patient) = fold_name(:patient)
            OR patient IS NULL AND control_role IS NULL AND fold_name(accession) IN ({_PATIENT_ACCESSIONS})
        ORDER BY slide_id
    """
    return list(execute_sql(db, statement, patient=patient).scalars())


def is_slide_name(db: Connection, name: str) -> bool:
    return bool(execute_sql(db, "SELECT count(*) FROM slides WHERE slide = :name", name=name).scalar())


def filter_unknown_slide_ids(db: Connection, keys: list[str]) -> list[str]:
    statement = "SELECT unnest(CAST(:keys AS text[])) EXCEPT SELECT slide_id FROM slides"
    return list(execute_sql(db, statement, keys=keys).scalars())


def find_unreadable_files(db: Connection, name: str) -> list[str]:
    statement = "SELECT path FROM other_files WHERE file_stem = :name AND problem IS NOT NULL"
    return list(execute_sql(db, statement, name=name).scalars())


def list_unmatched_label_names(db: Connection) -> list[str]:
    statement = "SELECT DISTINCT slide FROM matched_labels WHERE slide_id IS NULL AND NOT ambiguous"
    return list(execute_sql(db, statement).scalars())


def build_erasure_plan(
    db: Connection, slide_ids: list[str], patient: str | None, paths: list[str], label_names: Sequence[str]
) -> ErasurePlan:
    """`patient` adds that patient's unassigned manifest rows and their labels.

    `label_names` adds the labels under these names that match no slide.
    """
    values = {"slide_ids": slide_ids, "patient": patient, "paths": paths, "label_names": list(label_names)}
    return ErasurePlan(slide_ids, **execute_sql(db, _ERASURE_PLAN_QUERY, **values).one()._asdict())


def list_remaining_names(db: Connection, plan: ErasurePlan) -> list[str]:
    """Return the names of the slides, registered or awaited, that the erasure keeps."""
    statement = r"""
        SELECT unnest(ARRAY[slide, file_stem]) FROM slides WHERE slide_id <> ALL(:slide_ids)
        UNION
        SELECT unnest(array_remove(ARRAY[details ->> 'name', regexp_replace(file, '^.*[/\\]', '')], NULL))
        FROM manifest_rows WHERE slide_id IS NULL AND row_id <> ALL(:manifest_row_ids)
    """
    return list(execute_sql(db, statement, **vars(plan)).scalars())


def list_erased_patients(db: Connection, slide_ids: list[str]) -> list[str]:
    """Return the patients who have no other slides than these."""
    statement = """
        SELECT min(patient) FROM slides WHERE patient IS NOT NULL
        GROUP BY fold_name(patient) HAVING bool_and(slide_id = ANY(:slide_ids))
    """
    return list(execute_sql(db, statement, slide_ids=slide_ids).scalars())


def list_remaining_texts(db: Connection, plan: ErasurePlan) -> tuple[list[str], list[str]]:
    """Return the label sheets' paths, and the other paths and reasons, in rows that the erasure keeps."""
    label_sources = """
        SELECT DISTINCT source FROM label_imports
        WHERE import_id IN (SELECT import_id FROM labels WHERE label_id <> ALL(:label_ids))
    """
    other_texts = """
        SELECT source FROM manifest_rows
        WHERE coalesce(slide_id <> ALL(:slide_ids), row_id <> ALL(:manifest_row_ids))
        UNION SELECT path FROM slides WHERE slide_id <> ALL(:slide_ids)
        UNION SELECT path FROM other_files WHERE path <> ALL(:paths)
        UNION SELECT path FROM inbox_files WHERE path IS NOT NULL AND path <> ALL(:paths)
        UNION SELECT reason FROM decisions WHERE slide_id <> ALL(:slide_ids)
        UNION SELECT reason FROM releases WHERE reason IS NOT NULL
        UNION SELECT reason FROM recorded_criteria
        UNION SELECT reason FROM case_signatures WHERE signature_id <> ALL(:case_signature_ids)
    """
    return (
        list(execute_sql(db, label_sources, **vars(plan)).scalars()),
        list(execute_sql(db, other_texts, **vars(plan)).scalars()),
    )


def list_report_files(db: Connection, report_ids: list[int]) -> list[tuple[str, str]]:
    statement = "SELECT assay, file_name FROM reports WHERE report_id = ANY(:ids)"
    return list(execute_sql(db, statement, ids=report_ids))


def delete_planned_records(db: Connection, plan: ErasurePlan) -> None:
    """Delete the records in `plan`. The rows in `slides` are deleted later, with their files."""
    author = Author("pdl1 erase", "The control or the rescan that held it back was erased.")
    for slide_id in plan.dependent_slide_ids:
        add_decision(db, slide_id, "hold", author)
    for slide_id in plan.slide_ids:
        execute_sql(db, _REDACT_REFERENCES, slide_id=slide_id)
    for statement in (
        "DELETE FROM labels WHERE label_id = ANY(:label_ids)",
        "DELETE FROM label_imports WHERE import_id NOT IN (SELECT import_id FROM labels)",
        "UPDATE label_imports SET source = '(erased)' WHERE source = ANY(:redacted_sources)",
        "DELETE FROM manifest_rows WHERE row_id = ANY(:manifest_row_ids)",
        "DELETE FROM reports WHERE report_id = ANY(:report_ids)",
        "DELETE FROM case_signatures WHERE signature_id = ANY(:case_signature_ids)",
        "DELETE FROM other_files WHERE path = ANY(:paths)",
        "DELETE FROM problems WHERE path = ANY(:paths) OR slide_id = ANY(:slide_ids)",
        "DELETE FROM raised_alerts WHERE alert_id NOT IN (SELECT alert_id FROM problems WHERE alert_id > 0)",
    ):
        execute_sql(db, statement, **vars(plan))
    redact_file_names(db, plan.paths)


_PATIENT_ACCESSIONS = """
    SELECT accession_key FROM case_mentions WHERE patient IS NOT NULL
    GROUP BY accession_key HAVING bool_and(fold_name(patient) = fold_name(:patient))
"""

# Decisions are never updated, so those that contain the slide id are deleted and reinserted.
_REDACT_REFERENCES = """
    WITH in_baselines AS (
        UPDATE baselines SET slide_ids = array_remove(slide_ids, :slide_id) WHERE :slide_id = ANY(slide_ids)
    ),
    in_history AS (
        UPDATE scores SET held_reason = 'It was held on account of a slide that has been erased.'
        FROM slides AS erased
        WHERE erased.slide_id = :slide_id AND (
            strpos(held_reason, :slide_id) > 0 OR strpos(held_reason, ' control, ' || erased.slide || '.') > 0
        )
    ),
    old AS (
        DELETE FROM decisions
        WHERE slide_id <> :slide_id AND strpos(CAST(to_jsonb(decisions) AS text), :slide_id) > 0
        RETURNING replace(CAST(to_jsonb(decisions) AS text), :slide_id, '(erased)') AS redacted
    )
    INSERT INTO decisions OVERRIDING SYSTEM VALUE
    SELECT new.* FROM old, jsonb_populate_record(CAST(NULL AS decisions), CAST(redacted AS jsonb)) AS new
"""

_ERASURE_PLAN_QUERY = rf"""
    WITH erased AS (SELECT * FROM slides WHERE slide_id = ANY(:slide_ids)),
    awaited AS (
        SELECT
            row_id, file, file_key, regexp_replace(source, '[^/]*$', '') AS directory,
            regexp_replace(file, '^.*[/\\]', '') AS file_name, details ->> 'name' AS name
        FROM manifest_rows
        WHERE slide_id IS NULL AND (
            file IN (SELECT path FROM erased)
            OR file = ANY(:paths)
            OR file IN (
                SELECT file FROM manifest_rows
                WHERE slide_id IS NULL AND fold_name(details ->> 'patient') = fold_name(:patient)
            )
            OR file IN (
                SELECT file FROM manifest_rows WHERE slide_id IS NULL GROUP BY file
                HAVING count(coalesce(details ->> 'patient', details ->> 'control_role')) = 0
                    AND bool_and(fold_name(details ->> 'accession') IN ({_PATIENT_ACCESSIONS}))
            )
        )
    ),
    names AS (
        SELECT unnest(ARRAY[slide_id, slide, file_stem, split_part(path, '/', -1)]) AS name FROM erased
        UNION
        SELECT unnest(ARRAY[name, file_name, regexp_replace(file_name, '(\.ome)?\.[[:alpha:]]{{3,7}}$', '')])
        FROM awaited
        UNION SELECT unnest(CAST(:label_names AS text[]))
    ),
    own_names AS (
        SELECT name FROM names WHERE name IS NOT NULL
        EXCEPT
        SELECT unnest(ARRAY[slide, file_stem, split_part(path, '/', -1)]) FROM slides
        WHERE slide_id <> ALL(:slide_ids)
    ),
    scans AS (
        SELECT path FROM erased WHERE path NOT IN (
            SELECT path FROM slides WHERE slide_id <> ALL(:slide_ids) AND NOT overwritten
        )
        UNION SELECT path FROM other_files WHERE duplicate_of = ANY(:slide_ids)
        UNION
        SELECT path FROM other_files JOIN awaited ON path = file OR (
            starts_with(path, directory)
            AND fold_name(file_key) IN (fold_name(file_stem), fold_name(split_part(path, '/', -1)))
        )
        WHERE problem IS NOT NULL
        UNION SELECT unnest(CAST(:paths AS text[]))
    ),
    erased_labels AS (
        SELECT label_id, assay, source, imported_at FROM matched_labels
        WHERE slide_id = ANY(:slide_ids) OR slide_id IS NULL AND slide IN (SELECT name FROM own_names)
    )
    SELECT
        ARRAY(SELECT name FROM own_names) AS names,
        ARRAY(
            SELECT path FROM scans
            UNION
            SELECT path FROM inbox_files WHERE kind = 'annotation' AND name IN (SELECT name FROM own_names)
        ) AS paths,
        ARRAY(SELECT row_id FROM awaited) AS manifest_row_ids,
        ARRAY(SELECT label_id FROM erased_labels) AS label_ids,
        (SELECT count(*) FROM scores WHERE slide_id = ANY(:slide_ids)) AS scores,
        ARRAY(
            SELECT report_id FROM reports
            WHERE EXISTS (SELECT FROM erased_labels WHERE assay = reports.assay AND imported_at <= issued_at)
            UNION
            SELECT report_id FROM report_omissions WHERE slide IN (SELECT name FROM own_names)
        ) AS report_ids,
        ARRAY(
            SELECT signature_id FROM case_signatures
            WHERE fold_name(patient) = fold_name(:patient)
                OR content_hashes && ARRAY(SELECT content_hash FROM erased) AND NOT EXISTS (
                    SELECT FROM slides
                    WHERE content_hash = ANY(content_hashes) AND slide_id <> ALL(:slide_ids)
                )
        ) AS case_signature_ids,
        ARRAY(
            SELECT model_id FROM model_slides WHERE content_hash IN (SELECT content_hash FROM erased)
            UNION
            SELECT fitted FROM fitted_slides WHERE slide_id = ANY(:slide_ids)
            ORDER BY 1
        ) AS models,
        ARRAY(
            SELECT DISTINCT experiment FROM experiment_slides WHERE slide_id = ANY(:slide_ids)
        ) AS experiments,
        ARRAY(
            SELECT slide_id FROM open_holds
            JOIN (SELECT slide_id AS control FROM erased UNION SELECT file FROM awaited) AS controls
                ON starts_with(cause, 'control ' || control || ' ')
            UNION SELECT slide_id FROM superseded_slides WHERE rescan_id = ANY(:slide_ids)
            EXCEPT SELECT slide_id FROM erased
        ) AS dependent_slide_ids,
        ARRAY(
            SELECT source FROM erased_labels
            UNION
            SELECT source FROM manifest_rows
            WHERE slide_id = ANY(:slide_ids) OR row_id IN (SELECT row_id FROM awaited)
        ) AS sheets
"""
