"""An experiment's statistics and conclusions as plain text. The caller must escape it for HTML."""

from collections import Counter
from collections.abc import Sequence

from pdl1_assets.domain.agreement import MIN_CONCLUSIVE_SLIDE_COUNT, Estimate
from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.experiments import DEFAULT_MODEL, ExperimentPlan, ModelEvaluation, Subset
from pdl1_assets.reports.agreement.messages import format_count

SYNTHETIC_NOTICE = (
    "The slides and their labels are simulated. This shows that the code runs, "
    "and says nothing of accuracy on patients."
)
TEST_SET_TITLES: dict[Subset, str] = {
    "combined": "Combined sites",
    "internal": "Separate sites, internal test set",
    "external": "Separate sites, external test set",
}
SUMMARY_COLUMNS = (
    *("artefacts", "test set", "model", "tp", "fn", "tn", "fp"),
    *("accuracy", "majority", "sensitivity", "specificity", "balanced", "AUC"),
)


def format_proportion(value: float | None) -> str:
    """Format to two decimals, without rounding a value below 1 up to 1.00."""
    return "none" if value is None else f"{value if value >= 1 else min(value, 0.99):.2f}"


def format_proportion_interval(estimate: Estimate) -> str:
    return f"{format_proportion(estimate.ci_low)} to {format_proportion(estimate.ci_high)}"


def build_summary_row(result: ModelEvaluation) -> list[object]:
    figures = result.figures
    proportions = [figures.accuracy.value, figures.majority_accuracy]
    proportions += [
        estimate.value
        for estimate in (figures.sensitivity, figures.specificity, figures.balanced_accuracy, figures.auc)
    ]
    counts = figures.tp, figures.fn, figures.tn, figures.fp
    return [result.artefacts, result.test_set, result.model, *counts, *map(format_proportion, proportions)]


def select_headline_result(results: Sequence[ModelEvaluation]) -> ModelEvaluation:
    """Return the default model's result, on the external sites if any, regardless of performance."""
    defaults = [result for result in results if result.model == DEFAULT_MODEL.name]
    return max(defaults, key=lambda result: (result.test_set == "external", result.artefacts == "included"))


def format_accuracy_headline(results: Sequence[ModelEvaluation], assay: Assay) -> str:
    result = select_headline_result(results)
    figures, balanced = result.figures, result.figures.balanced_accuracy
    sentence = (
        f"On the {result.test_set} test set, with artefacts {result.artefacts}, the default model calls "
        f"{figures.tp} of {figures.tp + figures.fn} positive and "
        f"{figures.tn} of {figures.tn + figures.fp} negative slides right"
    )
    if balanced.value is not None:
        sentence += f": a balanced accuracy of {format_proportion(balanced.value)} "
        sentence += f"(95% CI {format_proportion_interval(balanced)})"
    return f"{'SYNTHETIC. ' if assay.synthetic else ''}{sentence}."


def list_accuracy_cautions(plan: ExperimentPlan, results: Sequence[ModelEvaluation]) -> list[str]:
    headline_figures = select_headline_result(results).figures
    min_slide_count = min(result.figures.accuracy.n for result in results)
    unknown_patient_count, left_out = sum(not slide.patient for slide in plan.slides), len(plan.left_out)
    conditions = {
        "The best row of a table is partly luck. Choose a model before reading its test figures.": True,
        f"A test set has only {format_count(min_slide_count, 'slide')}: read the intervals, not the ranks.": (
            min_slide_count < MIN_CONCLUSIVE_SLIDE_COUNT
        ),
        f"Of the headline's slides, {headline_figures.unfamiliar} are unlike the training slides. "
        "They are counted here, but once released the model would give them "
        "no probability.": headline_figures.unfamiliar,
        f"The manifest names no patient for {format_count(unknown_patient_count, 'slide')}. "
        "Each counts as its own patient, so one patient may be on both sides "
        "of a split.": unknown_patient_count,
        f"Left out, though labelled: {format_count(left_out, 'slide')}. The report says why.": left_out,
    }
    return [caution for caution, applies in conditions.items() if applies]


def build_split_records(plan: ExperimentPlan) -> list[dict[str, object]]:
    counts = Counter(
        (design, side, slide.site or "not given", slide.positive)
        for slide in plan.slides
        for design, side in slide.sides.items()
    )
    rows = sorted({key[:3] for key in counts}, key=lambda row: (row[0], row[1] != "training", row))
    return [
        {
            "Design": design,
            "Slides": side if side == "training" else f"{side} test set",
            "Site": site,
            "Positive": counts[design, side, site, True],
            "Negative": counts[design, side, site, False],
        }
        for design, side, site in rows
    ]
