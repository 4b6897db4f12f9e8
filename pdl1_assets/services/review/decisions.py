"""Hold, override, supersede and accept a baseline. Each leaves a row in the audit trail."""

import statistics
from collections.abc import Sequence

from pdl1_assets.db import decisions as rows
from pdl1_assets.db.connection import Connection, acquire_lock, begin_transaction
from pdl1_assets.db.results import get_results, withdraw_result
from pdl1_assets.db.scoring_queue import enqueue_slides
from pdl1_assets.db.slides import get_slide, lock_slide
from pdl1_assets.domain.controls import ControlRun
from pdl1_assets.domain.decisions import Author, ConflictError, Hold
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.names import fold_name
from pdl1_assets.services.scoring.manifests import SLIDE_REGISTRY_LOCK, apply_manifests

# A new baseline may be weaker than the old one.
HOLD_CAUSES_ALLOWED_IN_BASELINE = ("check control_strength", "overwritten")
KINDS_WITHOUT_HOLD = ("rejected", "unfinished", "awaiting_regions", "awaiting_review")
BATCH_HOLD_KINDS = ("control", "awaiting_control")


def add_manual_hold(slide_id: str, author: Author) -> None:
    with begin_transaction() as db:
        rows.add_decision(db, slide_id, "hold", author)


def select_liftable_holds(holds: Sequence[Hold], status_kind: str | None, *, has_score: bool) -> list[Hold]:
    """Return the `holds` that an override may lift. Without a score to release, only manual ones qualify."""
    kinds = {hold.kind for hold in holds}
    if status_kind in KINDS_WITHOUT_HOLD or kinds & {"superseded", "unclear_rescan"}:
        return []
    return [hold for hold in holds if hold.kind == "manual" or (has_score and "no_score" not in kinds)]


def lift_reported_holds(slide_id: str, author: Author) -> None:
    """Lift only the holds that the slide's reason gives, since `author` may know of no other."""
    with begin_transaction() as db:
        lock_slide(db, slide_id)
        holds, status = rows.list_open_holds(db, slide_id), rows.get_evaluated_status(db, slide_id)
        if not holds or status.kind in KINDS_WITHOUT_HOLD:
            raise UsageError(f"{slide_id} is {status.status}, with no hold to lift. {status.reason or ''}")
        has_score = rows.get_primary_score_id(db, slide_id) is not None
        if holds[0] not in select_liftable_holds(holds, status.kind, has_score=has_score):
            if holds[0].kind in ("superseded", "unclear_rescan"):
                raise UsageError(f"{slide_id} cannot be released. {holds[0].message}")
            no_score = next((hold.message for hold in holds if hold.kind == "no_score"), None)
            remedy = f"{no_score} A pathologist can sign a value." if no_score else "Score it first."
            raise UsageError(f"{slide_id} has no score to release. {remedy}")
        _lift_holds(db, slide_id, [hold for hold in holds if hold.tier == holds[0].tier], author)


def override_holds(slide_id: str, holds: Sequence[Hold], score_id: int | None, author: Author) -> None:
    """Lift exactly `holds`, which `author` was shown together with the score `score_id`."""
    if not holds:
        raise UsageError(f"{slide_id} has no hold that can be lifted.")
    with begin_transaction() as db:
        lock_slide(db, slide_id)
        if rows.get_primary_score_id(db, slide_id) != score_id:
            raise ConflictError(f"{slide_id} has been scored again. Check the new score, then try again.")
        _lift_holds(db, slide_id, holds, author)


def lift_batch_holds(batch: str, author: Author, assay: str | None = None) -> list[str]:
    """Lift only the holds that the controls of `batch` cause. Return the affected slide IDs."""
    with begin_transaction() as db:
        slide_ids = rows.list_slides_held_by_batch(db, batch, assay)
        if not slide_ids:
            raise UsageError(f"No score is held by, or waits for, a control of batch {batch!r}.")
        for slide_id in slide_ids:
            holds = [hold for hold in rows.list_open_holds(db, slide_id) if hold.kind in BATCH_HOLD_KINDS]
            _lift_holds(db, slide_id, holds, author)
    return slide_ids


