"""Draw a slide's review sample, and teach its classifier. Both need the slide's cell table."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from pdl1_assets.analysis.cell_review.cell_ids import compute_cell_ids, match_positions
from pdl1_assets.analysis.cell_review.population import Population
from pdl1_assets.analysis.cell_review.sampling import draw_review_sample
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.db.cell_edits import add_cell_edit, has_cell_review
from pdl1_assets.db.connection import Connection
from pdl1_assets.db.results import get_results
from pdl1_assets.db.slides import get_slide
from pdl1_assets.domain.arrays import IntArray
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.cell_classes import CLASS_NAMES, CellClasses
from pdl1_assets.domain.cell_labels import UNSET, CellLabels
from pdl1_assets.domain.cell_review import DEFAULT_SAMPLE_SIZE, MAX_REVIEW_MPP
from pdl1_assets.domain.cells import Cells
from pdl1_assets.domain.decisions import Author
from pdl1_assets.domain.errors import Pdl1Error, UsageError
from pdl1_assets.domain.measures import Measure, get_measure
from pdl1_assets.domain.scores import Roi
from pdl1_assets.pipeline.cell_inputs import CellRecords, load_slide_assay
from pdl1_assets.pipeline.stored_slide import StoredSlide
from pdl1_assets.services.cells.edits import get_class_index, open_cell_records, save_labels
from pdl1_assets.services.scoring.partial_runs import rescore_in_process


@dataclass(frozen=True)
class SampledCell:
    """A drawn cell with its current answer. It holds nothing of the model's guess."""

    cell_id: int
    index: int
    """Its row in the cell table."""
    x_px: float
    y_px: float
    cell_class: str | None
    positive: bool | None


def find_review_measure(assay: Assay) -> Measure | None:
    """Return the measure that a sample is designed for, or None if `assay` offers no review."""
    return next((m for m in map(get_measure, assay.add_review_measures().scales) if m.cell_ratio), None)


def draw_sample(slide_id: str, author: Author, count: int = DEFAULT_SAMPLE_SIZE) -> list[SampledCell]:
    """Draw cells until `count` are unanswered, or none is left. Return all drawn cells in the ROI, in order.

    With a `count` of 0 it only lists them. The first call for an assay's `review_measures` detects the cells.
    """
    with open_review(slide_id, author, "cell_classes") as (records, stored):
        population = load_population(records.db, stored)
        sample = _list_sampled_cells(records, population)
        if (missing_count := count - sum(cell.cell_class is None for cell in sample)) <= 0:
            return sample
        answers, seed = records.load_review_answers(), zlib.crc32(slide_id.encode()) >> 2
        drawn = draw_review_sample(population, answers, missing_count, seed)
        if len(drawn.indices):
            labels = build_labels(population.cells, drawn.indices, records.mpp)
            design = None if drawn.design == answers.design else drawn.design
            add_cell_edit(records.db, slide_id, "sample", labels, records.geometry, author, design=design)
        return _list_sampled_cells(CellRecords.from_slide(records.db, slide_id), population)


def teach_cells(slide_id: str, cell_ids: Sequence[int], cell_class: str, author: Author) -> None:
    """Give cells that the reader chose a class. They refit the classifier, and never enter the weights."""
    class_index = get_class_index(cell_class)
    with open_review(slide_id, author, "cell_table") as (records, stored):
        cells: Cells = stored.load("cell_table", Cells)
        indices = np.flatnonzero(np.isin(compute_cell_ids(cells.x_um, cells.y_um), cell_ids))
        if not len(indices) or len(indices) < len(set(cell_ids)):
            raise UsageError(
                f"{slide_id} does not have these cells. If it was scored again, select them anew."
            )
        labels = build_labels(cells, indices, records.mpp)
        labels.classes[:] = class_index
        save_labels(records, slide_id, "teach", labels, author)


@contextmanager
def open_review(slide_id: str, author: Author, asset: str) -> Iterator[tuple[CellRecords, StoredSlide]]:
    """Lock the slide, after adding its assay's `review_measures` and computing `asset` if it lacks them."""
    with open_cell_records(slide_id) as records:
        stored = StoredSlide(slide_id, get_results(records.db, slide_id))
        stored.get_computed_result("slide_metadata")
        is_started = _start_review(records, slide_id, author)
        if stored.has_result(asset) and not is_started:
            yield records, stored
            return
    rescore_in_process(slide_id, "score_slide")
    with open_cell_records(slide_id) as records:
        yield records, StoredSlide(slide_id, get_results(records.db, slide_id))


def load_population(db: Connection, stored: StoredSlide) -> Population:
    assay = load_slide_assay(db, stored.slide_id)
    measure = find_review_measure(assay)
    if measure is None or measure.cell_ratio is None:
        raise UsageError(f"The assay {assay.name} offers no cell review.")
    roi, cells = stored.load("roi_mask", Roi), stored.load("cell_table", Cells)
    classes = stored.load("cell_classes", CellClasses)
    return Population(cells, classes, roi, measure.cell_ratio, assay.tps, assay.dab)


def build_labels(cells: Cells, indices: IntArray, mpp: float) -> CellLabels:
    """Return the rows `indices` of `cells`, without a class or a stain call."""
    x_px, y_px = (um[indices].astype(float) / mpp for um in (cells.x_um, cells.y_um))
    classes, positives = np.full((2, len(indices)), UNSET, np.int8)
    return CellLabels(compute_cell_ids(cells.x_um, cells.y_um)[indices], x_px, y_px, classes, positives)


def match_labels(labels: CellLabels, cells: Cells, mpp: float) -> IntArray:
    """Return the row of `cells` at the position of each of `labels`, or UNMATCHED."""
    return match_positions(labels.x_px * mpp, labels.y_px * mpp, cells.x_um, cells.y_um)


def _start_review(records: CellRecords, slide_id: str, author: Author) -> bool:
    """Return whether the slide has just gained its assay's `review_measures`."""
    assay = load_assay(get_slide(records.db, slide_id).assay)
    if find_review_measure(assay) is None:
        raise UsageError(f"The assay {assay.name} offers no cell review. Give it `review_measures`.")
    if assay.add_review_measures() == assay:
        return False
    if records.mpp > MAX_REVIEW_MPP:
        raise Pdl1Error(
            f"A cell review needs at most {MAX_REVIEW_MPP} um a pixel, and {slide_id} has {records.mpp:.3g}. "
            "Scan it at 20x or 40x."
        )
    if has_cell_review(records.db, slide_id):
        return False
    add_cell_edit(records.db, slide_id, "sample", CellLabels.from_rows([]), records.geometry, author)
    return True


def _list_sampled_cells(records: CellRecords, population: Population) -> list[SampledCell]:
    sample = records.load_sample()
    indices = match_labels(sample, population.cells, records.mpp)
    return [
        SampledCell(
            int(sample.cell_ids[entry]),
            int(indices[entry]),
            float(sample.x_px[entry]),
            float(sample.y_px[entry]),
            None if sample.classes[entry] == UNSET else CLASS_NAMES[sample.classes[entry]],
            None if sample.positives[entry] == UNSET else bool(sample.positives[entry]),
        )
        for entry in np.flatnonzero(np.isin(indices, population.indices))
    ]
