"""The review through files: write a sample for a reader, and import their classes."""

from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from pdl1_assets.analysis.cell_review.cell_ids import UNMATCHED, compute_cell_ids
from pdl1_assets.analysis.cell_review.labelled_cells import apply_labels
from pdl1_assets.db.slides import resolve_slide_id
from pdl1_assets.domain.arrays import BoolArray, IntArray
from pdl1_assets.domain.cell_classes import CellClasses
from pdl1_assets.domain.cell_labels import UNSET, CellLabels
from pdl1_assets.domain.cells import Cells
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.errors import InputError, UsageError
from pdl1_assets.domain.slides import SlideMetadata, SlideStatus
from pdl1_assets.formats.cell_labels import CellLabelFile, read_cell_labels
from pdl1_assets.formats.cell_sample import SUFFIXES, write_cell_sample
from pdl1_assets.pipeline.cell_inputs import CellRecords
from pdl1_assets.pipeline.stored_slide import StoredSlide, open_stored_slide
from pdl1_assets.services.cells.edits import rescore_reviewed_slide, save_labels
from pdl1_assets.services.cells.review import build_labels, draw_sample, match_labels, open_review
from pdl1_assets.services.output_paths import validate_output_path
from pdl1_assets.store.atomic import write_atomically

MAX_EXPORT_AGREEMENT = 0.98
"""An export whose classes are the model's beyond this fraction counts only with its changed rows."""
MIN_MATCHED_FRACTION = 0.5


@dataclass(frozen=True)
class CellImport:
    answer_count: int
    taught_count: int
    unanswered_count: int
    """The drawn cells that still have no answer."""
    skipped: Counter[str]
    status: SlideStatus


def export_sample(slide: str, output_path: Path, count: int, author: Author) -> int:
    """Write up to `count` drawn cells that have no answer, and return their number."""
    validate_output_path(output_path, *SUFFIXES)
    slide_id = resolve_slide_id(slide)
    unanswered = [cell for cell in draw_sample(slide_id, author, count) if cell.cell_class is None][:count]
    if not unanswered:
        raise UsageError(f"No cell of {slide_id} is left to review in its scored region.")
    if output_path.exists():
        _require_no_pending_answers(slide_id, output_path, [cell.cell_id for cell in unanswered])
    with write_atomically(output_path) as temporary_path:
        write_cell_sample(temporary_path, [(cell.cell_id, cell.x_px, cell.y_px) for cell in unanswered])
    return len(unanswered)


def import_cell_labels(slide: str, path: Path, person: str) -> CellImport:
    """Drawn cells in `path` become answers, and the others are taught. Either all are stored, or none."""
    slide_id, author = resolve_slide_id(slide), Author(person, f"Imported {path.name}")
    file = read_cell_labels(path, _get_mpp(slide_id))
    if not len(file.labels):
        raise InputError(
            f"{path.name} gives no cell a class, so nothing was imported. {_format_skipped(file)}"
        )
    with open_review(slide_id, author, "cell_classes") as (records, stored):
        cells, sample = stored.load("cell_table", Cells), records.load_sample()
        labels, rows = _resolve_label_cells(path.name, file, cells, sample, records.mpp)
        sample_entries = np.full(len(cells) + 1, UNMATCHED)
        sample_entries[match_labels(sample, cells, records.mpp)] = np.arange(len(sample))
        if file.has_exported_stains:
            labels, is_kept = _discard_exported_values(file, labels, rows, records, stored)
            labels, rows = labels.select(is_kept), rows[is_kept]
        entries = sample_entries[rows]
        answers = labels.select(entries != UNMATCHED)
        drawn = sample.select(entries[entries != UNMATCHED])
        answers = replace(drawn, classes=answers.classes, positives=answers.positives)
        taught = labels.select(entries == UNMATCHED)
        if len(taught):
            save_labels(records, slide_id, "import", taught, author)
        if len(answers):
            save_labels(records, slide_id, "answer", answers, author)
    unanswered_count = int(np.sum(sample.classes == UNSET) - np.sum(drawn.classes == UNSET))
    return CellImport(
        len(answers), len(taught), unanswered_count, file.skipped, rescore_reviewed_slide(slide_id)
    )


def _get_mpp(slide_id: str) -> float:
    with open_stored_slide(slide_id) as stored:
        return float(stored.load("slide_metadata", SlideMetadata).mpp)


def _format_skipped(file: CellLabelFile) -> str:
    return " ".join(f"Skipped {count:,}: {reason}." for reason, count in file.skipped.items())


