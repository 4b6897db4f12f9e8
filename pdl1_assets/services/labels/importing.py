"""Import a sheet of pathologists' scores atomically, keeping the history of corrected labels."""

import hashlib
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db import labels as label_rows
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.labels import StoredLabel
from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.labels import Label, SheetOptions, normalize_reader_name
from pdl1_assets.formats.label_sheet import read_label_sheet
from pdl1_assets.services.labels.unmatched_names import UnmatchedName, find_unmatched_names

LabelKey = tuple[str, str, int]


class Effect(StrEnum):
    NEW = "new"
    CORRECTED = "corrected"
    UNCHANGED = "unchanged"
    EMPTY = "empty"
    PREVIOUS_SCORE_KEPT = "empty, so the earlier score stays"


@dataclass(frozen=True)
class LabelImport:
    effects: list[tuple[Label, Effect]]
    notes: list[str]
    unmatched: list[UnmatchedName]


def import_labels(
    path: Path,
    assay: str,
    options: SheetOptions,
    *,
    measure: str | None = None,
    blind: bool | None = None,
    dry_run: bool = False,
) -> LabelImport:
    """Each cell is compared with the current label, so an old file imported again undoes its correction.

    Unless `blind` says otherwise, a new read is blind and a corrected one stays as it was.
    """
    definition = load_assay(assay).add_review_measures().select_measure(measure)
    sheet = read_label_sheet(path, definition, options)
    with begin_transaction() as db:
        label_rows.lock_labels(db, definition.name)
        slides = label_rows.get_slide_ids_by_name(db, definition.name)
        current = label_rows.get_current_labels(db, definition)
        effects, changed = _compare_labels(_index_labels(path, sheet.labels, slides, current), current, blind)
        if changed and not dry_run:
            source = str(path.resolve()).encode(errors="backslashreplace").decode()
            sha256 = hashlib.sha256(path.read_bytes()).hexdigest()
            label_rows.add_labels(db, definition, source, sha256, changed)
    names = dict.fromkeys(label.slide for label in sheet.labels if label.raw_text)
    return LabelImport(effects, sheet.notes, find_unmatched_names(names, slides))


def _index_labels(
    path: Path, labels: list[Label], slides: dict[str, list[str]], current: dict[LabelKey, StoredLabel]
) -> dict[LabelKey, Label]:
    """Key `labels` like stored labels: by slide_id if it is unique, and by the reader's first spelling."""
    spellings = {normalize_reader_name(reader): reader for _, reader, _ in current}
    keyed: dict[LabelKey, Label] = {}
    conflicts = []
    for label in labels:
        matching_ids = slides.get(label.slide, [])
        reader = spellings.setdefault(normalize_reader_name(label.reader), label.reader)
        key = (matching_ids[0] if len(matching_ids) == 1 else label.slide, reader, label.round)
        previous = keyed.setdefault(key, label)
        if not previous.raw_text:
            keyed[key] = label
        elif label.raw_text and label.score != previous.score:
            conflicts.append(
                f"{label.cell} contradicts {previous.cell}: {label.slide!r} is the slide {previous.slide!r}"
            )
    if conflicts:
        raise InputError("\n  ".join([f"{path.name} was not imported:", *conflicts]))
    return keyed


def _compare_labels(
    labels: dict[LabelKey, Label], current: dict[LabelKey, StoredLabel], blind: bool | None
) -> tuple[list[tuple[Label, Effect]], list[StoredLabel]]:
    effects, changed = [], []
    for key, label in labels.items():
        previous, score = current.get(key), label.score
        stored = StoredLabel(
            slide=label.slide,
            reader=key[1],
            round=label.round,
            cell=label.cell,
            raw_text=label.raw_text,
            form=score.form.value,
            low=score.low,
            high=score.high,
            high_excluded=score.high_excluded,
            blind=blind if blind is not None else previous is None or previous.blind,
        )
        # Readers often fill in their own column of one template, so an empty cell withdraws nothing.
        if not label.raw_text:
            effect = Effect.PREVIOUS_SCORE_KEPT if previous and previous.low is not None else Effect.EMPTY
        elif previous and stored.is_equivalent_to(previous):
            effect = Effect.UNCHANGED
        else:
            effect = Effect.CORRECTED if previous else Effect.NEW
            changed.append(stored)
        effects.append((label, effect))
    return effects, changed
