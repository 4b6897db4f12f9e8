"""The ratio measures and their sampled review, on synthetic cells with a simulated classifier and reader."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.review_simulation import Simulation, Specimen, degrade_classifier, sample_patchy_stain
from pdl1_assets.analysis.cell_review.cell_ids import compute_cell_ids
from pdl1_assets.analysis.cell_review.population import find_stained_cells
from pdl1_assets.analysis.cell_review.sampling import draw_review_sample
from pdl1_assets.domain.artefacts import ARTEFACT_MPP
from pdl1_assets.domain.cell_classes import IMMUNE, STROMAL, TUMOR
from pdl1_assets.domain.cell_review import MIN_ANSWER_COUNT, UNANSWERED, ReviewAnswers
from pdl1_assets.domain.cells import TpsConfig
from pdl1_assets.domain.tissue import DabConfig

NO_ANSWERS = ReviewAnswers()
SIDE_UM, PITCH_UM = 640, 16


@cache
def create_specimen(tumor_width_um=384, separation=2.0):
    """A grid of cells with tumour on the left. A `separation` of 2 gives the classifier an AUC of 0.92."""
    rng = np.random.default_rng(0)
    x_um, y_um = (axis.ravel() + PITCH_UM / 2 for axis in np.mgrid[0:SIDE_UM:PITCH_UM, 0:SIDE_UM:PITCH_UM])
    is_tumor = (x_um < tumor_width_um) & (rng.random(len(x_um)) < 0.85)
    classes = np.where(is_tumor, TUMOR, rng.choice([IMMUNE, STROMAL], len(x_um)))
    tumor = 1 / (1 + np.exp(-separation * (separation * (is_tumor - 0.5) + rng.normal(size=len(x_um)))))
    immune = (1 - tumor) * np.where(classes == STROMAL, 0.3, 0.7)
    probabilities = np.column_stack([tumor, immune, 1 - tumor - immune])
    return Specimen(x_um, y_um, np.where(is_tumor, 50.0, 20.0), classes, probabilities)


def simulate(measure="tps", fractions=(0.3, 0.5, 0), specimen=None, classifier="shipped", seed=0):
    rng, specimen = np.random.default_rng(seed), specimen or create_specimen()
    is_stained = sample_patchy_stain(rng, specimen, fractions)
    probabilities = degrade_classifier(rng, specimen, is_stained, classifier)
    return Simulation.create(replace(specimen, probabilities=probabilities), is_stained, measure)


def replace_inputs(simulation, **changes):
    return replace(simulation, population=replace(simulation.population, **changes))


def replace_cell_columns(simulation, **columns):
    return replace_inputs(simulation, cells=replace(simulation.population.cells, **columns))


def remove_answers(answers, is_removed):
    return replace(answers, classes=np.where(is_removed, UNANSWERED, answers.classes))


@given(st.lists(st.tuples(st.floats(0, 99_000), st.floats(0, 99_000)), min_size=1, max_size=30))
def test_cell_ids_are_unique_and_fit_a_spreadsheet(points):
    ids = compute_cell_ids(*np.array(points * 2).T)
    assert len(set(ids)) == len(ids)
    assert 0 <= ids.min() <= ids.max() < 10**10


def test_a_census_gives_each_definition():
    simulations = {name: simulate(name) for name in ("tps", "cps", "tap", "ic", "h_score")}
    classes, is_stained = simulations["tps"].true_classes, simulations["tps"].population.is_stained[TUMOR]
    tumor_count, stained_counts = np.sum(classes == TUMOR), np.bincount(classes[is_stained])
    simulations["h_score"] = replace_cell_columns(simulations["h_score"], membrane_dab_od=0.5 * is_stained)
    for name in ("tap", "ic"):
        roi = replace(simulations[name].population.roi, region="drawn_tumor")
        simulations[name] = replace_inputs(simulations[name], roi=roi)
    immune_um2 = stained_counts[IMMUNE] * np.pi * (np.sqrt(20 / np.pi) + 3) ** 2
    scores = {name: simulation.compute_true_score() for name, simulation in simulations.items()}
    assert {name: score.value for name, score in scores.items()} == pytest.approx(
        {
            "tps": 100 * stained_counts[TUMOR] / tumor_count,
            "cps": 100 * stained_counts.sum() / tumor_count,
            "h_score": 300 * stained_counts[TUMOR] / tumor_count,
            "ic": 100 * immune_um2 / SIDE_UM**2,
            "tap": 100 * (immune_um2 + stained_counts[TUMOR] * PITCH_UM**2) / SIDE_UM**2,
        }
    )
    assert all(s.reviewed and s.ci_low == pytest.approx(s.ci_high) for s in scores.values())


def test_partial_stain_amid_stained_immune_cells_needs_stain_calls():
    complete = simulate(fractions=(0.1, 1, 0))
    cells, count = complete.population.cells, len(complete.population)
    partial = replace_cell_columns(complete, brown_fraction=0.3 * cells.brown_fraction)
    is_stained = partial.population.is_stained[TUMOR].astype(int)
    answers = ReviewAnswers(
        cells.x_um, cells.y_um, complete.true_classes, np.full(count, UNANSWERED), np.zeros(count, bool)
    )
    assert complete.compute_score(answers).reviewed
    assert partial.compute_score(answers).provisional
    assert partial.compute_score(replace(answers, positives=is_stained)).reviewed


def test_cps_is_capped_and_ignores_distant_immune_cells():
    assert simulate("cps", (1, 1, 0)).compute_true_score().value == 100
    specimen = create_specimen()
    is_distant = specimen.true_classes == IMMUNE
    specimen = replace(specimen, x_um=specimen.x_um + 1500 * is_distant)
    assert simulate("cps", (0, 1, 0), specimen).compute_true_score().value == 0


def test_brown_cytoplasm_counts_for_a_tumour_cell_only_in_a_stained_sheet():
    cells = simulate().population.cells
    is_sheet, has_cytoplasm = cells.x_um < SIDE_UM / 2, np.arange(len(cells)) % 13 == 0
    cells = replace(
        cells, brown_fraction=1.0 * (is_sheet & ~has_cytoplasm), cytoplasm_dab_od=0.3 * has_cytoplasm
    )
    is_stained = find_stained_cells(cells, TpsConfig(), DabConfig())
    is_compared = has_cytoplasm & (np.abs(cells.x_um - SIDE_UM / 2) > 2 * PITCH_UM)
    assert np.array_equal(is_stained[TUMOR, is_compared], is_sheet[is_compared])
    assert is_stained[IMMUNE, has_cytoplasm].all()


@pytest.mark.parametrize("measure", ["tps", "cps", "tap", "ic"])
def test_the_interval_covers_the_truth_with_any_classifier(measure):
    is_covered, errors = [], []
    for seed in range(30):
        classifier = ("shipped", "random", "follows the stain")[seed % 3]
        simulation = simulate(measure, (seed / 29, seed % 7 / 10, 0.02), classifier=classifier, seed=seed)
        truth, score = (
            simulation.compute_true_score(),
            simulation.compute_score(simulation.review_sample(seed)),
        )
        is_covered.append(score.ci_low - 1e-6 <= truth.value <= score.ci_high + 1e-6)
        errors.append(abs(score.value - truth.value))
    assert np.mean(is_covered) >= 0.93
    assert measure != "tps" or np.mean(errors[::3]) < 4


def test_a_review_removes_a_false_positive_tps():
    simulation = simulate(fractions=(0, 0.8, 0))
    automatic, reviewed = map(simulation.compute_score, (NO_ANSWERS, simulation.review_sample(0)))
    assert (automatic.value > 1, automatic.provisional, automatic.category) == (True, True, None)
    assert (reviewed.value, reviewed.reviewed, reviewed.category) == (0, True, "from 0")


def test_further_draws_are_new_cells_and_narrow_the_interval():
    simulation = simulate(fractions=(0.45, 0.5, 0))
    first, extended = (simulation.review_sample(0, counts) for counts in ((60,), (60, 500)))
    assert len(set(compute_cell_ids(extended.x_um, extended.y_um) // 2)) == 560
    assert [simulation.compute_score(answers).borderline for answers in (first, extended)] == [True, False]


def test_too_few_answers_release_no_score():
    simulation = simulate()
    answers = simulation.review_sample(0)
    too_few, enough = (
        simulation.compute_score(remove_answers(answers, np.arange(len(answers)) >= count))
        for count in (MIN_ANSWER_COUNT - 1, MIN_ANSWER_COUNT)
    )
    assert (too_few.provisional, too_few.reviewed, too_few.category) == (True, False, None)
    assert "29 answers" in too_few.reason
    assert enough == simulation.compute_score(simulation.review_sample(0, (MIN_ANSWER_COUNT,)))
    assert enough.reviewed


def test_chosen_cells_do_not_enter_the_weights():
    simulation = simulate()
    stained_tumor = np.flatnonzero(
        (simulation.true_classes == TUMOR) & simulation.population.is_stained[TUMOR]
    )
    chosen, drawn = simulation.answer_cells(stained_tumor), simulation.review_sample(0)
    assert simulation.compute_score(chosen).provisional
    names = ("x_um", "y_um", "classes", "positives", "is_drawn")
    both = replace(drawn, **{name: np.append(getattr(chosen, name), getattr(drawn, name)) for name in names})
    assert simulation.compute_score(both) == simulation.compute_score(drawn)


def test_skipped_cells_cannot_decide_the_category():
    simulation = simulate(fractions=(0.02, 1, 0))
    answers = simulation.review_sample(0, (150,))
    score = simulation.compute_score(remove_answers(answers, answers.classes == IMMUNE))
    assert score.provisional
    assert "no answer" in score.reason
    assert score.ci_low <= simulation.compute_true_score().value <= score.ci_high


def test_an_incomplete_census_is_usable_where_the_rest_cannot_change_the_category():
    for fraction, is_usable in ((0.95, True), (0.5, False)):
        simulation = simulate(fractions=(fraction, 0.3, 0))
        indices = np.flatnonzero(np.arange(len(simulation.true_classes)) % 4)
        score = simulation.compute_score(simulation.answer_cells(indices))
        assert (score.reviewed, score.provisional) == (is_usable, not is_usable)
        assert score.ci_low <= 100 * fraction <= score.ci_high


def test_an_incomplete_census_without_tumour_releases_no_negative():
    specimen = create_specimen(tumor_width_um=0)
    simulation = simulate(fractions=(0, 0, 0), specimen=specimen)
    least_tumor_like = np.argsort(specimen.probabilities[:, TUMOR])[:1000]
    assert simulation.compute_score(simulation.answer_cells(least_tumor_like)).provisional


@pytest.mark.parametrize("count", [15, 30])
def test_a_reader_who_sees_no_tumour_overrules_an_automatic_negative(count):
    simulation = simulate(fractions=(0, 0, 0))
    answers = replace(simulation.review_sample(0, (count,)), classes=np.full(count, STROMAL))
    assert simulation.compute_score(NO_ANSWERS).category == "from 0"
    assert simulation.compute_score(answers).category is None


def test_the_readers_stain_call_overrides_the_measured_one():
    simulation = simulate(fractions=(0.6, 0.3, 0))
    answers = simulation.review_sample(0)
    for call, expected in ((1, 100), (0, 0)):
        score = simulation.compute_score(replace(answers, positives=np.full(len(answers), call)))
        assert score.value == pytest.approx(expected)


def test_a_review_outlives_a_new_classifier_a_new_detection_and_a_smaller_roi():
    simulation = simulate()
    answers, population = simulation.review_sample(0, (100,)), simulation.population
    expected = simulation.compute_score(answers)
    retrained = replace_inputs(simulation, classes=simulate(classifier="random").population.classes)
    moved = replace_cell_columns(simulation, x_um=population.cells.x_um + 1.2)
    assert retrained.compute_score(answers).value == moved.compute_score(answers).value == expected.value
    upper_half = population.roi.mask & (np.arange(len(population.roi.mask)) < 5)[:, None]
    cropped = replace_inputs(simulation, roi=replace(population.roi, mask=upper_half))
    score = cropped.compute_score(answers)
    assert score.reviewed
    assert score.ci_low <= cropped.compute_true_score().value <= score.ci_high


def test_a_larger_roi_needs_further_answers():
    simulation = simulate()
    roi = simulation.population.roi
    cropped = replace_inputs(
        simulation, roi=replace(roi, mask=roi.mask & (np.arange(len(roi.mask)) < 3)[:, None])
    )
    answers = cropped.review_sample(0)
    assert cropped.compute_score(answers).reviewed
    assert simulation.compute_score(answers).provisional
    assert len(draw_review_sample(simulation.population, answers).indices) == 60


@given(
    st.sampled_from(["tps", "cps", "tap", "ic", "h_score"]),
    st.tuples(*[st.sampled_from([0, 0.002, 0.05, 0.6, 1])] * 2),
    st.sampled_from(["shipped", "random", "follows the stain"]),
)
def test_an_unreviewed_score_is_right_or_provisional(measure, fractions, classifier):
    simulation = simulate(measure, (*fractions, 0), classifier=classifier)
    score = simulation.compute_score(NO_ANSWERS)
    assert not score.reviewed
    assert score.category == (None if score.provisional else simulation.compute_true_score().category)


def test_an_unstained_slide_is_usable_only_with_assured_tumour_cells():
    with_tumor, without = (
        simulate(fractions=(0, 0, 0), specimen=create_specimen(width_um)).compute_score(NO_ANSWERS)
        for width_um in (384, 0)
    )
    assert (with_tumor.value, with_tumor.provisional, with_tumor.reviewed) == (0, False, False)
    assert without.provisional
    assert "100 tumour cells" in without.reason


def test_too_few_tumour_cells_give_no_score():
    specimen = create_specimen(tumor_width_um=32)
    tps, ic = (simulate(measure, specimen=specimen).compute_true_score() for measure in ("tps", "ic"))
    assert (tps.value, tps.provisional) == (None, False)
    assert "Too few tumour cells" in tps.reason
    assert ic.value > 0


def test_a_validated_classifier_needs_no_review():
    simulation = simulate(specimen=create_specimen(separation=4))
    validated = replace_inputs(simulation, classes=replace(simulation.population.classes, is_validated=True))
    score = validated.compute_score(NO_ANSWERS)
    assert (score.category, score.provisional, score.reviewed) == ("from 1", False, False)
    assert score.ci_low <= 30 <= score.ci_high


def test_doubtful_stain_and_distant_pieces_cannot_decide_the_category():
    simulation = simulate("cps")
    roi, cells = simulation.population.roi, simulation.population.cells
    simulation = replace_cell_columns(simulation, brown_fraction=1.0 * (cells.y_um < 128))
    answers = simulation.review_sample(0)
    doubtful = np.zeros([int(SIDE_UM / ARTEFACT_MPP)] * 2, bool)
    doubtful[: int(128 / ARTEFACT_MPP)] = True
    pigmented = replace_inputs(simulation, roi=replace(roi, doubtful_stain=doubtful)).compute_score(answers)
    assert pigmented.category == "indeterminate"
    assert "%" not in pigmented.reason
    pieces = roi.mask * np.where(np.arange(len(roi.mask)) < 2, 1, 2)[:, None]
    assert replace_inputs(simulation, roi=replace(roi, pieces=pieces)).compute_score(answers).deciding_pieces
    assert not simulation.compute_score(answers).deciding_pieces
