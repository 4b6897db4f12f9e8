"""Manifest rows. A row is stored unassigned until it matches exactly one slide."""

import json
from dataclasses import dataclass
from typing import Any

from sqlalchemy import Connection

from pdl1_assets.db.connection import execute_sql

Details = dict[str, Any]
INHERITED = (
    *("patient", "site", "cohort", "specimen_type"),
    *("batch", "control_role", "control_lot", "control_tissue"),
    *("accession", "block", "stainer", "antibody_lot"),
)


@dataclass(frozen=True)
class NewManifestRow:
    file: str
    file_key: str
    details: Details
    slide_id: str | None


@dataclass(frozen=True)
class SavedManifestRow:
    row_id: int
    file: str
    details: Details
    source: str
    slide_id: str | None


def add_rows(db: Connection, rows: list[NewManifestRow], source: str) -> int:
    """Insert the `rows` that differ from the latest for their slide or file, and return their count."""
    statement = """
        WITH latest AS (
            SELECT DISTINCT ON (subject) coalesce(slide_id, file) AS subject, details
            FROM manifest_rows WHERE (slide_id IS NOT NULL AND NOT inherited) OR source = :source
            ORDER BY subject, row_id DESC
        )
        INSERT INTO manifest_rows (file, file_key, details, source, slide_id)
        SELECT new.file, new.file_key, new.details, :source, new.slide_id
        FROM jsonb_to_recordset(:rows) AS new (file text, file_key text, details jsonb, slide_id text)
        LEFT JOIN latest ON latest.subject = coalesce(new.slide_id, new.file)
        WHERE latest.details IS DISTINCT FROM new.details
    """
    return execute_sql(db, statement, rows=json.dumps([vars(row) for row in rows]), source=source).rowcount


def list_unassigned_rows(db: Connection, file_keys: list[str]) -> list[SavedManifestRow]:
    return _select_rows(db, "slide_id IS NULL AND file_key = ANY(:keys)", keys=file_keys)


def list_unassigned_rows_by_source(db: Connection, source: str) -> list[SavedManifestRow]:
    return _select_rows(db, "slide_id IS NULL AND source = :source", source=source)


def list_slide_rows(db: Connection, slide_ids: list[str]) -> list[SavedManifestRow]:
    return _select_rows(db, "slide_id = ANY(:slide_ids)", slide_ids=slide_ids)


def delete_rows(db: Connection, row_ids: list[int]) -> None:
    execute_sql(db, "DELETE FROM manifest_rows WHERE row_id = ANY(:row_ids)", row_ids=row_ids)


def get_duplicate_files(db: Connection) -> dict[str, str]:
    """Return the original's slide id by the path of each duplicate file."""
    statement = "SELECT path, duplicate_of FROM other_files WHERE duplicate_of IS NOT NULL ORDER BY path"
    return {row.path: row.duplicate_of for row in execute_sql(db, statement)}


def assign_rows_to_slide(db: Connection, row_ids: list[int], slide_id: str) -> None:
    statement = "UPDATE manifest_rows SET slide_id = :slide_id WHERE row_id = ANY(:row_ids)"
    execute_sql(db, statement, row_ids=row_ids, slide_id=slide_id)


def copy_manifest_rows_to_path(db: Connection, slide_id: str, path: str, file_key: str) -> None:
    """Copy the rows of `slide_id`, so that they apply to the next file saved at `path`.

    The copies are numbered below all other rows, so that a manifest for the new file corrects them.
    They omit the scanner, which may be another.
    """
    statement = """
        INSERT INTO manifest_rows (row_id, file, file_key, details, source, imported_at, inherited)
        OVERRIDING SYSTEM VALUE
        SELECT (SELECT min(row_id) FROM manifest_rows) - row_number() OVER (ORDER BY row_id DESC),
            :path, :file_key, details - 'scanner', source, imported_at, true
        FROM manifest_rows WHERE slide_id = :slide_id
    """
    execute_sql(db, statement, slide_id=slide_id, path=path, file_key=file_key)


