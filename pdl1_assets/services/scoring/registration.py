"""Register a submitted file as a slide, as a duplicate, or as unreadable with the reason."""

import errno
import os
import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from pdl1_assets.db import slides as slide_rows
from pdl1_assets.db.connection import Connection, acquire_lock, begin_transaction
from pdl1_assets.db.erasure import is_erased, remove_tombstone
from pdl1_assets.domain.errors import ErasedError, ErrorCode, Failure, InputError
from pdl1_assets.domain.slides import Slide, get_file_stem
from pdl1_assets.services.scoring import manifests
from pdl1_assets.services.scoring.assay_changes import reject_assay_changes
from pdl1_assets.slides.files import list_slide_files
from pdl1_assets.slides.opening import open_slide_image
from pdl1_assets.store.pixel_cache import remove_slide_files

INVALID_UTF8_MESSAGE = "The file's path is not valid UTF-8. Rename it."
RESOURCE_EXHAUSTION_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.ENOMEM, errno.EMFILE)


def register_slide_file(
    path: Path,
    assay: str,
    fallback_mpp: float | None = None,
    *,
    allow_erased: bool = False,
    change_assay: bool = False,
) -> str | None:
    """Return the ID of the slide to score, or None if the file is a duplicate or unreadable.

    A slide that was erased raises ErasedError, unless `allow_erased`.
    """
    try:
        signature, content_hash = _identify_file(path)
    except (InputError, OSError) as error:
        if isinstance(error, OSError) and error.errno in RESOURCE_EXHAUSTION_ERRNOS:
            raise
        with begin_transaction() as db:
            acquire_lock(db, manifests.SLIDE_REGISTRY_LOCK)
            slide_rows.save_other_file(db, Path(escape_path(path)), assay, problem=_describe_rejection(error))
        return None
    slide_id = _generate_slide_id(path, content_hash)
    with begin_transaction() as db:
        acquire_lock(db, manifests.SLIDE_REGISTRY_LOCK)
        if allow_erased:
            remove_tombstone(db, content_hash)
        elif is_erased(db, content_hash):
            raise ErasedError(
                "This slide was erased. To register it again, give `pdl1 score` the file itself."
            )
        previous = slide_rows.find_slide_by_hash(db, content_hash)
        registered_id = _register_slide(
            db, Slide(slide_id, content_hash, path, signature, assay, None, fallback_mpp)
        )
        if previous and not change_assay:
            reject_assay_changes(db, [previous])
        return registered_id


def escape_path(path: Path | str) -> str:
    return os.fsencode(path).decode(errors="backslashreplace")


def _identify_file(path: Path) -> tuple[str, str]:
    if escape_path(path) != str(path):
        raise InputError(INVALID_UTF8_MESSAGE)
    files = list_slide_files(path)
    signature = files.compute_signature()
    with begin_transaction() as db:
        if content_hash := slide_rows.get_cached_content_hash(db, path, signature):
            return signature, content_hash
    with open_slide_image(path):
        content_hash = files.compute_content_hash()
    if files.compute_signature() != signature:
        raise InputError(
            "The file is still being written. Submit it again once it is complete.", ErrorCode.DAMAGED
        )
    return signature, content_hash


def _register_slide(db: Connection, submitted: Slide) -> str | None:
    overwritten = slide_rows.find_slide_by_path(db, submitted.path)
    if overwritten and overwritten.content_hash != submitted.content_hash:
        _handle_overwritten_slide(db, overwritten)
    existing = slide_rows.find_slide_by_hash(db, submitted.content_hash)
    if existing and existing.path != submitted.path and _is_file_unchanged(existing):
        slide_rows.save_other_file(
            db, submitted.path, submitted.assay, signature=submitted.signature, duplicate_of=existing.slide_id
        )
        manifests.claim_waiting_rows(db, existing, copy=submitted.path)
        return None
    slide = replace(submitted, slide_id=existing.slide_id) if existing else submitted
    slide_rows.save_slide(db, slide, get_file_stem(slide.path))
    manifests.claim_waiting_rows(db, slide)
    if existing:
        manifests.withdraw_if_changed(db, existing, slide_rows.get_slide(db, slide.slide_id))
    return slide.slide_id


def _handle_overwritten_slide(db: Connection, slide: Slide) -> None:
    """Mark the slide as overwritten by another file, or delete it if it has no records."""
    slide_rows.lock_slide(db, slide.slide_id)
    manifests.transfer_rows_to_path(db, slide)
    if slide_rows.has_records(db, slide.slide_id):
        slide_rows.mark_overwritten(db, slide.slide_id)
    else:
        slide_rows.delete_slides(db, [slide.slide_id])
        remove_slide_files(slide.slide_id)


def _is_file_unchanged(slide: Slide) -> bool:
    try:
        files = list_slide_files(slide.path)
        return (
            files.compute_signature() == slide.signature or files.compute_content_hash() == slide.content_hash
        )
    except (InputError, OSError):
        return False


def _generate_slide_id(path: Path, content_hash: str) -> str:
    """Return a readable ID that is safe in file names and URLs."""
    ascii_stem = unicodedata.normalize("NFKD", get_file_stem(path)).encode("ascii", "ignore").decode()
    label = re.sub(r"[^A-Za-z0-9]+", "-", ascii_stem)[:40].strip("-") or "slide"
    return f"{label}-{content_hash[:12]}"


def _describe_rejection(error: InputError | OSError) -> Failure:
    if isinstance(error, InputError):
        return Failure(str(error), error.code)
    message = f"The file cannot be read: {error.strerror}. Check that it is there and that you may read it."
    return Failure(message, ErrorCode.UNREADABLE)
