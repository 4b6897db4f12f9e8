"""Arrange a report's statistics and slides in table rows and columns."""

from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from pdl1_assets.analysis.agreement.discordance import find_most_discordant
from pdl1_assets.analysis.agreement.reference import compute_reader_calls, compute_reader_mean
from pdl1_assets.domain.agreement import (
    ROUNDS_PREFIX,
    WHOLE_COHORT,
    Comparison,
    Estimate,
    Figures,
    Panel,
    Statistic,
)
from pdl1_assets.domain.cohort import STRATIFIERS, AgreementReport, ExclusionScope, ScanPairs, format_stratum
from pdl1_assets.domain.labels import ScoreForm, WrittenScore
from pdl1_assets.domain.measures import Measure
from pdl1_assets.reports.agreement.messages import get_reference_comparisons

MAX_DISCORDANT_SLIDES = 10
MAX_STRATA_PER_TABLE = 3
MAX_ROUND_PAIRS = 3

COMPARISON_LABELS = {
    Comparison.ALGORITHM_VS_CONSENSUS: "Algorithm against the consensus",
    Comparison.ALGORITHM_VS_MEAN: "Algorithm against the readers' mean",
    Comparison.ALGORITHM_VS_MEDIAN: "Algorithm against their median",
    Comparison.ALGORITHM_VS_MAJORITY: "Algorithm against the majority",
    Comparison.READERS: "Among the readers",
    Comparison.ALGORITHM_MINUS_READERS: "Algorithm in a reader's place",
}
STATISTIC_LABELS = {
    "icc_2_1": "ICC(2,1), absolute agreement",
    "icc_3_1": "ICC(3,1), consistency",
    "lin_ccc": "Lin's concordance",
    "mean_difference": "Mean difference, in points",
    "lower_limit": "Lower limit of agreement",
    "upper_limit": "Upper limit of agreement",
    "icc_2_1_difference": "Change in ICC(2,1)",
    "overall_agreement": "Overall agreement",
    "positive_agreement": "Positive agreement",
    "negative_agreement": "Negative agreement",
    "cohen_kappa": "Cohen's kappa",
    "fleiss_kappa": "Fleiss' kappa",
    "weighted_kappa": "Weighted kappa, over all categories",
    "onest": "Every reader alike (ONEST)",
    "tp": "Both positive",
    "fp": "Only the algorithm positive",
    "fn": "Only the reference positive",
    "tn": "Both negative",
    "pairs_both_positive": "Pairs both positive",
    "pairs_split": "Pairs split",
    "pairs_both_negative": "Pairs both negative",
}

Cell = tuple[Statistic, Estimate] | None


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[tuple[str, list[Cell]]]
    """A row with no cells is a subheading."""

    @property
    def estimates(self) -> list[Estimate]:
        return [cell[1] for _, cells in self.rows for cell in cells if cell]

    @property
    def is_blank(self) -> bool:
        return all(estimate.value is None for estimate in self.estimates)

    @property
    def reasons(self) -> list[str]:
        return list(dict.fromkeys(estimate.reason for estimate in self.estimates if estimate.reason))


@dataclass(frozen=True)
class DiscordantSlide:
    name: str
    algorithm: float | None
    consensus: str
    mean: float | None
    reader_range: str
    votes: list[str]
    """At each cut-off, how many of the readers call it positive."""


def build_comparisons_table(figures: Figures, cutoff: float | None, title: str = "") -> Table:
    """Build a column per comparison, with the statistics at `cutoff`, or the continuous ones for None."""
    comparisons = [
        comparison
        for comparison in COMPARISON_LABELS
        if _get_cell(figures, Statistic(comparison, "icc_2_1" if cutoff is None else "cohen_kappa", cutoff))
    ]
    rows = [
        (label, [_get_cell(figures, Statistic(comparison, name, cutoff)) for comparison in comparisons])
        for name, label in STATISTIC_LABELS.items()
        if name != "weighted_kappa"
    ]
    return Table(title, [COMPARISON_LABELS[c] for c in comparisons], [row for row in rows if any(row[1])])


