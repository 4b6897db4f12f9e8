"""The agreement report's statistics and conclusions as plain text. The caller must escape it for HTML."""

import math
from dataclasses import dataclass
from statistics import median

from pdl1_assets.domain.agreement import (
    MIN_CONCLUSIVE_SLIDE_COUNT,
    WHOLE_COHORT,
    Comparison,
    Estimate,
    Panel,
    Statistic,
)
from pdl1_assets.domain.cohort import AgreementReport, ExclusionScope, ScanPairs
from pdl1_assets.domain.validation import ScoreKind
from pdl1_assets.reports.agreement.validation_messages import KIND_LABELS, summarize_validation

SYNTHETIC_NOTICE = (
    "The slides or the readers are simulated. This shows that the code runs, "
    "and says nothing of agreement with pathologists."
)
RATER_LABELS = {ScoreKind.AUTOMATIC: "Algorithm", ScoreKind.REVIEWED: "Reviewed score"}
REFERENCE_LABELS = {
    Comparison.ALGORITHM_VS_CONSENSUS: "consensus",
    Comparison.ALGORITHM_VS_MEAN: "readers' mean",
    Comparison.ALGORITHM_VS_MAJORITY: "readers' majority",
}
ICC_DIFFERENCE = Statistic(Comparison.ALGORITHM_MINUS_READERS, "icc_2_1_difference")


@dataclass(frozen=True)
class KeyFigure:
    title: str
    statistic_label: str
    statistic: Statistic
    estimate: Estimate


def format_statistic(value: float, statistic: Statistic) -> str:
    """Format `value`, without rounding imperfect agreement up to 1 or 100%."""
    name = statistic.name
    if name.endswith("_agreement") or name == "onest":
        return f"{value if value >= 100 - 1e-9 else min(value, 99.9):.1f}%"
    if name.endswith(("_difference", "_limit")):
        return f"{value:+z.{3 if name.startswith('icc') else 1}f}"
    if name.startswith("icc") or name.endswith(("_kappa", "_ccc")):
        return f"{value if value >= 1 - 1e-9 else min(value, 0.999):z.3f}"
    return f"{value:,.0f}"


def format_statistic_interval(estimate: Estimate, statistic: Statistic) -> str:
    if estimate.ci_low is None or estimate.ci_high is None:
        return ""
    low = format_statistic(estimate.ci_low, statistic).rstrip("%")
    return f"{low} to {format_statistic(estimate.ci_high, statistic)}"


def format_score(value: float | None, suffix: str = "%") -> str:
    """Format `value` rounded down, so that a score below a cut-off never appears to reach it."""
    return "none" if value is None else f"{math.floor(round(value * 100, 6)) / 100:g}{suffix}"


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def list_key_figures(report: AgreementReport) -> list[KeyFigure]:
    """Return the three summary statistics, the preferred headline first."""
    cutoff, panel = report.assay.scale.cutoffs[0], report.main_cohort.panel
    at_cutoff = f"at {report.assay.primary_measure.format_cutoff(cutoff)}"
    rater = RATER_LABELS[report.main_kind]
    keys = [
        ("Among the readers", "ICC(2,1)", Statistic(Comparison.READERS, "icc_2_1")),
        (
            "Among the readers",
            f"Fleiss' kappa {at_cutoff}",
            Statistic(Comparison.READERS, "fleiss_kappa", cutoff),
        ),
        (
            "Every reader alike",
            f"percentage of slides {at_cutoff}",
            Statistic(Comparison.READERS, "onest", cutoff),
        ),
    ]
    if panel.has_algorithm:
        numbers, calls = get_reference_comparisons(panel)
        keys = [
            (f"{rater} vs {REFERENCE_LABELS[numbers]}", "ICC(2,1)", Statistic(numbers, "icc_2_1")),
            keys[0],
            (
                f"{rater} vs {REFERENCE_LABELS[calls]}",
                f"overall agreement {at_cutoff}",
                Statistic(calls, "overall_agreement", cutoff),
            ),
        ]
    figures = report.main_figures | {
        key: estimate
        for key, estimate in report.figures[WHOLE_COHORT].items()
        if key.comparison is Comparison.READERS
    }
    return [KeyFigure(title, label, statistic, figures[statistic]) for title, label, statistic in keys]


def get_reference_comparisons(panel: Panel) -> tuple[Comparison, Comparison]:
    """Return the comparisons that the headline and plots use, for numbers and for calls."""
    if panel.is_consensus_reference or (panel.consensus is not None and not panel.readers):
        return Comparison.ALGORITHM_VS_CONSENSUS, Comparison.ALGORITHM_VS_CONSENSUS
    return Comparison.ALGORITHM_VS_MEAN, Comparison.ALGORITHM_VS_MAJORITY


def summarize_agreement(report: AgreementReport) -> list[str]:
    """Return the headline, the other results and the cautions, one sentence each."""
    first, measure = format_agreement_headline(report), report.assay.primary_measure
    candidates = [
        *map(_format_key_figure, list_key_figures(report) if len(report.cohort.panel) else []),
        format_reader_comparison(report),
        format_within_reader_summary(report),
        *(format_scan_pairs_summary(report, pairs) for pairs in report.scan_pairs),
        *list_agreement_cautions(report),
        *(summarize_validation(report.validation, measure) if report.validation else []),
    ]
    sentences = [sentence for sentence in candidates if sentence and sentence != first]
    return (
        [f"SYNTHETIC. {first}", *sentences, SYNTHETIC_NOTICE] if report.is_synthetic else [first, *sentences]
    )


