"""Simulate reviews of cells with known classes and synthetic stain. The tests also use it."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from pdl1_assets.analysis.cell_classes.tumor_area import compute_tumor_area
from pdl1_assets.analysis.cell_review.population import Population
from pdl1_assets.analysis.cell_review.sampling import draw_review_sample
from pdl1_assets.analysis.cell_review.scoring import compute_cell_score
from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.cell_classes import TUMOR, UNTAUGHT, CellClasses
from pdl1_assets.domain.cell_review import DEFAULT_SAMPLE_SIZE, UNANSWERED, ReviewAnswers
from pdl1_assets.domain.cells import OUTLINE_RAYS, Cells, TpsConfig
from pdl1_assets.domain.measures import get_measure
from pdl1_assets.domain.scores import Roi, Score
from pdl1_assets.domain.tissue import TILE_UM, DabConfig

CUTOFFS = {"tps": (1, 50), "cps": (1, 10, 20), "tap": (1, 5, 10), "ic": (1,), "h_score": (100, 200)}
PATCH_UM = 100
_PATCH_GRID_UM = 20


@dataclass(frozen=True)
class Specimen:
    """Each array has one entry per cell."""

    x_um: FloatArray
    y_um: FloatArray
    area_um2: FloatArray
    true_classes: IntArray
    probabilities: FloatArray
    """(n, 3), from a classifier."""


def sample_patchy_stain(
    rng: Generator, specimen: Specimen, fractions: tuple[float, float, float]
) -> BoolArray:
    """Stain the given fractions of the tumour, immune and stromal cells, in patches of about PATCH_UM."""
    rows, columns = ((um / _PATCH_GRID_UM).astype(np.intp) for um in (specimen.y_um, specimen.x_um))
    noise = rng.normal(size=(rows.max() + 1, columns.max() + 1))
    field = cv2.GaussianBlur(noise, (0, 0), PATCH_UM / 2 / _PATCH_GRID_UM)[rows, columns]
    strength = field / field.std() + 0.5 * rng.normal(size=len(field))
    is_stained = np.zeros(len(field), bool)
    for class_index, fraction in enumerate(fractions):
        members = np.flatnonzero(specimen.true_classes == class_index)
        is_stained[members[np.argsort(-strength[members])[: round(fraction * len(members))]]] = True
    return is_stained


def degrade_classifier(rng: Generator, specimen: Specimen, is_stained: BoolArray, kind: str) -> FloatArray:
    probabilities = specimen.probabilities
    if kind == "random":
        return rng.permutation(probabilities)
    if kind == "shipped":
        return probabilities
    tumor = 1 - probabilities[:, TUMOR]
    if kind == "follows the stain":
        tumor = np.abs(is_stained - 0.1 * rng.random(len(tumor)))
    return np.column_stack([tumor, (1 - tumor) / 2, (1 - tumor) / 2])


@dataclass(frozen=True)
class Simulation:
    """A stained specimen under one measure, with a reader who knows every cell's class."""

    population: Population
    true_classes: IntArray
    measure_name: str

    @classmethod
    def create(cls, specimen: Specimen, is_stained: BoolArray, measure_name: str) -> "Simulation":
        count, fractions = len(is_stained), is_stained.astype(np.float32)
        radii_um = np.broadcast_to(np.sqrt(specimen.area_um2 / np.pi)[:, None], (count, OUTLINE_RAYS))
        cells = Cells(specimen.x_um, specimen.y_um, specimen.area_um2, fractions, radii_um)
        probabilities = specimen.probabilities
        area = compute_tumor_area(cells.x_um, cells.y_um, probabilities[:, TUMOR] >= 0.5)
        classes = CellClasses(probabilities, probabilities, np.full(count, UNTAUGHT, np.int8), area)
        tiles = np.ones([int(um.max() / TILE_UM) + 1 for um in (cells.y_um, cells.x_um)], bool)
        roi = Roi(tiles, tiles, tiles.size * TILE_UM**2 / 1e6, "all_tissue", np.zeros(tiles.shape, np.int32))
        ratio = get_measure(measure_name).cell_ratio
        assert ratio is not None
        population = Population(cells, classes, roi, ratio, TpsConfig(), DabConfig())
        return cls(population, specimen.true_classes, measure_name)

    def compute_score(self, answers: ReviewAnswers) -> Score:
        cutoffs = CUTOFFS[self.measure_name]
        scale = Scale(cutoffs=cutoffs, categories=tuple(f"from {cutoff}" for cutoff in (0, *cutoffs)))
        return compute_cell_score(self.population, answers, get_measure(self.measure_name), scale)[0]

    def compute_true_score(self) -> Score:
        return self.compute_score(self.answer_cells(np.arange(len(self.true_classes))))

    def answer_cells(self, indices: IntArray) -> ReviewAnswers:
        """Return the answers for cells that the reader chose."""
        cells, count = self.population.cells, len(indices)
        no_calls, is_drawn = np.full(count, UNANSWERED), np.zeros(count, bool)
        return ReviewAnswers(
            cells.x_um[indices], cells.y_um[indices], self.true_classes[indices], no_calls, is_drawn
        )

    def review_sample(self, seed: int, counts: tuple[int, ...] = (DEFAULT_SAMPLE_SIZE,)) -> ReviewAnswers:
        """Draw and answer each of `counts` in turn."""
        answers, indices = ReviewAnswers(), np.empty(0, np.intp)
        for count in counts:
            sample = draw_review_sample(self.population, answers, count, seed)
            indices = np.append(indices, sample.indices)
            is_drawn = np.ones(len(indices), bool)
            answers = replace(self.answer_cells(indices), is_drawn=is_drawn, design=sample.design)
        return answers
