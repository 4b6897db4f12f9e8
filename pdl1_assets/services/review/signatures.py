"""Sign a slide's final score."""

import math

from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.decisions import add_signature, get_signature, list_rescan_ids
from pdl1_assets.db.slides import get_slide, lock_slide_row
from pdl1_assets.domain.assay import Assay, Scale
from pdl1_assets.domain.decisions import Author, ConflictError, Signature
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.domain.labels import ScoreForm, WrittenScore, normalize_reader_name
from pdl1_assets.domain.scores import INDETERMINATE
from pdl1_assets.formats.written_score import parse_score
from pdl1_assets.pipeline.cell_inputs import load_slide_assay

NOT_EVALUABLE = "not evaluable"


def sign_slide(
    slide_id: str, text: str, author: Author, *, measure: str | None = None, replaces: int | None = None
) -> Signature:
    """Sign the score `text`. Another person's signature is replaced only if `replaces` is its id."""
    with begin_transaction() as db:
        lock_slide_row(db, slide_id)
        slide = get_slide(db, slide_id)
        if slide.control_role:
            raise UsageError(f"{slide_id} is a control, not a patient's slide.")
        if rescan_ids := list_rescan_ids(db, slide_id):
            raise UsageError(f"{slide_id} is superseded. Sign its rescan, {rescan_ids[0]}.")
        assay = load_slide_assay(db, slide_id).select_measure(measure)
        score, score_text, category = parse_final_score(text, assay)
        check_replacement(slide_id, get_signature(db, slide_id, assay.measure), replaces, author)
        add_signature(
            db, slide_id, author, score, measure=assay.measure, score_text=score_text, category=category
        )
        signature = get_signature(db, slide_id, assay.measure)
        if signature is None:
            raise ConflictError(f"{slide_id} has just been superseded. Sign its rescan.")
        return signature


def parse_final_score(text: str, assay: Assay) -> tuple[WrittenScore, str, str]:
    """Return the score, its display text and its category."""
    try:
        score = parse_score(text, assay)
    except InputError as error:
        raise UsageError(f"Nothing was signed. {error}") from None
    # In a sheet, an empty cell, -1 and NaN mean that no score was given. That is not a finding to sign.
    is_placeholder = text.strip().lower() == "nan" or not any(map(str.isalpha, text))
    if score.form is ScoreForm.NO_SCORE and is_placeholder:
        raise UsageError(f"{text!r} is not a score. Give a number, a range such as <1, or {NOT_EVALUABLE!r}.")
    return score, _format_score(score, text), _get_category(score, assay.scale)


def check_replacement(subject: str, current: Signature | None, replaces: int | None, author: Author) -> None:
    """`subject` is the slide id or the accession that `current` belongs to."""
    if current is None or replaces == current.signature_id:
        return
    if replaces is not None or normalize_reader_name(current.signed_by) != normalize_reader_name(
        author.person
    ):
        raise ConflictError(
            f"{current.signed_by} signed {current.description} for {subject} on "
            f"{current.signed_at.astimezone():%Y-%m-%d %H:%M}. Nothing was changed. "
            f"To replace that signature, sign again with --replaces {current.signature_id}."
        )


def _format_score(score: WrittenScore, text: str) -> str:
    if score.form is ScoreForm.NO_SCORE:
        return NOT_EVALUABLE
    if score.form is ScoreForm.NUMBER:
        return f"{score.value:.15g}{score.suffix}"
    if score.form is ScoreForm.CATEGORY:
        return "positive" if score.low else "negative"
    return (
        f"{text.strip().removesuffix('%')}{score.suffix}"
        if score.form is ScoreForm.RANGE
        else text.strip().upper()
    )


def _get_category(score: WrittenScore, scale: Scale) -> str:
    if score.low is None or score.high is None:
        return NOT_EVALUABLE
    highest = math.nextafter(score.high, 0) if score.high_excluded else score.high
    category = scale.get_category(score.low)
    return category if category == scale.get_category(highest) else INDETERMINATE