def format_agreement_headline(report: AgreementReport) -> str:
    if report.scan_pairs and not len(report.cohort.panel):
        return format_scan_pairs_summary(report, report.scan_pairs[0])
    return _format_key_figure(_select_headline_figure(list_key_figures(report)))


def format_within_reader_summary(report: AgreementReport) -> str | None:
    values = {
        statistic: estimate.value
        for statistic, estimate in report.figures[WHOLE_COHORT].items()
        if (statistic.comparison, statistic.name) == (Comparison.WITHIN_READER, "icc_2_1")
        and estimate.value is not None
    }
    if not values:
        return None
    middle, lowest, highest = (
        format_statistic(aggregate(values.values()), next(iter(values))) for aggregate in (median, min, max)
    )
    return (
        f"Within a reader, across rounds: the median ICC(2,1) of {format_count(len(values), 'reader')} "
        f"is {middle} (range {lowest} to {highest})."
    )


def format_scan_pairs_summary(report: AgreementReport, pairs: ScanPairs) -> str:
    statistic = Statistic(pairs.comparison, "mean_difference")
    title = f"Paired {KIND_LABELS[pairs.kind]} scores, {pairs.later_label} minus {pairs.earlier_label}"
    estimate = report.figures[pairs.stratum][statistic]
    return _format_key_figure(KeyFigure(title, "mean difference in points", statistic, estimate))


def format_reader_comparison(report: AgreementReport) -> str | None:
    difference = report.main_figures.get(ICC_DIFFERENCE)
    rater = RATER_LABELS[report.main_kind].lower()
    if (
        difference is None
        or difference.value is None
        or difference.ci_low is None
        or difference.ci_high is None
    ):
        return None
    if difference.ci_high < 0:
        conclusion = f"The {rater} agrees with the readers less well than they agree with each other"
    elif difference.ci_low > 0:
        conclusion = f"The {rater} agrees with the readers better than they agree with each other"
    else:
        conclusion = f"These slides do not show whether the {rater} is better or worse than a reader"
    return (
        f"{conclusion}: in a reader's place, it changes ICC(2,1) by "
        f"{format_statistic(difference.value, ICC_DIFFERENCE)} "
        f"(95% CI {format_statistic_interval(difference, ICC_DIFFERENCE)})."
    )


def list_agreement_cautions(report: AgreementReport) -> list[str]:
    cohort, headline_estimate = report.cohort, _select_headline_figure(list_key_figures(report)).estimate
    labelled_count = len(cohort.panel) + sum(
        entry.scope is ExclusionScope.EVERY_FIGURE for entry in cohort.left_out
    )
    has_algorithm, messages = report.main_cohort.panel.has_algorithm, []
    if not has_algorithm and len(cohort.panel):
        messages.append(
            "No slide here has an unedited score from the algorithm, so the readers alone are compared."
        )
    if headline_estimate.value is not None and headline_estimate.n < labelled_count:
        messages.append(
            f"The headline rests on {headline_estimate.n:,} of the {labelled_count:,} labelled slides."
        )
    if headline_estimate.value is not None and headline_estimate.n < MIN_CONCLUSIVE_SLIDE_COUNT:
        messages.append(
            f"With fewer than {MIN_CONCLUSIVE_SLIDE_COUNT} slides, treat every figure as preliminary."
        )
    if reviewed := cohort.assisted.get(ScoreKind.REVIEWED):
        messages.append(
            f"Automatic scores ({cohort.score_count:,}) and reviewed scores ({reviewed.score_count:,}) are "
            "reported apart. Slides without a review tend to be the clear ones, so neither stands for all."
        )
    if has_algorithm and (edited := cohort.assisted.get(ScoreKind.MANUALLY_EDITED)):
        messages.append(
            f"Set apart for a manual edit: {format_count(edited.score_count, 'slide')}. "
            "If people edit the scores that they doubt, the headline flatters the algorithm."
        )
    if len(report.sources.score_versions) > 1:
        messages.append("The scores come from more than one version or setting of the algorithm.")
    return messages


def _select_headline_figure(keys: list[KeyFigure]) -> KeyFigure:
    """Return the ICC or, if it is undefined for categorical labels, the statistic at the first cut-off."""
    has_algorithm = keys[0].statistic.comparison is not Comparison.READERS
    fallback = keys[2] if has_algorithm else keys[1]
    return next((key for key in (keys[0], fallback) if key.estimate.value is not None), keys[0])


def _format_key_figure(key: KeyFigure) -> str:
    estimate = key.estimate
    if estimate.value is None:
        return f"{key.title}: no {key.statistic_label}, with {estimate.reason}."
    bounds = format_statistic_interval(estimate, key.statistic)
    return (
        f"{key.title}: {key.statistic_label} is {format_statistic(estimate.value, key.statistic)}"
        f"{f' (95% CI {bounds})' if bounds else ''} on {format_count(estimate.n, 'slide')}."
    )
