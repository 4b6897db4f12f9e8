"""Match manifest rows to slides, whichever of the two arrives first."""

import unicodedata
from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path, PurePath, PureWindowsPath

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db import manifest as manifest_rows
from pdl1_assets.db import slides as slide_rows
from pdl1_assets.db.assays import save_all_assays
from pdl1_assets.db.connection import Connection, acquire_lock, begin_transaction
from pdl1_assets.db.manifest import Details, NewManifestRow, SavedManifestRow
from pdl1_assets.db.results import withdraw_result
from pdl1_assets.db.scoring_queue import enqueue_slides
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.domain.manifest import ManifestRow
from pdl1_assets.domain.names import fold_name
from pdl1_assets.domain.slides import Slide, get_file_stem
from pdl1_assets.formats.manifest import parse_manifest
from pdl1_assets.services.scoring.assay_changes import reject_assay_changes
from pdl1_assets.slides.files import list_slide_files

SLIDE_REGISTRY_LOCK = "the register of slides"
ANY_DEPTH = "**"
INVALIDATED_ASSET_BY_FIELD = {
    "assay": "slide_metadata",
    "manifest_mpp": "slide_metadata",
    "fallback_mpp": "slide_metadata",
    "control_tissue": "roi_mask",
    "control_role": "slide_annotations",
    "control_lot": "control_reading",
}


@dataclass(frozen=True)
class ManifestImport:
    rows: int
    changed: int
    waiting: list[str]
    """The files that the manifest names and that have not been submitted yet."""
    to_rescore: list[Slide]
    notes: list[str]
    """Sentences that list the ignored columns and sheets."""


def import_manifest(
    path: Path,
    submitted: Collection[Path] = (),
    root_directory: Path | None = None,
    *,
    change_assay: bool = False,
) -> ManifestImport:
    """Import the manifest atomically. A row that matches a path in `submitted` refers to that file.

    With `root_directory`, rows match only files below that directory.
    """
    manifest = parse_manifest(path)
    rows = manifest.rows
    if root_directory:
        rows = [replace(row, file=_build_recursive_pattern(root_directory, row.file)) for row in rows]
    _validate_assays(path, rows)
    save_all_assays()
    with begin_transaction() as db:
        acquire_lock(db, SLIDE_REGISTRY_LOCK)
        before = {slide.path: slide for slide in slide_rows.list_slides(db)}
        names = manifest_rows.get_manifest_names(db)
        targets = _resolve_row_targets(
            path, rows, submitted, {location: names.get(s.slide_id) for location, s in before.items()}
        )
        source, recorded = str(path.resolve()), defaultdict(list)
        for stored_row in manifest_rows.list_slide_rows(
            db, [before[location].slide_id for location in targets if location in before]
        ):
            recorded[stored_row.slide_id].append(stored_row)
        stored, waiting = [], []
        for row, target in zip(rows, targets, strict=True):
            details = {column: getattr(row, column) for column in row.columns}
            known = before.get(target) if target else None
            if known and target not in submitted:
                own_rows = recorded[known.slide_id]
                target = (
                    None
                    if _is_filename_collision(row.file, details, source, known.path, own_rows)
                    else target
                )
            # A submitted file may have been overwritten, so registration decides which slide it is.
            slide = known if target and not _is_possibly_modified(target, submitted, before) else None
            file = str(target or row.file)
            stored.append(
                NewManifestRow(
                    file, _split_normalized_path(file)[-1], details, slide.slide_id if slide else None
                )
            )
            if target is None:
                waiting.append(row.file)
        _drop_corrected_controls(db, stored, source)
        changed = manifest_rows.add_rows(db, stored, source)
        matched_ids = [row.slide_id for row in stored if row.slide_id]
        for copy, slide_id in manifest_rows.get_duplicate_files(db).items():
            if claimed := _claim_matching_rows(db, slide_rows.get_slide(db, slide_id), Path(copy)):
                matched_ids.append(slide_id)
                waiting = [file for file in waiting if file not in claimed]
        to_rescore = apply_manifests(db, matched_ids)
        if not change_assay:
            reject_assay_changes(db, before.values())
    return ManifestImport(len(rows), changed, waiting, to_rescore, manifest.notes)


