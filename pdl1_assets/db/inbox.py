"""The state of each inbox file: its last change, and whether it has been processed since."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import Connection

from pdl1_assets.db.bulk import disable_nested_loops
from pdl1_assets.db.connection import execute_sql
from pdl1_assets.domain.inbox import FileKind, ImportOutcome, compute_file_key


class InboxFileState(NamedTuple):
    signature: str | None
    assay: str
    obstacle: str | None


class InboxRow(NamedTuple):
    file_key: str
    path: str
    folder: str
    name: str
    assay: str
    kind: FileKind
    is_at_top: bool
    signature: str
    obstacle: str | None


def get_file_states(db: Connection) -> dict[str, InboxFileState]:
    rows = execute_sql(db, "SELECT file_key, signature, assay, obstacle FROM inbox_files").all()
    return {row[0]: InboxFileState(*row[1:]) for row in rows}


def record_changed_files(db: Connection, changed: Sequence[InboxRow]) -> None:
    """Restart the settle time of `changed`, and of sibling DICOM files, which may be of the same slide."""
    names = InboxRow._fields
    columns = ", ".join(names)
    arrays = ", ".join(f"CAST(:{name} AS {'boolean' if name == 'is_at_top' else 'text'}[])" for name in names)
    statement = f"""
        INSERT INTO inbox_files ({columns}, pending_since)
        SELECT *, CASE WHEN kind <> 'other' THEN clock_timestamp() END
        FROM unnest({arrays}) AS new ({columns})
        ON CONFLICT (file_key) DO UPDATE SET
            ({columns}) = ({", ".join(f"excluded.{name}" for name in names)}),
            changed_at = clock_timestamp(), attempts = 0, retry_at = NULL,
            pending_since = coalesce(inbox_files.pending_since, excluded.pending_since)
    """
    execute_sql(db, statement, **{name: [getattr(row, name) for row in changed] for name in names})
    clear_file_statuses(db, [row.path for row in changed])
    reset_dicom_siblings = """
        UPDATE inbox_files SET changed_at = clock_timestamp()
        WHERE kind = 'dicom' AND pending_since IS NOT NULL AND folder = ANY(:directories)
    """
    execute_sql(
        db, reset_dicom_siblings, directories=list({row.folder for row in changed if row.kind == "dicom"})
    )


def clear_file_statuses(db: Connection, paths: list[str]) -> None:
    """Delete the records that mark `paths` as duplicates or unreadable."""
    execute_sql(db, "DELETE FROM other_files WHERE path = ANY(:paths)", paths=paths)


def set_obstacle(db: Connection, keys: list[str], obstacle: str | None) -> None:
    statement = "UPDATE inbox_files SET obstacle = :obstacle WHERE file_key = ANY(:keys)"
    execute_sql(db, statement, keys=keys, obstacle=obstacle)


def record_removed_files(db: Connection, keys: list[str]) -> None:
    """Keep imported files' hashes, so that a remounted volume's files do not undo later corrections."""
    for statement in (
        "DELETE FROM other_files WHERE path IN (SELECT path FROM inbox_files WHERE file_key = ANY(:keys))",
        "DELETE FROM inbox_files WHERE file_key = ANY(:keys) AND imported_hash IS NULL",
        "UPDATE inbox_files SET signature = NULL, pending_since = NULL WHERE file_key = ANY(:keys)",
    ):
        execute_sql(db, statement, keys=keys)


def count_pending_inbox_work(db: Connection) -> tuple[int, int]:
    """Return the counts of files and of scans that can be processed once they stop changing."""
    disable_nested_loops(db)
    statement = "SELECT count(*), count(*) FILTER (WHERE kind IN ('scan', 'dicom')) FROM ready_inbox_files"
    return execute_sql(db, statement).one()


def list_settled_files(db: Connection, settle_seconds: float, limit: int) -> list[InboxRow]:
    """Return manifests first. Scans wait up to 10 minutes for a manifest that is still changing."""
    disable_nested_loops(db)
    statement = f"""
        WITH unread_manifests AS MATERIALIZED (
            SELECT folder FROM pending_inbox_files
            WHERE kind IN ('manifest', 'sheet') AND blocker IS NULL
                AND pending_since > clock_timestamp() - make_interval(secs => :seconds + 600)
        )
        SELECT {", ".join(InboxRow._fields)} FROM ready_inbox_files
        WHERE changed_at <= clock_timestamp() - make_interval(secs => :seconds) AND NOT (
            kind IN ('scan', 'dicom')
            AND EXISTS (SELECT FROM unread_manifests WHERE starts_with(path, unread_manifests.folder || '/'))
        )
        ORDER BY kind IN ('scan', 'dicom'), attempts, date_trunc('second', pending_since), length(name), path
        LIMIT :limit
    """
    return [InboxRow(*row) for row in execute_sql(db, statement, seconds=settle_seconds, limit=limit)]


def list_pending_scans(db: Connection) -> list[str]:
    statement = "SELECT path FROM inbox_files WHERE pending_since IS NOT NULL AND kind IN ('scan', 'dicom')"
    return list(execute_sql(db, statement).scalars())


def begin_attempt(db: Connection, file: InboxRow) -> bool:
    """Commit this before reading `file`, so that one that crashes its reader cannot block the others."""
    statement = """
        UPDATE inbox_files SET attempts = attempts + 1, retry_at = next_try(attempts)
        WHERE file_key = :key AND signature = :signature AND pending_since IS NOT NULL
    """
    return bool(execute_sql(db, statement, key=file.file_key, signature=file.signature).rowcount)


def finish_attempt(
    db: Connection,
    file: InboxRow,
    outcome: ImportOutcome | None = None,
    note: str | None = None,
    imported_hash: str | None = None,
) -> None:
    """Record the outcome. `file` stays pending if its signature has changed."""
    statement = """
        UPDATE inbox_files SET
            outcome = :outcome, note = :note, imported_hash = coalesce(:imported_hash, imported_hash),
            pending_since = CASE WHEN signature <> :signature THEN pending_since END,
            attempts = 0, retry_at = NULL
        WHERE file_key = :key
    """
    values = {"outcome": outcome, "note": note, "imported_hash": imported_hash}
    execute_sql(db, statement, key=file.file_key, signature=file.signature, **values)


def mark_as_manifest(db: Connection, file: InboxRow) -> None:
    """The kind is derived from the file name again when the file changes."""
    execute_sql(db, "UPDATE inbox_files SET kind = 'manifest' WHERE file_key = :key", key=file.file_key)


def find_files_by_imported_hash(db: Connection, imported_hash: str) -> list[str]:
    statement = "SELECT file_key FROM inbox_files WHERE imported_hash = :hash"
    return list(execute_sql(db, statement, hash=imported_hash).scalars())


def list_annotation_targets(db: Connection, key: str) -> list[str]:
    statement = "SELECT DISTINCT slide_id FROM annotation_targets WHERE file_key = :key"
    return sorted(execute_sql(db, statement, key=key).scalars())


def redact_file_names(db: Connection, paths: list[str]) -> None:
    """Clear the names but keep the rows, so that the files are not detected as new."""
    statement = """
        UPDATE inbox_files SET
            path = NULL, folder = NULL, name = NULL, pending_since = NULL, outcome = NULL, note = NULL
        WHERE file_key = ANY(:keys)
    """
    execute_sql(db, statement, keys=[compute_file_key(path) for path in paths])


def requeue_inbox_files(db: Connection) -> None:
    """Queue duplicates and rejected files: the original may be deleted, or the fault transient."""
    statement = """
        UPDATE inbox_files SET pending_since = clock_timestamp()
        WHERE pending_since IS NULL AND signature IS NOT NULL
            AND (outcome = 'rejected' OR path IN (SELECT path FROM other_files))
    """
    execute_sql(db, statement)
