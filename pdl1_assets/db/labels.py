"""Pathologists' labels, and the slides that their names match."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection

from pdl1_assets.db.bulk import copy_rows
from pdl1_assets.db.connection import acquire_lock, execute_sql
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.labels import normalize_reader_name


class StoredLabel(NamedTuple):
    slide: str
    reader: str
    round: int
    cell: str
    raw_text: str
    form: str
    low: float | None
    high: float | None
    high_excluded: bool
    blind: bool

    def is_equivalent_to(self, other: "StoredLabel") -> bool:
        return other._replace(slide=self.slide, cell=self.cell) == self


def lock_labels(db: Connection, assay: str) -> None:
    acquire_lock(db, f"labels of {assay}")


def get_current_labels(db: Connection, assay: Assay) -> dict[tuple[str, str, int], StoredLabel]:
    """Return labels by (slide id or unmatched name, reader, round)."""
    statement = f"""
        SELECT case_key, {", ".join(StoredLabel._fields)} FROM matched_labels
        WHERE assay = :assay AND measure = :measure AND NOT superseded
    """
    rows = execute_sql(db, statement, assay=assay.name, measure=assay.measure).all()
    labels = ((row[0], StoredLabel._make(row[1:])) for row in rows)
    return {(key, label.reader, label.round): label for key, label in labels}


def get_slide_ids_by_name(db: Connection, assay: str) -> dict[str, list[str]]:
    """Return the matching slide ids for each name that a sheet may use."""
    statement = "SELECT name, candidates FROM slide_names WHERE assay = :assay"
    return {row.name: sorted(set(row.candidates)) for row in execute_sql(db, statement, assay=assay)}


def list_reader_spellings(db: Connection, name: str, assay: str | None = None) -> list[str]:
    """The stored spellings of the reader `name`, the earliest first."""
    statement = """
        SELECT reader FROM labels JOIN label_imports USING (import_id)
        WHERE assay = coalesce(:assay, assay) GROUP BY reader ORDER BY min(label_id)
    """
    readers = execute_sql(db, statement, assay=assay).scalars()
    return [reader for reader in readers if normalize_reader_name(reader) == normalize_reader_name(name)]


def add_labels(
    db: Connection,
    assay: Assay,
    source: str,
    sha256: str,
    labels: Iterable[StoredLabel],
    *,
    authenticated: bool = False,
) -> None:
    statement = """
        INSERT INTO label_imports (assay, measure, source, sha256, authenticated)
        VALUES (:assay, :measure, :source, :sha256, :authenticated) RETURNING import_id
    """
    origin = {"source": source, "sha256": sha256, "authenticated": authenticated}
    import_id = execute_sql(db, statement, assay=assay.name, measure=assay.measure, **origin).scalar_one()
    copy_rows(db, "labels", ("import_id", *StoredLabel._fields), ((import_id, *label) for label in labels))
    execute_sql(db, "ANALYZE labels, label_imports")


def summarise_labels(db: Connection, assay: str) -> dict[str, int]:
    statement = """
        SELECT
            count(*) AS labels, count(DISTINCT case_key) AS slides, count(DISTINCT reader) AS readers,
            count(DISTINCT round) AS rounds, count(*) FILTER (WHERE NOT blind) AS labels_not_blind,
            count(DISTINCT case_key) FILTER (WHERE slide_id IS NULL) AS names_without_a_slide,
            coalesce(max(label_id), 0) AS latest_label_id
        FROM matched_labels WHERE assay = :assay AND NOT superseded
    """
    return dict(execute_sql(db, statement, assay=assay).one()._asdict())


def delete_labels(db: Connection, assays: list[str]) -> None:
    execute_sql(db, "DELETE FROM label_imports WHERE assay = ANY(:assays)", assays=assays)


def list_labelled_assays(db: Connection) -> list[str]:
    statement = "SELECT DISTINCT assay FROM label_imports JOIN labels USING (import_id) ORDER BY assay"
    return list(execute_sql(db, statement).scalars())
