"""The slide registry, and submitted files that are duplicates or unreadable."""

from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from pdl1_assets.db.connection import acquire_lock, begin_transaction, execute_sql
from pdl1_assets.domain.errors import Failure, UsageError
from pdl1_assets.domain.scores import PROBABILITY
from pdl1_assets.domain.slides import Slide, SlideStatus, get_file_stem

_COLUMNS = ", ".join(field.name for field in fields(Slide))


def lock_slide(db: Connection, slide_id: str) -> None:
    acquire_lock(db, f"slide {slide_id}")


def lock_slide_row(db: Connection, slide_id: str) -> None:
    """Block other signers and changes of assay. Unlike `lock_slide`, this does not wait for a run."""
    execute_sql(db, "SELECT FROM slides WHERE slide_id = :slide_id FOR NO KEY UPDATE", slide_id=slide_id)


def get_slide(db: Connection, slide_id: str) -> Slide:
    matches = _select_slides(db, "slide_id = :slide_id", slide_id=slide_id)
    if not matches:
        raise UsageError(f"There is no slide {slide_id!r}. Submit its file with `pdl1 score` first.")
    return matches[0]


def find_slide_by_hash(db: Connection, content_hash: str) -> Slide | None:
    return next(iter(_select_slides(db, "content_hash = :content_hash", content_hash=content_hash)), None)


def find_slide_by_path(db: Connection, path: Path) -> Slide | None:
    return next(iter(_select_slides(db, "path = :path AND NOT overwritten", path=str(path))), None)


def list_slides(db: Connection) -> list[Slide]:
    return _select_slides(db, "NOT overwritten")


def list_other_fallback_mpps(db: Connection, mpp: float | None) -> dict[str, float]:
    """Return by slide id the `--mpp` values that differ from `mpp`. For None, there are none."""
    statement = "SELECT slide_id, fallback_mpp FROM slides WHERE fallback_mpp <> :mpp AND NOT overwritten"
    return dict(execute_sql(db, statement, mpp=mpp).all())


def list_slides_by_id(db: Connection, slide_ids: list[str]) -> list[Slide]:
    return _select_slides(db, "slide_id = ANY(:slide_ids)", slide_ids=slide_ids)


def list_slides_by_assay(db: Connection, assays: list[str]) -> list[Slide]:
    return _select_slides(db, "assay = ANY(:assays)", assays=assays)


def get_slide_by_name(db: Connection, name: str) -> Slide:
    """`name` is a slide id, a name or an alert code. A duplicate's name resolves to the original."""
    matches = (
        _select_slides(db, "slide_id = :name", name=name)
        or _select_slides(db, "slide = :name", name=name)
        or _select_slides(
            db, "slide_id IN (SELECT duplicate_of FROM other_files WHERE file_stem = :name)", name=name
        )
        or _select_slides(db, "right(slide_id, 12) = :name", name=name)
    )
    if not matches:
        raise UsageError(
            f"No slide is named {name!r}. To list them: pdl1 sql 'SELECT slide, status FROM slide_status'"
        )
    if len(matches) > 1:
        candidates = "".join(f"\n  {slide.slide_id}  {slide.path}" for slide in matches)
        raise UsageError(f"Several slides are named {name!r}. Give one of these ids instead:{candidates}")
    return matches[0]


def resolve_slide_id(name: str) -> str:
    with begin_transaction() as db:
        return get_slide_by_name(db, name).slide_id


def get_cached_content_hash(db: Connection, path: Path, signature: str) -> str | None:
    """Return the stored content hash of `path`, if its `signature` is unchanged."""
    statement = """
        SELECT content_hash FROM slides WHERE path = :path AND signature = :signature
        UNION ALL
        SELECT content_hash FROM other_files AS files JOIN slides ON slide_id = duplicate_of
        WHERE files.path = :path AND files.signature = :signature
    """
    return execute_sql(db, statement, path=str(path), signature=signature).scalar()


def is_input_file(db: Connection, paths: list[str]) -> bool:
    statement = """
        SELECT EXISTS (
            SELECT FROM (
                SELECT path FROM slides UNION ALL SELECT path FROM other_files
                UNION ALL SELECT source FROM manifest_rows UNION ALL SELECT source FROM label_imports
            ) AS inputs
            WHERE path = ANY(:paths)
        )
    """
    return bool(execute_sql(db, statement, paths=paths).scalar())


def save_slide(db: Connection, slide: Slide, file_stem: str) -> None:
    """Register `slide`, or update its path and submission options."""
    statement = """
        INSERT INTO slides (slide_id, content_hash, path, file_stem, signature, offered_assay, fallback_mpp)
        VALUES (:slide_id, :content_hash, :path, :file_stem, :signature, :assay, :fallback_mpp)
        ON CONFLICT (slide_id) DO UPDATE SET
            path = :path, file_stem = :file_stem, signature = :signature, offered_assay = :assay,
            fallback_mpp = coalesce(:fallback_mpp, slides.fallback_mpp), overwritten = false
    """
    execute_sql(db, statement, **vars(slide) | {"path": str(slide.path), "file_stem": file_stem})
    execute_sql(db, "DELETE FROM other_files WHERE path = :path", path=str(slide.path))