def build_weighted_kappa_table(figures: Figures) -> Table:
    statistics = [s for c in COMPARISON_LABELS if (s := Statistic(c, "weighted_kappa")) in figures]
    row = (
        STATISTIC_LABELS["weighted_kappa"],
        [_get_cell(figures, statistic) for statistic in statistics],
    )
    return Table("", [COMPARISON_LABELS[statistic.comparison] for statistic in statistics], [row])


def build_readers_table(figures: Figures, readers: tuple[str, ...], cutoff: float, measure: Measure) -> Table:
    columns = {
        f"{label}: {rater}": (comparison, name, statistic_cutoff)
        for label, name, statistic_cutoff in (
            ("ICC(2,1)", "icc_2_1", None),
            (f"Agreement at {measure.format_cutoff(cutoff)}", "overall_agreement", cutoff),
        )
        for rater, comparison in (
            ("reader", Comparison.READER_VS_OTHERS),
            ("algorithm", Comparison.ALGORITHM_VS_OTHERS),
        )
        if any(Statistic(comparison, name, statistic_cutoff, reader) in figures for reader in readers)
    }
    rows = [
        (reader, [_get_cell(figures, Statistic(*key, reader)) for key in columns.values()])
        for reader in readers
    ]
    return Table("", list(columns), rows)


def build_consensus_table(report: AgreementReport) -> Table:
    columns = _list_reader_columns(report, Comparison.READER_VS_CONSENSUS, report.assay.scale.cutoffs)
    return _build_reader_rows(report, columns)


def build_within_reader_table(report: AgreementReport) -> Table:
    columns = _list_reader_columns(report, Comparison.WITHIN_READER, report.assay.scale.cutoffs[:1])
    round_pairs = [stratum for stratum in report.figures if stratum.startswith(ROUNDS_PREFIX)]
    for stratum in round_pairs[-MAX_ROUND_PAIRS:] if len(round_pairs) > 1 else ():
        rounds = stratum.removeprefix(ROUNDS_PREFIX).replace(",", " and ")
        columns[f"ICC(2,1), rounds {rounds}"] = stratum, Statistic(Comparison.WITHIN_READER, "icc_2_1")
    return _build_reader_rows(report, columns)


def _list_reader_columns(
    report: AgreementReport, comparison: Comparison, cutoffs: tuple[float, ...]
) -> dict[str, tuple[str, Statistic]]:
    """Return each column's stratum and statistic, by its heading."""
    measure = report.assay.primary_measure
    return {"ICC(2,1)": (WHOLE_COHORT, Statistic(comparison, "icc_2_1"))} | {
        f"Agreement at {measure.format_cutoff(cutoff)}": (
            WHOLE_COHORT,
            Statistic(comparison, "overall_agreement", cutoff),
        )
        for cutoff in cutoffs
    }


def _build_reader_rows(report: AgreementReport, columns: dict[str, tuple[str, Statistic]]) -> Table:
    stratum, first = next(iter(columns.values()))
    readers = {
        s.reader: None for s in report.figures[stratum] if s.reader and s.comparison is first.comparison
    }
    rows = [
        (reader, [_get_cell(report.figures[s], replace(key, reader=reader)) for s, key in columns.values()])
        for reader in readers
    ]
    return Table("", list(columns), rows)


def build_scan_pairs_table(report: AgreementReport, pairs: ScanPairs) -> Table:
    measure = report.assay.primary_measure
    rows: list[tuple[str, list[Cell]]] = [
        (
            label + ("" if key.cutoff is None else f" at {measure.format_cutoff(key.cutoff)}"),
            [(key, estimate)],
        )
        for name, label in STATISTIC_LABELS.items()
        for key, estimate in report.figures[pairs.stratum].items()
        if key.name == name
    ]
    return Table("", [""], rows)


