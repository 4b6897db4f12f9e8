"""Process one inbox file that has stopped changing."""

import hashlib
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from pdl1_assets.db import inbox as rows
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.scoring_queue import enqueue_slides, requeue_if_rejected
from pdl1_assets.db.slides import save_other_file
from pdl1_assets.domain.errors import ErasedError, Failure, InputError, UsageError
from pdl1_assets.domain.inbox import ImportOutcome
from pdl1_assets.domain.labels import SheetOptions
from pdl1_assets.formats.manifest import may_declare_batches, read_manifest
from pdl1_assets.services.labels.importing import import_labels
from pdl1_assets.services.review.annotation_edits import import_regions
from pdl1_assets.services.scoring.assay_changes import AssayChangeError
from pdl1_assets.services.scoring.manifests import import_manifest
from pdl1_assets.services.scoring.registration import register_slide_file
from pdl1_assets.slides.files import list_slide_files

LABELS_NAME_HINT = "If it holds readers' scores, put `labels` in its name."
ImportResult = tuple[ImportOutcome, str, str | None]


def process_inbox_file(file: rows.InboxRow) -> None:
    with begin_transaction() as db:
        if not rows.begin_attempt(db, file):
            return
    if file.kind in ("scan", "dicom"):
        _register_scan(file)
        return
    try:
        outcome = _import_file(file)
    except (InputError, UsageError, PermissionError) as error:
        outcome = ("rejected", f"{error} {LABELS_NAME_HINT}" if file.kind == "sheet" else str(error), None)
    # Scans wait for a rejected manifest, whatever its name: they would be scored without their control.
    blocks_scans = outcome[0] == "rejected" and file.kind == "sheet" and may_declare_batches(Path(file.path))
    with begin_transaction() as db:
        if blocks_scans:
            rows.mark_as_manifest(db, file)
        rows.finish_attempt(db, file, *outcome)


def _register_scan(file: rows.InboxRow) -> None:
    main, parts = Path(file.path), [file.path]
    with suppress(InputError, OSError):
        files = list_slide_files(main)
        main, parts = files.main, [str(part) for part in files.parts]
    try:
        slide_id = register_slide_file(main, file.assay)
    except ErasedError:
        with begin_transaction() as db:
            rows.redact_file_names(db, parts)
        return
    except AssayChangeError as error:
        slide_id = None
        problem = f"{error} To confirm, run `pdl1 score` on the file with --assay {file.assay} --yes."
        with begin_transaction() as db:
            save_other_file(db, main, file.assay, problem=Failure(problem))
    with begin_transaction() as db:
        if slide_id:
            requeue_if_rejected(db, slide_id)
        rows.clear_file_statuses(db, [part for part in parts if part != str(main)])
        rows.finish_attempt(db, file)


def _import_file(file: rows.InboxRow) -> ImportResult:
    if file.kind == "labels":
        return _import_once(file, file.assay, lambda path: _import_label_file(path, file.assay))
    if file.kind != "annotation":
        return _import_once(
            file,
            file.folder,
            lambda path: _import_manifest_file(path, has_manifest_name=file.kind == "manifest"),
        )
    with begin_transaction() as db:
        targets = rows.list_annotation_targets(db, file.file_key)
    if len(targets) != 1:
        raise InputError(f"Its name fits several slides. Name it after one of these: {', '.join(targets)}.")
    return _import_once(file, targets[0], lambda path: _import_annotation_file(path, targets[0]))


def _import_once(file: rows.InboxRow, scope: str, import_file: Callable[[Path], str]) -> ImportResult:
    """Import each content once per `scope`: a touched or copied file must not revert later corrections."""
    path = Path(file.path)
    with path.open("rb") as content:
        digest = hashlib.file_digest(content, lambda: hashlib.sha256(scope.encode())).hexdigest()
    with begin_transaction() as db:
        previous_keys = rows.find_files_by_imported_hash(db, digest)
    if file.file_key in previous_keys:
        return "imported", "Unchanged since it was imported.", None
    if previous_keys:
        return "duplicate", "A file with the same content was imported before.", None
    return "imported", import_file(path), digest


def _import_manifest_file(path: Path, has_manifest_name: bool) -> str:
    if not has_manifest_name and not read_manifest(path)[0].columns:
        raise InputError(f"{path.name} has no column that a manifest has, such as patient or batch.")
    with begin_transaction() as db:
        pending_paths = {Path(scan) for scan in rows.list_pending_scans(db)}
    try:
        imported = import_manifest(path, pending_paths, root_directory=path.parent)
    except AssayChangeError as error:
        raise InputError(
            f"{error} To confirm, run `pdl1 manifest import` on the file with --yes, and save the file again."
        ) from None
    summary = f"Imported as a manifest. Rows: {imported.rows}, of which {imported.changed} new or changed."
    return " ".join([summary, *imported.notes])


def _import_label_file(path: Path, assay: str) -> str:
    imported = import_labels(path, assay, SheetOptions())
    effects = Counter(str(effect) for _, effect in imported.effects)
    counts = "; ".join(f"{count} {effect}" for effect, count in effects.items())
    return " ".join([f"Labels: {counts}.", *imported.notes])


def _import_annotation_file(path: Path, slide_id: str) -> str:
    try:
        return ". ".join(import_regions(slide_id, path, person="inbox").format_lines()) + "."
    finally:
        with begin_transaction() as db:
            enqueue_slides(db, [slide_id])
