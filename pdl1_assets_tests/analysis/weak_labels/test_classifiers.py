import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.proportion import proportion_confint

from benchmarks import histogram_models as published
from pdl1_assets.analysis.weak_labels.accuracy import measure_accuracy
from pdl1_assets.analysis.weak_labels.clusters import fit_cluster_radii
from pdl1_assets.analysis.weak_labels.splits import split_slides
from pdl1_assets.domain.experiments import (
    BASELINE,
    DEFAULT_MODEL,
    ClusterConfig,
    Experiment,
    HeldOutPrediction,
    LabelledSlide,
)


@pytest.mark.parametrize(("variant", "internal"), [("removed", (3, 0, 1, 2)), ("included", (3, 0, 0, 3))])
def test_the_baseline_gives_the_papers_counts(reference_data, variant, internal):
    by_split = dict(iter(published.read_histograms(reference_data, variant).groupby("paper_split")))
    model = published.fit_recipe(BASELINE, by_split["train"])
    assert model.fitted.estimator.t_bin_ == 17
    assert 0.2701 <= round(model.fitted.estimator.t_cls_, 4) <= 0.2706
    assert published.compute_confusion_counts(model, by_split["internal_test"]) == internal
    assert published.compute_confusion_counts(model, by_split["external_test"]) == (3, 1, 16, 5)


def test_shuffled_labels_give_chance_and_true_ones_do_not(reference_data):
    slides = published.read_histograms(reference_data, "included").query("duplicate_of.isna()")

    def compute_balanced_accuracy(labels):
        results = published.cross_validate(DEFAULT_MODEL, slides.assign(positive=labels), repeats=1)
        return published.compute_metrics(results, labels)[0]

    truth, rng = slides.positive.to_numpy(), np.random.default_rng(0)
    assert np.mean([compute_balanced_accuracy(rng.permutation(truth)) for _ in range(6)]) == pytest.approx(
        0.5, abs=0.08
    )
    assert compute_balanced_accuracy(truth) > 0.7


def make_cohort(patients, slides_each=1):
    return [
        LabelledSlide(f"{p}-{n}", f"{p}-{n}", f"P{p}", "AB"[p % 3 == 0], p % 2 == 0, None, {}, {})
        for p in range(patients)
        for n in range(slides_each)
    ]


@given(st.integers(20, 80), st.integers(0, 999))
def test_split_is_by_patient_stratified_and_stable_when_slides_are_added(patients, seed):
    experiment, slides = Experiment(name="e", assay="a", seed=seed), make_cohort(patients, slides_each=2)
    splits = split_slides(slides, "combined", experiment, {})
    assert splits == split_slides(slides[::-1], "combined", experiment, {})
    for positive in (True, False):
        class_splits = [
            splits[group] for group in {slide.group for slide in slides if slide.positive == positive}
        ]
        assert class_splits.count("combined") == round(0.2 * len(class_splits))
    assert split_slides(make_cohort(patients + 9), "combined", experiment, splits).items() >= splits.items()


def test_external_site_is_used_only_for_testing():
    experiment, slides = Experiment(name="e", assay="a", split={"external_sites": ["b"]}), make_cohort(30)
    splits = split_slides(slides, "separate", experiment, {})
    assert all((splits[slide.group] == "external") == (slide.site == "B") for slide in slides)


def test_the_outlier_rule_and_the_distribution_follow_the_paper():
    centres = np.array([[0.0], [100.0]])
    training = np.array([1, 2, 3, 4, 5, 6, 101, 102, 103, 130.0])[:, None]
    clusters = fit_cluster_radii(centres, [training], ClusterConfig(outlier_percentile=90))
    assert clusters.radii.tolist() == [6, 3]
    assert clusters.training_distributions.tolist() == [[0.6, 0.3, 0.1]]
    assert clusters.compute_distribution(np.array([[-6.0], [7], [97], [104]])).tolist() == [0.25, 0.25, 0.5]


def test_published_external_accuracy_is_reported_with_balanced_metrics():
    positive, called = np.arange(25) < 4, np.arange(25) < 1
    calls = [HeldOutPrediction("", "", "included", "external", "", call - 0.5, 0.5, False) for call in called]
    accuracy = measure_accuracy(calls, positive, list(map(str, range(25))))
    assert (accuracy.tp, accuracy.fn, accuracy.tn, accuracy.fp) == (1, 3, 21, 0)
    assert (accuracy.accuracy.value, accuracy.majority_accuracy) == (0.88, 0.84)
    assert accuracy.balanced_accuracy.value == accuracy.auc.value == 0.625
    interval = accuracy.sensitivity.ci_low, accuracy.sensitivity.ci_high
    assert interval == pytest.approx(proportion_confint(1, 4, method="wilson"))
