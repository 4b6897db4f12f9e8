"""Promote and roll back models."""

from dataclasses import dataclass
from typing import Any

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db import models as model_rows
from pdl1_assets.db.connection import Connection, begin_transaction
from pdl1_assets.db.slides import list_slides_by_assay
from pdl1_assets.domain.decisions import get_login_name
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.models import Release, Role
from pdl1_assets.domain.slides import Slide
from pdl1_assets.pipeline.network_inputs import is_cell_classifier_validated
from pdl1_assets.store.atomic import remove_path
from pdl1_assets.store.models import get_models_directory, get_verified_model_path

INVALIDATED_ASSET_BY_ROLE: dict[Role, str] = {
    "slide_classifier": "slide_embeddings",
    "roi_classifier": "roi_prediction",
    "cell_finder": "cell_table",
    "cell_detector": "cell_table",
    "cell_segmenter": "cell_table",
    "cell_classifier": "cell_features",
}
"""By role, the first asset whose result is withdrawn when the released model changes."""


@dataclass(frozen=True)
class ReleaseResult:
    release: Release
    withdrawn_scores: int
    missing_setting: str | None = None
    """The line under [stages] that the assay's file lacks, if it has no use for this role yet."""
    is_validated: bool | None = None
    """Whether the lab's cell classifier that the assay now uses is validated. None if it uses none."""


def promote_model(model: str, *, by: str | None = None, reason: str | None = None) -> ReleaseResult:
    with begin_transaction() as db:
        selected = model_rows.get_model_by_name(db, model)
        get_verified_model_path(selected.assay, selected.file)
        if _lock_promotion_stack(db, selected.assay, selected.role)[-1:] == [selected.model_id]:
            raise UsageError(f"{selected.model_id} is in use already.")
        return _record_release(db, selected.assay, selected.role, "promote", selected.model_id, by, reason)


def roll_back_model(
    assay: str, role: Role | None = None, *, by: str | None = None, reason: str | None = None
) -> ReleaseResult:
    """Return to what was in use before the last promotion. The role is needed where several are released."""
    assay = load_assay(assay).name
    with begin_transaction() as db:
        roles = {role} if role else {release.role for release in model_rows.list_releases(db, assay)}
        stacks = {role: stack for role in sorted(roles) if (stack := _lock_promotion_stack(db, assay, role))}
        if not stacks:
            raise UsageError(f"{assay} has no released {role or 'model'} to roll back.")
        if len(stacks) > 1:
            raise UsageError(f"{assay} has several released models. Give --role: {', '.join(stacks)}.")
        role, stack = stacks.popitem()
        return _record_release(db, assay, role, "rollback", stack[-2] if len(stack) > 1 else None, by, reason)


def list_models(assay: str | None = None) -> list[dict[str, Any]]:
    with begin_transaction() as db:
        return model_rows.list_trained_models(db, assay and load_assay(assay).name)


def list_releases(assay: str | None = None) -> list[Release]:
    with begin_transaction() as db:
        return model_rows.list_releases(db, assay and load_assay(assay).name)


def list_slides_to_update(assay: str) -> list[Slide]:
    with begin_transaction() as db:
        return list_slides_by_assay(db, [load_assay(assay).name])


def erase_models(assays: list[str]) -> None:
    with begin_transaction() as db:
        model_rows.delete_models(db, assays)
    for assay in assays:
        remove_path(get_models_directory(assay))


def _lock_promotion_stack(db: Connection, assay: str, role: Role) -> list[str | None]:
    """Lock the role's releases for this transaction, and return the promotions not rolled back."""
    model_rows.lock_releases(db, assay, role)
    stack: list[str | None] = []
    for release in model_rows.list_releases(db, assay):
        if release.role == role:
            stack = [*stack, release.model_id] if release.action == "promote" else stack[:-1]
    return stack


def _record_release(
    db: Connection,
    assay: str,
    role: Role,
    action: str,
    model_id: str | None,
    by: str | None,
    reason: str | None,
) -> ReleaseResult:
    release = model_rows.add_release(db, assay, role, action, model_id, by or get_login_name(), reason)
    if missing_setting := load_assay(assay).stages.get_missing_setting(role):
        return ReleaseResult(release, 0, missing_setting)
    withdrawn_count = model_rows.withdraw_results(db, assay, INVALIDATED_ASSET_BY_ROLE[role])
    if classifier := model_rows.get_released_model(db, assay, "cell_classifier"):
        is_validated = is_cell_classifier_validated(db, classifier, load_assay(assay))
        return ReleaseResult(release, withdrawn_count, is_validated=is_validated)
    return ReleaseResult(release, withdrawn_count)