def _require_no_pending_answers(slide_id: str, output_path: Path, unanswered_ids: list[int]) -> None:
    """A reader may have filled in the file of an earlier call, and not imported it yet."""
    with suppress(InputError):
        labels = read_cell_labels(output_path, _get_mpp(slide_id)).labels
        if pending_count := np.isin(labels.cell_ids, unanswered_ids).sum():
            raise UsageError(
                f"{output_path} holds {pending_count:,} answers that are not imported. "
                "Import it first, or choose another name."
            )


def _resolve_label_cells(
    file_name: str, file: CellLabelFile, cells: Cells, sample: CellLabels, mpp: float
) -> tuple[CellLabels, IntArray]:
    """Return the labels with the ids and positions of their cells, and those cells' rows in `cells`."""
    labels, cell_ids = file.labels, compute_cell_ids(cells.x_um, cells.y_um)
    rows, has_id = np.full(len(labels), UNMATCHED), labels.cell_ids != UNSET
    has_position = np.isfinite(labels.x_px + labels.y_px)
    rows[has_position] = match_labels(labels.select(has_position), cells, mpp)
    # A drawn cell keeps its id when the cells are detected again.
    known_ids = np.concatenate([sample.cell_ids, cell_ids])
    known_rows = np.concatenate([match_labels(sample, cells, mpp), np.arange(len(cells))])
    unique_ids, first_entries = np.unique(known_ids, return_index=True)
    entries = np.searchsorted(unique_ids, labels.cell_ids).clip(max=len(unique_ids) - 1)
    is_known = unique_ids[entries] == labels.cell_ids if len(unique_ids) else np.zeros(len(labels), bool)
    # QuPath keeps a detection's measurements in float32, which can turn its id into a neighbour's.
    nearest_ids = np.append(cell_ids, UNSET)[rows]
    is_rounded = (rows != UNMATCHED) & np.isclose(nearest_ids, labels.cell_ids, rtol=2.0**-23, atol=0)
    if (is_unknown := has_id & ~is_known & ~is_rounded).any():
        raise InputError(
            f"{file_name} was not imported, since {is_unknown.sum():,} of its cell ids, such as "
            f"{labels.cell_ids[is_unknown][0]}, are not of this slide. Check the slide's name. If its cells "
            "were detected again since the export, delete the cell_id column to match them by position."
        )
    rows[is_known & ~is_rounded] = known_rows[first_entries[entries[is_known & ~is_rounded]]]
    if np.mean(rows != UNMATCHED) < MIN_MATCHED_FRACTION:
        raise InputError(
            f"{file_name} was not imported, since only {np.sum(rows != UNMATCHED):,} of its {len(rows):,} "
            "cells lie on a detected nucleus. Check that its positions are in this slide's pixels."
        )
    # Of several points on one nucleus, the nearest applies.
    matched = np.flatnonzero(rows != UNMATCHED)
    resolved = build_labels(cells, rows[matched], mpp)
    distances = np.hypot(resolved.x_px - labels.x_px[matched], resolved.y_px - labels.y_px[matched])
    order = np.argsort(np.where(has_id[matched], 0, distances), kind="stable")
    kept = np.sort(order[np.unique(rows[matched[order]], return_index=True)[1]])
    file.skipped["no nucleus was detected there"] += len(rows) - len(matched)
    file.skipped["another entry names the same cell"] += len(matched) - len(kept)
    resolved = replace(resolved, classes=labels.classes[matched], positives=labels.positives[matched])
    return resolved.select(kept), rows[matched[kept]]


def _discard_exported_values(
    file: CellLabelFile, labels: CellLabels, rows: IntArray, records: CellRecords, stored: StoredSlide
) -> tuple[CellLabels, BoolArray]:
    """Return `labels` without the stain calls that the export wrote, and a mask of the reader's own."""
    cells, calls, _ = stored.load_classified_cells()
    exported = apply_labels(cells, stored.load("cell_classes", CellClasses), records.load_review_answers())
    positives = np.where(labels.positives == calls.positive[rows], exported.positives[rows], labels.positives)
    is_changed = (labels.classes != exported.classes[rows]) | (positives != exported.positives[rows])
    is_whole_export = file.has_exported_classes and len(rows) > calls.in_roi.sum() / 2
    if not is_whole_export or 1 - is_changed.mean() <= MAX_EXPORT_AGREEMENT:
        return replace(labels, positives=positives), np.ones(len(rows), bool)
    remedy = "if you have checked every row, delete the tumor_probability column and import it again"
    if not is_changed.any():
        raise InputError(f"Nothing was imported, since every class is still the exported one; {remedy}.")
    file.skipped[f"its class is still the exported one; {remedy}"] += int(np.sum(~is_changed))
    return replace(labels, positives=positives), is_changed
