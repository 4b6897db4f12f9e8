"""Score files and directories."""

from collections.abc import Iterable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from itertools import chain
from pathlib import Path

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.connection import begin_transaction, hold_advisory_locks
from pdl1_assets.db.health import list_outdated_slides
from pdl1_assets.db.scoring_queue import (
    CLI_SCORING_LOCK,
    claim_slide,
    has_completed_run,
    list_failed_slides,
    record_run,
)
from pdl1_assets.db.slides import get_slide_by_name, list_file_statuses, list_other_fallback_mpps, list_slides
from pdl1_assets.domain.errors import ErasedError, Failure, UsageError
from pdl1_assets.domain.slides import Slide, SlideStatus
from pdl1_assets.orchestration.pools import open_pool
from pdl1_assets.services.scoring import manifests
from pdl1_assets.services.scoring.assay_changes import AssayChange, AssayChangeError
from pdl1_assets.services.scoring.registration import escape_path, register_slide_file
from pdl1_assets.slides.files import find_slides, is_slide_collection


class ProgressListener:
    """Receives progress events, possibly from several threads. This base class ignores them."""

    def on_start(self, file_count: int) -> None: ...

    def on_progress(self, path: Path, task: str, fraction_done: float) -> None: ...

    def on_finish(self, path: Path) -> None: ...


@dataclass(frozen=True)
class ScoringResult:
    statuses: list[SlideStatus]
    failures: dict[Path, str] = field(default_factory=dict)
    """The failure message of each run that failed for a reason other than its file."""
    manifest: manifests.ManifestImport | None = None
    left_out: dict[Path, str] = field(default_factory=dict)
    """Files of erased slides, of which nothing is recorded."""
    previous_mpps: dict[str, float] = field(default_factory=dict)
    """The previous mpp of each slide whose pixel size this call changed, by slide name."""


def score_files(
    paths: Sequence[Path],
    assay: str,
    *,
    mpp: float | None = None,
    manifest: Path | None = None,
    change_assay: bool = False,
    progress: ProgressListener | None = None,
) -> ScoringResult:
    """`mpp` is for files that state no pixel size. A manifest's assay and pixel size come first.

    A slide that was erased is registered again only if `paths` names its file, not its directory.
    Without `change_assay`, a scored slide keeps its assay: AssayChangeError follows the other files' runs.
    """
    if mpp is not None and not 0 < mpp < 1000:
        raise UsageError("Give mpp in micrometres, such as 0.25 for 40x or 0.5 for 20x.")
    assay = load_assay(assay).name
    files = find_slides(paths)
    if not files:
        raise UsageError(f"There are no scans in {', '.join(map(str, paths))}.")
    with begin_transaction() as db:
        previous_mpps = list_other_fallback_mpps(db, mpp)
    imported = (
        manifests.import_manifest(manifest, set(files), change_assay=change_assay) if manifest else None
    )
    corrected = {s.path: s.slide_id for s in imported.to_rescore if s.path not in files} if imported else {}
    explicit_files, erased = set(find_slides(path for path in paths if not is_slide_collection(path))), {}
    assay_changes: list[AssayChange] = []

    def submit_file(file: Path) -> str | None:
        try:
            slide_id = register_slide_file(
                file, assay, mpp, allow_erased=file in explicit_files, change_assay=change_assay
            )
            return slide_id if slide_id and _needs_run(slide_id) else None
        except ErasedError as error:
            erased[file] = str(error)
        except AssayChangeError as error:
            assay_changes.extend(error.changes)
        return None

    registered = ((file, submit_file(file)) for file in files)
    result = _run_slides(chain(registered, corrected.items()), len(files) + len(corrected), progress)
    if assay_changes:
        raise AssayChangeError(assay_changes)
    result = replace(result, manifest=imported, left_out=erased)
    for status in result.statuses:
        if (previous_mpp := previous_mpps.get(str(status.slide_id))) and mpp == status.mpp:
            result.previous_mpps[status.slide] = previous_mpp
    return result


def _needs_run(slide_id: str) -> bool:
    with begin_transaction() as db:
        if not has_completed_run(db, slide_id):
            return True
        from pdl1_assets.pipeline.rescore_plan import is_up_to_date

        return not is_up_to_date(db, slide_id)


def select_slides(
    names: Sequence[str] = (), assay: str | None = None, failed: bool = False, outdated: bool = False
) -> list[Slide]:
    """Return the slides with these `names`, or else all, narrowed by each of the other arguments."""
    assay = assay and load_assay(assay).name
    with begin_transaction() as db:
        slides = [get_slide_by_name(db, name) for name in names] or list_slides(db)
        for is_requested, list_ids in ((failed, list_failed_slides), (outdated, list_outdated_slides)):
            if is_requested:
                slide_ids = set(list_ids(db))
                slides = [slide for slide in slides if slide.slide_id in slide_ids]
    return [slide for slide in dict.fromkeys(slides) if assay in (None, slide.assay)]


def plan_rescoring(slides: Sequence[Slide]) -> dict[Slide, dict[str, str | None]]:
    """For each slide that `rescore` would change, the assets and checks that would run, with their causes."""
    from pdl1_assets.pipeline.rescore_plan import plan_rescore

    with begin_transaction() as db:
        plans = {slide: plan_rescore(db, slide.slide_id) for slide in slides}
    return {slide: plan for slide, plan in plans.items() if plan}


def rescore_slides(slides: Sequence[Slide], progress: ProgressListener | None = None) -> ScoringResult:
    """Bring registered slides up to date."""
    return _run_slides(((slide.path, slide.slide_id) for slide in slides), len(slides), progress)


def import_manifest_and_rescore(
    path: Path, progress: ProgressListener | None = None, *, change_assay: bool = False
) -> ScoringResult:
    """Slides whose assay or pixel size it corrects are scored again."""
    imported = manifests.import_manifest(path, change_assay=change_assay)
    result = rescore_slides(imported.to_rescore, progress)
    return ScoringResult(result.statuses, result.failures, imported)


def _run_slides(
    slides: Iterable[tuple[Path, str | None]], slide_count: int, progress: ProgressListener | None
) -> ScoringResult:
    """The workers start before `slides` yields its first item, and run while it yields the rest."""
    if not slide_count:
        return ScoringResult([])
    progress = progress or ProgressListener()
    progress.on_start(slide_count)
    paths: list[str] = []
    runs: list[tuple[Path, str, datetime | None, Future[Failure | None]]] = []
    failures = {}
    with open_pool(slide_count) as pool, hold_advisory_locks(CLI_SCORING_LOCK, shared=True):
        for path, slide_id in slides:
            paths.append(escape_path(path))
            if slide_id is None:
                progress.on_finish(path)
                continue
            with begin_transaction() as db:
                queued_at = claim_slide(db, slide_id)
            run = pool.score(slide_id, partial(progress.on_progress, path))
            run.add_done_callback(lambda _, path=path: progress.on_finish(path))  # type: ignore[misc]
            runs.append((path, slide_id, queued_at, run))
        for path, slide_id, queued_at, run in runs:
            if failure := run.result():
                failures[path] = failure.message
            with begin_transaction() as db:
                record_run(db, slide_id, queued_at, failure)
    with begin_transaction() as db:
        return ScoringResult(list_file_statuses(db, paths), failures)
