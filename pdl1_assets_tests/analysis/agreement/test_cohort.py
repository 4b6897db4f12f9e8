import numpy as np
import pytest

from pdl1_assets.analysis.agreement.cohort import assemble_cohort
from pdl1_assets.analysis.agreement.cohort_statistics import measure_cohort
from pdl1_assets.analysis.agreement.discordance import find_most_discordant
from pdl1_assets.analysis.agreement.icc import compute_icc_2_1
from pdl1_assets.analysis.agreement.reference import (
    compute_majority_call,
    compute_reader_calls,
    compute_reader_mean,
    compute_reader_median,
)
from pdl1_assets.domain.agreement import Comparison, Statistic
from pdl1_assets.domain.cohort import Case, ExclusionScope, Read
from pdl1_assets.formats.written_score import read_score

CUTOFFS = (5, 50)
NAN = np.nan
pytestmark = pytest.mark.filterwarnings("error")


def make_cohort(rows, scores=None, **details):
    """A row of written scores per slide. Each keyword gives a field of the cases, one value per slide."""
    details["score"] = [None] * len(rows) if scores is None else scores
    cases = [Case(f"s{i}", f"s{i}", **{k: v[i] for k, v in details.items()}) for i in range(len(rows))]
    reads = [
        Read(case.key, f"r{column}", score.form, score.low, score.high, score.high_excluded, blind=True)
        for case, row in zip(cases, rows, strict=True)
        for column, score in enumerate(read_score(str(text), CUTOFFS[0]) for text in row)
    ]
    return assemble_cohort(cases, reads, CUTOFFS)


def simulate_ratings(seed, algorithm_error, slides=80):
    random = np.random.default_rng(seed)
    truth = random.uniform(25, 75, slides)
    readers = (truth[:, None] + random.normal(0, 6, (slides, 3))).round(1).clip(0, 100)
    return readers, truth + random.normal(0, algorithm_error, slides)


def test_only_the_range_under_one_has_a_numeric_value():
    panel = make_cohort([["<1", "IC0", "neg", "<=1", "1-49", "7"]]).panel
    np.testing.assert_equal(panel.numbers[0], [0.5, NAN, NAN, NAN, NAN, 7])


def test_cutoffs_are_inclusive_and_a_range_across_one_has_no_call():
    panel = make_cohort([["5", "4.99", "<5", "<=5", "1-49", ">5", "IC1", "IC2", "pos", "neg"]]).panel
    np.testing.assert_equal(compute_reader_calls(panel, 5)[0], [1, 0, 0, NAN, NAN, 1, 0, 1, 1, 0])
    np.testing.assert_equal(compute_reader_calls(panel, 50)[0], [0, 0, 0, 0, 0, NAN, 0, 0, NAN, 0])


def test_reference_skips_missing_ratings_but_not_ranges():
    panel = make_cohort([[10, 20, 60], [10, "NA", 60], [">=50", ">=50", 4], ["pos", "pos", 4]]).panel
    np.testing.assert_equal(compute_reader_mean(panel), [30, 35, NAN, NAN])
    np.testing.assert_equal(compute_reader_median(panel), [20, 35, NAN, NAN])
    np.testing.assert_equal(compute_majority_call(panel, 50), [0, NAN, 1, NAN])


def test_category_only_reader_does_not_remove_slides_from_the_icc():
    rows = [[10 * i, 10 * i + 3, "<1" if i == 0 else "pos"] for i in range(8)]
    assert measure_cohort(make_cohort(rows), CUTOFFS)["all"][Statistic(Comparison.READERS, "icc_2_1")].n == 8


def test_ties_and_indeterminate_scores_are_listed_and_excluded_from_the_confusion_table():
    rows = [[1, 1], [1, 2], [9, 9], [9, 8], [7, 7], [1, 9], [9, 9]]
    cohort = make_cohort(rows, [1, 5, 9, 9, 2, 9, 1], indeterminate=[False] * 6 + [True])
    figures = measure_cohort(cohort, CUTOFFS)["all"]
    counts = [
        figures[Statistic(Comparison.ALGORITHM_VS_MAJORITY, n, 5)].value for n in ("tp", "fp", "fn", "tn")
    ]
    assert counts == [2, 1, 1, 1]
    assert sorted(
        entry.slide for entry in cohort.left_out if entry.scope is ExclusionScope.ALGORITHM_CALLS
    ) == [
        "s5",
        "s6",
    ]
    assert list(find_most_discordant(cohort.panel, CUTOFFS, 3)) == [4, 1, 6]


def test_each_stratum_has_its_own_slides_and_readers():
    readers, scores = simulate_ratings(0, 5, slides=20)
    rows = [[a, b, "NA"] if i < 10 else ["NA", b, c] for i, (a, b, c) in enumerate(readers)]
    figures = measure_cohort(make_cohort(rows, scores, site=["North", "north"] * 5 + [None] * 10), CUTOFFS)
    assert list(figures) == ["all", "site=North", "site=not given"]
    among_readers = Statistic(Comparison.READERS, "icc_2_1")
    assert figures["all"][among_readers].value is None
    assert figures["site=North"][among_readers].value == pytest.approx(
        compute_icc_2_1(readers[:10, :2]).value
    )


def test_reader_and_algorithm_use_the_same_reference_and_slides():
    readers, scores = simulate_ratings(1, 5)
    figures = measure_cohort(make_cohort(readers, [None, *scores[1:]]), CUTOFFS)["all"]
    others = readers[1:, 1:].mean(axis=1)
    for comparison, tested in (
        (Comparison.READER_VS_OTHERS, readers[1:, 0]),
        (Comparison.ALGORITHM_VS_OTHERS, scores[1:]),
    ):
        expected = compute_icc_2_1(np.column_stack([tested, others])).value
        assert figures[Statistic(comparison, "icc_2_1", reader="r0")].value == pytest.approx(expected)


@pytest.mark.parametrize(("algorithm_error", "expected"), [(1, "better"), (6, "undecided"), (14, "worse")])
def test_icc_difference_interval_ranks_the_algorithm_correctly(algorithm_error, expected):
    outcomes = []
    for seed in range(30):
        figures = measure_cohort(make_cohort(*simulate_ratings(seed, algorithm_error)), CUTOFFS)["all"]
        difference = figures[Statistic(Comparison.ALGORITHM_MINUS_READERS, "icc_2_1_difference")]
        outcomes.append(
            "better" if difference.ci_low > 0 else "worse" if difference.ci_high < 0 else "undecided"
        )
    assert outcomes.count(expected) >= 27


@pytest.mark.parametrize("rows", [[], [[1, 60]] * 2 + [[60, 9]] * 2, [[0, 0]] * 20, [["NA", "NA"]] * 6])
def test_too_few_slides_or_no_variance_gives_reasons_and_no_values(rows):
    figures = measure_cohort(make_cohort(rows, [0] * len(rows)), CUTOFFS)["all"]
    assert figures
    assert all(estimate.value is None and estimate.reason for estimate in figures.values())