def apply_rows(db: Connection, slide_ids: list[str]) -> None:
    """Set each manifest column of `slide_ids` from the latest row that has that column."""
    statement = """
        UPDATE slides SET
            name = details ->> 'name', patient = details ->> 'patient', manifest_assay = details ->> 'assay',
            site = details ->> 'site', cohort = details ->> 'cohort', batch = details ->> 'batch',
            specimen_type = details ->> 'specimen_type', control_role = details ->> 'control_role',
            control_lot = details ->> 'control_lot', control_tissue = details ->> 'control_tissue',
            replaces = details ->> 'replaces', manifest_mpp = (details ->> 'mpp')::double precision,
            accession = details ->> 'accession', block = details ->> 'block', scanner = details ->> 'scanner',
            stainer = details ->> 'stainer', antibody_lot = details ->> 'antibody_lot'
        FROM (
            SELECT id, (
                SELECT jsonb_object_agg(key, value ORDER BY row_id)
                FROM manifest_rows, jsonb_each(details) WHERE slide_id = id
            ) AS details
            FROM unnest(CAST(:slide_ids AS text[])) AS id OFFSET 0
        ) AS merged
        WHERE id = slides.slide_id
    """
    execute_sql(db, statement, slide_ids=slide_ids)


def list_dependent_slide_ids(db: Connection, slide_ids: list[str]) -> list[str]:
    """Return `slide_ids` and the rescans that may inherit from them, under a present or a former name."""
    statement = """
        WITH RECURSIVE dependents (slide_id) AS (
            SELECT unnest(CAST(:slide_ids AS text[]))
            UNION
            SELECT rescan.slide_id FROM manifest_rows JOIN slides AS rescan
                ON fold_name(replaces) = fold_name(details ->> 'name') AND replaces IS NOT NULL
            WHERE manifest_rows.slide_id = ANY(:slide_ids)
            UNION
            SELECT rescan_id FROM dependents, LATERAL (
                SELECT rescan_id FROM possible_rescans WHERE slide_id = dependents.slide_id OFFSET 0
            ) AS rescans
        )
        SELECT slide_id FROM dependents ORDER BY slide_id
    """
    return list(execute_sql(db, statement, slide_ids=slide_ids).scalars())


def inherit_rescan_details(db: Connection, slide_ids: list[str]) -> None:
    """Fill a rescan's NULL columns from the scan that it replaces, which shows the same physical slide."""
    statement = f"""
        UPDATE slides AS rescan
        SET {", ".join(f"{column} = coalesce(rescan.{column}, earlier.{column})" for column in INHERITED)}
        FROM unnest(CAST(:slide_ids AS text[])) AS id
        CROSS JOIN LATERAL (SELECT * FROM superseded_slides WHERE rescan_id = id OFFSET 0) AS superseded
        JOIN slides AS earlier USING (slide_id)
        WHERE rescan.slide_id = rescan_id
            AND ({" OR ".join(f"rescan.{c} IS NULL AND earlier.{c} IS NOT NULL" for c in INHERITED)})
    """
    # Each iteration propagates the values to the next rescan in a sequence.
    while execute_sql(db, statement, slide_ids=slide_ids).rowcount:
        pass


def get_manifest_names(db: Connection) -> dict[str, str]:
    """Return the names from manifests, by slide id."""
    return {
        row.slide_id: row.name for row in execute_sql(db, "SELECT slide_id, name FROM slides") if row.name
    }


def _select_rows(db: Connection, condition: str, **values: Any) -> list[SavedManifestRow]:
    statement = f"""
        SELECT row_id, file, details, source, slide_id FROM manifest_rows WHERE {condition} ORDER BY row_id
    """
    return [SavedManifestRow(**row) for row in execute_sql(db, statement, **values).mappings()]