def build_strata_tables(report: AgreementReport) -> list[Table]:
    tables = []
    for stratifier in (*STRATIFIERS, "scanner"):
        columns = {
            f"{name.partition('=')[2]} ({len(panel):,})": report.figures[
                format_stratum(report.main_kind, name)
            ]
            for name, panel in report.main_cohort.strata.items()
            if name.startswith(f"{stratifier}=")
        }
        blank = [name for name, figures in columns.items() if all(e.value is None for e in figures.values())]
        reported = [name for name in columns if name not in blank]
        title = stratifier.replace("_", " ").capitalize()
        for start in range(0, len(reported), MAX_STRATA_PER_TABLE):
            tables.append(
                _build_groups_table(
                    title, {n: columns[n] for n in reported[start : start + MAX_STRATA_PER_TABLE]}, report
                )
            )
        if blank:
            tables.append(
                _build_groups_table(
                    f"{title} {', '.join(blank)}", {name: columns[name] for name in blank}, report
                )
            )
    return tables


def _build_groups_table(title: str, groups: dict[str, Figures], report: AgreementReport) -> Table:
    """Build a table of the statistics, with a column per group of slides."""
    measure, comparisons = report.assay.primary_measure, COMPARISON_LABELS
    if Comparison.ALGORITHM_VS_CONSENSUS in get_reference_comparisons(report.main_cohort.panel):
        comparisons = {c: comparisons[c] for c in (Comparison.ALGORITHM_VS_CONSENSUS, Comparison.READERS)}
    cutoffs = sorted({s.cutoff for figures in groups.values() for s in figures if s.cutoff is not None})
    rows: list[tuple[str, list[Cell]]] = []
    for cutoff in (None, *cutoffs):
        for comparison, heading in comparisons.items():
            section = [
                (label, [_get_cell(group, Statistic(comparison, name, cutoff)) for group in groups.values()])
                for name, label in STATISTIC_LABELS.items()
                if not name.startswith("pairs_") and (len(cutoffs) > 1 or name != "weighted_kappa")
            ]
            if section := [row for row in section if any(row[1])]:
                rows += [
                    (heading if cutoff is None else f"{heading}, at {measure.format_cutoff(cutoff)}", []),
                    *section,
                ]
    return Table(title, list(groups), rows)


def list_discordant_slides(report: AgreementReport) -> list[DiscordantSlide]:
    panel, cutoffs = report.main_cohort.panel, report.assay.scale.cutoffs
    means, calls = compute_reader_mean(panel), [compute_reader_calls(panel, cutoff) for cutoff in cutoffs]
    suffix = report.assay.primary_measure.suffix
    return [
        DiscordantSlide(
            report.main_cohort.names[slide],
            algorithm=None if np.isnan(panel.algorithm[slide]) else float(panel.algorithm[slide]),
            consensus=_format_range(panel.consensus, slide, suffix),
            mean=None if np.isnan(means[slide]) else float(means[slide]),
            reader_range=_format_range(panel, slide, suffix),
            votes=[
                f"{(cutoff_calls[slide] == 1).sum()} of {(~np.isnan(cutoff_calls[slide])).sum()}"
                for cutoff_calls in calls
            ],
        )
        for slide in find_most_discordant(panel, cutoffs, MAX_DISCORDANT_SLIDES)
    ]


def _format_range(panel: Panel | None, slide: int, suffix: str) -> str:
    """Return the span of the ratings of row `slide`."""
    if panel is None or not panel.rated[slide].any():
        return "none"
    low, high = np.nanmin(panel.low[slide]), np.nanmax(panel.high[slide])
    is_excluded = bool(panel.high_excluded[slide][panel.high[slide] == high].all())
    form = ScoreForm.NUMBER if low == high else ScoreForm.RANGE
    return str(WrittenScore(form, float(low), float(high), is_excluded, suffix))


def group_exclusions_by_reason(report: AgreementReport) -> dict[tuple[ExclusionScope, str], list[str]]:
    slides = defaultdict(list)
    for entry in report.cohort.left_out:
        slides[entry.scope, entry.reason].append(entry.slide)
    return dict(slides)


def _get_cell(figures: Figures, statistic: Statistic) -> Cell:
    return (statistic, figures[statistic]) if statistic in figures else None