def record_supersession(slide_id: str, rescan_id: str | None, author: Author) -> list[str]:
    """If `rescan_id` is None, revert the last supersession. Return the IDs of the slides to rescore."""
    with begin_transaction() as db:
        acquire_lock(db, SLIDE_REGISTRY_LOCK)
        if rescan_id:
            _validate_rescan(db, slide_id, rescan_id)
        elif not rows.list_rescan_ids(db, slide_id):
            raise UsageError(f"{slide_id} is not superseded.")
        rows.add_decision(db, slide_id, "supersede", author, rescan_id=rescan_id)
        if not rescan_id and (manifest_rescan_ids := rows.list_rescan_ids(db, slide_id)):
            raise UsageError(
                f"The manifest says that {manifest_rescan_ids[0]} replaces it. Correct its `replaces` cell."
            )
        return [slide.slide_id for slide in apply_manifests(db, [slide_id])]


def record_baseline(
    slide_ids: Sequence[str], author: Author, *, corrects_last: bool = False
) -> tuple[float, list[str]]:
    """Return the accepted strength, and the IDs of the controls that must be checked against it."""
    with begin_transaction() as db:
        acquire_lock(db, SLIDE_REGISTRY_LOCK)
        readings = [_get_baseline_reading(db, slide_id) for slide_id in dict.fromkeys(slide_ids)]
        controls, strengths = zip(*readings, strict=True)
        if len({(control.assay, fold_name(control.control_lot)) for control in controls}) > 1:
            raise UsageError("A baseline is for one assay and one control lot. Accept each on its own.")
        before = rows.list_control_results(db, assay=controls[0].assay)
        strength = statistics.mean(strengths)
        standard_deviation = statistics.stdev(strengths) if len(strengths) > 1 else None
        rows.add_baseline(db, controls, strength, standard_deviation, corrects_last=corrects_last)
        for control in controls:
            rows.add_decision(db, control.slide_id, "baseline", author, value=strength)
        after = rows.list_control_results(db, assay=controls[0].assay)
        changed = [
            new.slide_id for old, new in zip(before, after, strict=True) if old.baseline != new.baseline
        ]
        return strength, [slide_id for slide_id in sorted(changed) if _withdraw_reading(db, slide_id)]


def _lift_holds(db: Connection, slide_id: str, holds: Sequence[Hold], author: Author) -> None:
    rows.add_decision(db, slide_id, "override", author, causes=[hold.cause for hold in holds])


def _validate_rescan(db: Connection, slide_id: str, rescan_id: str) -> None:
    if slide_id == rescan_id or rows.list_rescan_ids(db, rescan_id):
        raise UsageError("The rescan must be another slide, and not itself superseded.")
    if get_slide(db, slide_id).assay != get_slide(db, rescan_id).assay:
        raise UsageError("A rescan must have the same assay as the scan that it replaces.")
    if rows.count_patients(db, [slide_id, rescan_id]) > 1:
        raise UsageError("The manifest gives the two scans different patients. Correct it first.")


def _get_baseline_reading(db: Connection, slide_id: str) -> tuple[ControlRun, float]:
    control = next(iter(rows.list_control_results(db, slide_id=slide_id)), None)
    if control is None or control.control_role != "positive":
        raise UsageError(f"{slide_id} is no positive control. The manifest's control column makes it one.")
    faults = [
        h.message
        for h in rows.list_open_holds(db, slide_id)
        if h.cause not in HOLD_CAUSES_ALLOWED_IN_BASELINE
    ]
    if faults or not control.strength:
        raise UsageError(f"{slide_id} cannot be a baseline. {next(iter(faults), control.message)}")
    return control, control.strength


def _withdraw_reading(db: Connection, slide_id: str) -> bool:
    """Return False if the control has no reading yet: its first run will use the new baseline."""
    lock_slide(db, slide_id)
    reading = get_results(db, slide_id).get("control_reading")
    if reading is None or reading.outcome != "computed":
        return False
    withdraw_result(db, slide_id, "control_reading")
    enqueue_slides(db, [slide_id])
    return True
