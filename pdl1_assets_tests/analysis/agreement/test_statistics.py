import itertools

import numpy as np
import pandas as pd
import pingouin
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import cohen_kappa_score, confusion_matrix, recall_score
from statsmodels.stats import inter_rater
from statsmodels.stats.proportion import proportion_confint

from pdl1_assets.analysis.agreement.concordance import (
    compute_limit_of_agreement,
    compute_lin_concordance,
    compute_mean_difference,
)
from pdl1_assets.analysis.agreement.icc import compute_icc_2_1, compute_icc_3_1, compute_leave_one_out_icc
from pdl1_assets.analysis.agreement.kappa import (
    compute_cohen_kappa,
    compute_confusion_table,
    compute_fleiss_kappa,
)
from pdl1_assets.analysis.agreement.percent_agreement import (
    compute_onest_curve,
    compute_overall_agreement,
    compute_reference_agreement,
    compute_specific_agreement,
    compute_unanimous_agreement,
)

seeds = st.integers(0, 10**6)


def make_ratings(seed, readers, slides=60, missing=0.04):
    random = np.random.default_rng(seed)
    table = random.uniform(0, 100, (slides, 1)) + random.normal(0, 6, readers)
    table = table + random.normal(0, 15, (slides, readers))
    return np.where(random.random(table.shape) < missing, np.nan, table)


def categorize_ratings(table, cutoffs):
    return np.where(np.isnan(table), np.nan, np.digitize(table, cutoffs))


def drop_incomplete(table):
    return table[~np.isnan(table).any(axis=1)]


def get_value_and_bounds(estimate):
    return [estimate.value, estimate.ci_low, estimate.ci_high]


@settings(max_examples=10)
@given(seeds, st.integers(2, 6))
def test_iccs_and_their_intervals_match_pingouin(seed, readers):
    table = make_ratings(seed, readers)
    long = pd.DataFrame(table).reset_index().melt("index")
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(pingouin.options, "round.column.CI95", None)
        expected = pingouin.intraclass_corr(long, "index", "variable", "value", nan_policy="omit")
    for actual, row in (
        (compute_icc_2_1(table), expected.iloc[1]),
        (compute_icc_3_1(table), expected.iloc[2]),
    ):
        assert get_value_and_bounds(actual) == pytest.approx([row["ICC"], *row["CI95"]], abs=1e-9)
        assert actual.n == len(drop_incomplete(table))


@given(seeds, st.integers(2, 4))
def test_the_one_pass_jackknife_equals_leaving_each_slide_out(seed, readers):
    table = make_ratings(seed, readers, slides=12, missing=0)
    expected = [compute_icc_2_1(np.delete(table, slide, axis=0)).value for slide in range(12)]
    assert compute_leave_one_out_icc(table) == pytest.approx(expected)


@settings(max_examples=15)
@given(seeds, st.sampled_from([[50], [20, 50], [10, 30, 70]]))
def test_cohens_kappa_matches_scikit_learn_and_statsmodels(seed, cutoffs):
    table = categorize_ratings(make_ratings(seed, 2), cutoffs)
    labels = list(range(len(cutoffs) + 1))
    counts = confusion_matrix(*drop_incomplete(table).T, labels=labels)
    expected = inter_rater.cohens_kappa(counts, wt="linear")
    actual = compute_cohen_kappa(table, len(labels))
    assert (compute_confusion_table(drop_incomplete(table), len(labels)) == counts).all()
    assert actual.value == pytest.approx(
        cohen_kappa_score(*drop_incomplete(table).T, labels=labels, weights="linear")
    )
    assert get_value_and_bounds(actual) == pytest.approx(
        [expected.kappa, expected.kappa_low, min(expected.kappa_upp, 1)]
    )


@settings(max_examples=15)
@given(seeds, st.integers(3, 5))
def test_kappas_of_many_readers_match_statsmodels_and_scikit_learn(seed, readers):
    table = categorize_ratings(make_ratings(seed, readers), [50])
    votes, _ = inter_rater.aggregate_raters(drop_incomplete(table))
    pair_kappas = [cohen_kappa_score(*pair) for pair in itertools.combinations(drop_incomplete(table).T, 2)]
    assert compute_fleiss_kappa(table).value == pytest.approx(inter_rater.fleiss_kappa(votes))
    assert compute_cohen_kappa(table, 2).value == pytest.approx(np.mean(pair_kappas))


