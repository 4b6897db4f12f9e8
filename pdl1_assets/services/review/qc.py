"""QC actions by slide name. Each is recorded in the audit trail with an author and a reason."""

from collections.abc import Sequence
from pathlib import Path

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.decisions import list_assays_with_controls, list_control_results, list_unusable_slides
from pdl1_assets.db.slides import get_slide_status, resolve_slide_id
from pdl1_assets.db.user_queries import Table
from pdl1_assets.domain.decisions import Author, Signature
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.slides import SlideStatus
from pdl1_assets.services.agreement.cohort_checks import build_data_docs as build_data_docs
from pdl1_assets.services.output_paths import validate_output_path
from pdl1_assets.services.review import decisions, signatures
from pdl1_assets.store.atomic import write_atomically


def list_unresolved_slides(assay: str | None = None, batch: str | None = None) -> Table:
    """Return every file that is held, waiting or rejected."""
    with begin_transaction() as db:
        rows = list_unusable_slides(db, assay, batch)
    return Table(["slide", "assay", "batch", "status", "reason", "slide_id"], rows)


def hold_slide(slide: str, author: Author) -> SlideStatus:
    decisions.add_manual_hold(slide_id := resolve_slide_id(slide), author)
    return _fetch_status(slide_id)


def override_slide(slide: str, author: Author) -> SlideStatus:
    """Lift the holds that the slide's status reason names. Holds of another tier may remain."""
    decisions.lift_reported_holds(slide_id := resolve_slide_id(slide), author)
    return _fetch_status(slide_id)


def override_batch(batch: str, author: Author, assay: str | None = None) -> list[SlideStatus]:
    return [_fetch_status(slide_id) for slide_id in decisions.lift_batch_holds(batch, author, assay)]


def sign_score(
    slide: str, score: str | float, author: Author, *, measure: str | None = None, replaces: int | None = None
) -> tuple[SlideStatus, Signature]:
    """`score` is written as in a label sheet. Replacing another person's signature needs its id."""
    slide_id = resolve_slide_id(slide)
    signature = signatures.sign_slide(slide_id, str(score), author, measure=measure, replaces=replaces)
    return _fetch_status(slide_id), signature


def supersede_slide(slide: str, rescan: str | None, author: Author) -> SlideStatus:
    """If `rescan` is None, revert the slide's last supersession."""
    slide_id = resolve_slide_id(slide)
    _run_job_for_slides(
        "score_slide",
        decisions.record_supersession(slide_id, resolve_slide_id(rescan) if rescan else None, author),
    )
    return _fetch_status(slide_id)


def accept_baseline(
    slides: Sequence[str], author: Author, *, corrects_last: bool = False
) -> tuple[float, list[SlideStatus]]:
    """Return the accepted strength, and the statuses of the controls that were checked against it."""
    slide_ids = [resolve_slide_id(slide) for slide in slides]
    strength, affected = decisions.record_baseline(slide_ids, author, corrects_last=corrects_last)
    _run_job_for_slides("judge_control", affected)
    return strength, [_fetch_status(slide_id) for slide_id in affected]


def render_assay_control_chart(
    assay: str, batch: str | None = None, image_format: str = "png"
) -> bytes | None:
    """Return the Levey-Jennings chart of the controls (around `batch`, if given), or None without any."""
    from pdl1_assets.reports import control_chart as charts

    definition = load_assay(assay)
    with begin_transaction() as db:
        runs = list_control_results(db, assay=definition.name)
    return charts.plot_control_chart(runs, definition, batch=batch, image_format=image_format)


def write_control_chart(output_path: Path, assay: str | None = None) -> None:
    """`assay` may be None if only one assay has controls."""
    validate_output_path(output_path, ".png", ".svg", ".pdf")
    with begin_transaction() as db:
        assays = [assay] if assay else list_assays_with_controls(db)
    if len(assays) > 1:
        raise UsageError(f"Several assays have controls. Choose one with --assay: {', '.join(assays)}.")
    if not assays or not (
        chart := render_assay_control_chart(assays[0], image_format=output_path.suffix[1:].lower())
    ):
        raise UsageError("No control has been read yet. The manifest's control column makes a slide one.")
    with write_atomically(output_path) as temporary_path:
        temporary_path.write_bytes(chart)


def _run_job_for_slides(job: str, slide_ids: list[str]) -> None:
    for slide_id in slide_ids:
        from pdl1_assets.orchestration.runs import run_job

        run_job(job, slide_id)


def _fetch_status(slide_id: str) -> SlideStatus:
    with begin_transaction() as db:
        return get_slide_status(db, slide_id)