def claim_waiting_rows(db: Connection, slide: Slide, copy: Path | None = None) -> list[Slide]:
    """Assign to `slide` the pending rows that match its file or `copy`. Return the slides to rescore."""
    _claim_matching_rows(db, slide, copy or slide.path)
    return apply_manifests(db, [slide.slide_id])


def apply_manifests(db: Connection, slide_ids: list[str]) -> list[Slide]:
    """Apply the manifest rows to `slide_ids` and to their rescans. Return the slides to rescore."""
    slide_ids = manifest_rows.list_dependent_slide_ids(db, slide_ids)
    before = slide_rows.list_slides_by_id(db, slide_ids)
    manifest_rows.apply_rows(db, slide_ids)
    manifest_rows.inherit_rescan_details(db, slide_ids)
    after = slide_rows.list_slides_by_id(db, slide_ids)
    return [new for old, new in zip(before, after, strict=True) if withdraw_if_changed(db, old, new)]


def transfer_rows_to_path(db: Connection, slide: Slide) -> None:
    manifest_rows.copy_manifest_rows_to_path(
        db, slide.slide_id, str(slide.path), _split_normalized_path(slide.path.name)[-1]
    )


def withdraw_if_changed(db: Connection, before: Slide, after: Slide) -> bool:
    """Withdraw the results that depend on a changed field at once, and queue the slide if there are any."""
    stale = {
        asset
        for key, asset in INVALIDATED_ASSET_BY_FIELD.items()
        if getattr(before, key) != getattr(after, key)
    }
    for asset in stale:
        slide_rows.lock_slide(db, after.slide_id)
        withdraw_result(db, after.slide_id, asset)
    if stale:
        enqueue_slides(db, [after.slide_id])
    return bool(stale)


def _claim_matching_rows(db: Connection, slide: Slide, path: Path) -> list[str]:
    """Return the files of the claimed rows. A copy's rows count only if the slide has no other name."""
    waiting = manifest_rows.list_unassigned_rows(db, list(_get_basename_variants(path)))
    matching = [row for row in waiting if _matches_path(row.file, path)]
    if not matching:
        return []
    own_rows = manifest_rows.list_slide_rows(db, [slide.slide_id])
    if path != slide.path and not all(_matches_path(row.file, path) for row in own_rows):
        return []
    claimed = [
        r
        for r in matching
        if not _is_filename_collision(r.file, r.details, r.source, path, own_rows + matching)
    ]
    manifest_rows.assign_rows_to_slide(db, [row.row_id for row in claimed], slide.slide_id)
    return [row.file for row in claimed]


def _is_filename_collision(
    file: str, details: Details, source: str, path: Path, rows: Sequence[SavedManifestRow]
) -> bool:
    """Each day's directory may have a `control.svs` and a manifest, which must not relabel another's."""
    if len(_split_normalized_path(file)) > 1 or path.is_relative_to(Path(source).parent):
        return False
    nearby_details = [row.details for row in rows if path.is_relative_to(Path(row.source).parent)]
    recorded = {column: value for previous in nearby_details for column, value in previous.items()}
    return any(
        recorded.get(column)
        and details.get(column)
        and fold_name(recorded[column]) != fold_name(details[column])
        for column in ("batch", "patient")
    )