@settings(max_examples=15)
@given(seeds)
def test_percent_agreement_has_wilsons_interval(seed):
    table = categorize_ratings(make_ratings(seed, 2), [50])
    tested, reference = drop_incomplete(table).T
    for actual, hits in (
        (compute_overall_agreement(table), tested == reference),
        (compute_reference_agreement(table, 1), tested[reference == 1] == 1),
        (compute_reference_agreement(table, 0), tested[reference == 0] == 0),
    ):
        expected = [hits.mean(), *proportion_confint(hits.sum(), len(hits), method="wilson")]
        assert get_value_and_bounds(actual) == pytest.approx(100 * np.array(expected))
    assert compute_reference_agreement(table, 1).value == pytest.approx(100 * recall_score(reference, tested))


@pytest.mark.parametrize(
    ("statistic", "readers"),
    [
        (lambda table: compute_overall_agreement(categorize_ratings(table, [50])), 6),
        (lambda table: compute_specific_agreement(categorize_ratings(table, [70]), 1), 6),
        (compute_lin_concordance, 2),
        (compute_mean_difference, 2),
    ],
)
def test_intervals_have_95_percent_coverage(statistic, readers):
    population = make_ratings(1, readers, slides=100_000, missing=0)
    truth = statistic(population).value
    studies = [statistic(study) for study in np.split(population, 1000)]
    assert np.mean([study.ci_low <= truth <= study.ci_high for study in studies]) == pytest.approx(
        0.95, abs=0.02
    )


def test_concordance_and_limits_follow_their_definitions():
    x, y = make_ratings(2, 2, missing=0).T
    by_definition = 1 - np.mean((x - y) ** 2) / np.mean(np.subtract.outer(x, y) ** 2)
    assert compute_lin_concordance(np.column_stack([x, y])).value == pytest.approx(by_definition)
    upper = compute_limit_of_agreement(np.column_stack([x, y]), upper=True).value
    assert upper == pytest.approx(np.mean(x - y) + 1.96 * np.std(x - y, ddof=1), abs=0.01)


def test_onest_is_the_mean_over_every_group_of_readers():
    calls = categorize_ratings(make_ratings(3, 5, missing=0), [50])
    expected = [
        100
        * np.mean([np.ptp(calls[:, group], axis=1) == 0 for group in itertools.combinations(range(5), size)])
        for size in range(2, 6)
    ]
    assert compute_onest_curve(calls) == pytest.approx(expected)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "statistic",
    [
        compute_icc_2_1,
        compute_icc_3_1,
        compute_lin_concordance,
        compute_fleiss_kappa,
        compute_overall_agreement,
        compute_unanimous_agreement,
    ],
)
@pytest.mark.parametrize(
    ("table", "reason"),
    [
        (np.eye(4), "too few slides"),
        (np.ones((20, 3)), "no variance"),
        (np.tile([0.0, 1.0], (20, 1)), "no variance"),
        (np.eye(20)[:, :1], "two readers"),
    ],
)
def test_undefined_statistic_has_a_reason(statistic, table, reason):
    estimate = statistic(table)
    assert estimate.value is None
    assert reason in estimate.reason


@pytest.mark.filterwarnings("error")
def test_perfect_agreement_has_no_interval():
    table = np.repeat([[0.1], [7], [33.3], [2], [90]], 2, axis=1)
    for statistic in (compute_icc_2_1, compute_icc_3_1, compute_lin_concordance):
        assert get_value_and_bounds(statistic(table)) == [pytest.approx(1), None, None]


def test_onest_skips_missing_ratings():
    calls = np.array([[1, 1, np.nan], [1, 0, np.nan], [0, 0, 0], [1, 1, 0], [1, 1, 1], [1, np.nan, np.nan]])
    assert (compute_unanimous_agreement(calls).value, compute_unanimous_agreement(calls).n) == (
        pytest.approx(60),
        5,
    )