def save_other_file(
    db: Connection,
    path: Path,
    assay: str,
    *,
    signature: str | None = None,
    duplicate_of: str | None = None,
    problem: Failure | None = None,
) -> None:
    statement = """
        INSERT INTO other_files VALUES (:path, :stem, :assay, :signature, :duplicate_of, :problem, :code)
        ON CONFLICT (path) DO UPDATE SET
            assay = :assay, signature = :signature, duplicate_of = :duplicate_of, problem = :problem,
            error_code = :code
    """
    message, code = problem or (None, None)
    values = {"signature": signature, "duplicate_of": duplicate_of, "problem": message, "code": code}
    execute_sql(db, statement, path=str(path), stem=get_file_stem(path), assay=assay, **values)


def has_records(db: Connection, slide_id: str) -> bool:
    """Whether the slide has a score, a decision or a rescan, or an image that a reader may have scored."""
    statement = """
        SELECT EXISTS (SELECT FROM scores WHERE slide_id = :slide_id)
            OR EXISTS (SELECT FROM decisions WHERE :slide_id IN (slide_id, rescan_id))
            OR EXISTS (SELECT FROM superseded_slides WHERE slide_id = :slide_id)
            OR EXISTS (SELECT FROM labels WHERE slide = :slide_id)
            OR EXISTS (
                SELECT FROM results
                WHERE slide_id = :slide_id AND asset = 'tile_store' AND outcome = 'computed'
            )
    """
    return bool(execute_sql(db, statement, slide_id=slide_id).scalar())


def mark_overwritten(db: Connection, slide_id: str) -> None:
    execute_sql(db, "UPDATE slides SET overwritten = true WHERE slide_id = :slide_id", slide_id=slide_id)


def delete_slides(db: Connection, slide_ids: list[str]) -> None:
    execute_sql(db, "DELETE FROM slides WHERE slide_id = ANY(:slide_ids)", slide_ids=slide_ids)


def delete_other_files(db: Connection, assays: list[str]) -> None:
    execute_sql(db, "DELETE FROM other_files WHERE assay = ANY(:assays)", assays=assays)


def list_file_statuses(db: Connection, paths: list[str]) -> list[SlideStatus]:
    """Return the status of the current file at each of `paths`, in that order."""
    by_path = {status.path: status for status in _select_statuses(db, "file.path = ANY(:paths)", paths=paths)}
    return [by_path[path] for path in paths if path in by_path]


def get_slide_status(db: Connection, slide_id: str) -> SlideStatus:
    return _select_statuses(db, "file.slide_id = :slide_id", slide_id=slide_id)[0]


def list_other_measure_statuses(db: Connection, status: SlideStatus) -> list[SlideStatus]:
    """Return `status` once for each further measure of a scored slide, with that measure's score."""
    statement = """
        SELECT
            score.measure, score.reason, final.value, final.category, final.ci_low, final.ci_high,
            final.borderline, final.reviewed,
            CASE WHEN score.provisional THEN score.value END AS provisional_value,
            CASE WHEN score.provisional THEN 'waiting' ELSE 'scored' END AS status
        FROM active_scores AS score
        LEFT JOIN scores AS final ON final.score_id = score.score_id AND NOT final.provisional
        WHERE score.slide_id = :slide_id AND NOT score.is_primary AND score.measure <> :probability
        ORDER BY score.measure
    """
    if status.status != "scored":
        return []
    rows = execute_sql(db, statement, slide_id=status.slide_id, probability=PROBABILITY).mappings()
    return [replace(status, positive_probability=None, why_no_probability=None, **row) for row in rows]


def _select_statuses(db: Connection, condition: str, **values: Any) -> list[SlideStatus]:
    """Overwritten slides come first, so the last row for a path is the current file."""
    statement = f"""
        SELECT
            file.slide_id, file.slide, file.path, file.assay, file.status, file.reason,
            score.measure, final.value, final.category, score.region, file.mpp, file.control_role,
            final.ci_low, final.ci_high, final.borderline, final.reviewed, file.provisional_value,
            prediction.value AS positive_probability, prediction.category AS predicted,
            prediction.reason AS why_no_probability, usable.control
        FROM slide_status AS file
        LEFT JOIN slides USING (slide_id)
        LEFT JOIN active_scores AS score
            ON score.slide_id = file.slide_id AND score.is_primary
                AND (file.status = 'scored' OR file.provisional_value IS NOT NULL)
        LEFT JOIN scores AS final ON final.score_id = score.score_id AND NOT final.provisional
        LEFT JOIN active_predictions AS prediction
            ON prediction.slide_id = file.slide_id AND file.status = 'scored' AND file.control_role IS NULL
        LEFT JOIN LATERAL (
            SELECT control FROM current_scores WHERE slide_id = file.slide_id LIMIT 1
        ) AS usable ON true
        WHERE {condition}
        ORDER BY slides.overwritten DESC NULLS LAST
    """
    return [SlideStatus(**row) for row in execute_sql(db, statement, **values).mappings()]


def _select_slides(db: Connection, condition: str, **values: Any) -> list[Slide]:
    rows = execute_sql(db, f"SELECT {_COLUMNS} FROM slides WHERE {condition} ORDER BY slide_id", **values)
    return [Slide(**{**row, "path": Path(row["path"])}) for row in rows.mappings()]