def _drop_corrected_controls(db: Connection, rows: list[NewManifestRow], source: str) -> None:
    """Delete pending control rows that the same manifest has corrected, or their batch would wait."""

    def get_control_key(details: Details) -> tuple[str | None, str]:
        return details.get("control_role"), fold_name(details.get("batch"))

    files, controls = {row.file for row in rows}, {get_control_key(row.details) for row in rows}
    without_role = {row.file_key for row in rows if row.details.get("control_role", "") is None}
    corrected = [
        previous.row_id
        for previous in manifest_rows.list_unassigned_rows_by_source(db, source)
        if previous.details.get("control_role")
        and previous.file not in files
        and (
            get_control_key(previous.details) in controls
            or _get_basename_variants(PurePath(previous.file)) & without_role
        )
    ]
    manifest_rows.delete_rows(db, corrected)


def _validate_assays(path: Path, rows: list[ManifestRow]) -> None:
    for assay in sorted({row.assay for row in rows if row.assay}):
        try:
            load_assay(assay)
        except UsageError as error:
            raise InputError(f"{path.name} was not imported. {error}") from None


def _is_possibly_modified(path: Path, submitted: Collection[Path], known: dict[Path, Slide]) -> bool:
    if path not in submitted or path not in known:
        return path in submitted
    try:
        return list_slide_files(path).compute_signature() != known[path].signature
    except (InputError, OSError):
        return True


def _resolve_row_targets(
    manifest: Path, rows: list[ManifestRow], submitted: Collection[Path], known: dict[Path, str | None]
) -> list[Path | None]:
    """Return the file that each row refers to, or None if it has not arrived yet."""
    by_basename, by_manifest_name = defaultdict(list), defaultdict(list)
    for path in {*submitted, *known}:
        by_manifest_name[known.get(path)].append(path)
        for basename in _get_basename_variants(path):
            by_basename[basename].append(path)
    directory = manifest.resolve().parent
    targets, problems = [], []
    claimed: dict[Path, str] = {}
    for row in rows:
        matching = [
            path
            for path in by_basename[_split_normalized_path(row.file)[-1]]
            if _matches_path(row.file, path)
        ]
        matching = matching or by_manifest_name[row.file]
        for is_preferred in (
            submitted.__contains__,
            lambda path: path.is_relative_to(directory),
            lambda path, file=row.file: file in (path.name, get_file_stem(path)) or str(path).endswith(file),
        ):
            matching = list(filter(is_preferred, matching)) or matching
        if len(matching) > 1:
            listed = ", ".join(sorted(map(str, matching)))
            problems.append(
                f"{row.file!r} fits several files: {listed}. Write the directory before its name."
            )
        elif matching and claimed.setdefault(matching[0], row.file) != row.file:
            problems.append(f"{row.file!r} and {claimed[matching[0]]!r} are the same file. Keep one row.")
        targets.append(matching[0] if matching else None)
    if problems:
        raise InputError("\n  ".join([f"{manifest.name} was not imported:", *problems]))
    return targets


def _matches_path(pattern: str, path: Path) -> bool:
    """Return whether `pattern` matches the end of `path`, ignoring case and an omitted file suffix."""
    *directories, basename = _split_normalized_path(pattern)
    parents = _split_normalized_path(str(path.parent))
    if ANY_DEPTH in directories:
        prefix = directories[: directories.index(ANY_DEPTH)]
        if parents[: len(prefix)] != prefix:
            return False
        directories = directories[len(prefix) + 1 :]
    return (
        basename in _get_basename_variants(path) and directories == parents[len(parents) - len(directories) :]
    )


def _build_recursive_pattern(directory: Path, file: str) -> str:
    return file if PureWindowsPath(file).anchor else f"{directory}/{ANY_DEPTH}/{file}"


def _split_normalized_path(file: str) -> list[str]:
    folded = unicodedata.normalize("NFC", file).casefold()
    path = PureWindowsPath(folded)
    return [part for part in path.parts if part not in (path.anchor, "..")] or [folded]


def _get_basename_variants(path: PurePath) -> set[str]:
    return {_split_normalized_path(name)[-1] for name in (path.name, path.stem, get_file_stem(Path(path)))}
