"""The agreement report's plots, as PNG. A plot is None if its statistic is not reported."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from pdl1_assets.analysis.agreement.percent_agreement import compute_onest_curve
from pdl1_assets.analysis.agreement.ratings import select_complete_slides
from pdl1_assets.analysis.agreement.reference import (
    compute_reader_calls,
    compute_reader_mean,
    exclude_reader,
    select_numeric_readers,
)
from pdl1_assets.domain.agreement import Comparison, Figures, Statistic
from pdl1_assets.domain.arrays import FloatArray
from pdl1_assets.domain.cohort import AgreementReport, ScanPairs
from pdl1_assets.domain.validation import ScoreKind
from pdl1_assets.reports.agreement.messages import RATER_LABELS, REFERENCE_LABELS, get_reference_comparisons
from pdl1_assets.reports.plotting import BLUE, BROWN, GREY, TEXT_COLOR, create_axes, encode_plot_png

SQUARE_INCHES, WIDE_INCHES = (3.7, 3.5), (3.7, 2.4)


@dataclass(frozen=True)
class Plots:
    report: AgreementReport

    @cached_property
    def scatter(self) -> bytes | None:
        if self._pairs is None:
            return None
        tested, reference = self._pairs.T
        axes = create_axes(SQUARE_INCHES)
        # On a linear axis the slides near a cut-off of 1% would overlap.
        square_root = (lambda x: np.sign(x) * np.sqrt(np.abs(x)), lambda x: x * np.abs(x))
        axes.set_xscale("function", functions=square_root)
        axes.set_yscale("function", functions=square_root)
        axis_limit = (
            min(
                self.report.assay.primary_measure.maximum,
                max(self._pairs.max(), 2 * self.report.assay.scale.cutoffs[0]),
            )
            * 1.06
        )
        ticks = [tick for tick in (0, 1, 5, 10, 25, 50, 75, 100, 200, 300, 500, 1000) if tick <= axis_limit]
        axes.set(
            xticks=ticks,
            yticks=ticks,
            xlim=(-axis_limit / 1500, axis_limit),
            ylim=(-axis_limit / 1500, axis_limit),
        )
        axes.plot([0, axis_limit], [0, axis_limit], color=GREY, linewidth=0.8)
        for cutoff in self.report.assay.scale.cutoffs:
            axes.axvline(cutoff, color=BROWN, linewidth=0.7, linestyle=":")
            axes.axhline(cutoff, color=BROWN, linewidth=0.7, linestyle=":")
        _plot_points(axes, reference, tested)
        axes.set(
            xlabel=f"{self._axis_labels[1]}{self._axis_unit}",
            ylabel=f"{self._axis_labels[0]}{self._axis_unit}",
        )
        return self._encode(axes)

    @cached_property
    def bland_altman(self) -> bytes | None:
        if self._pairs is None:
            return None
        label = f"{self._axis_labels[0]} minus {self._axis_labels[1].lower()}"
        return self._plot_differences(self._pairs, self.report.main_figures, self._comparisons[0], label)

    def plot_paired_scans(self, pairs: ScanPairs) -> bytes | None:
        figures = self.report.figures[pairs.stratum]
        if figures[Statistic(pairs.comparison, "mean_difference")].value is None:
            return None
        # Scanner names are left to the page: the font may lack their characters.
        return self._plot_differences(pairs.scores, figures, pairs.comparison, "Paired difference")

    def _plot_differences(
        self, pairs: FloatArray, figures: Figures, comparison: Comparison, label: str
    ) -> bytes:
        axes = create_axes(SQUARE_INCHES)
        axes.axhline(0, color=GREY, linewidth=0.8)
        _plot_points(axes, pairs.mean(axis=1), pairs[:, 0] - pairs[:, 1])
        for name, style in (("mean_difference", "-"), ("lower_limit", "--"), ("upper_limit", "--")):
            if (estimate := figures.get(Statistic(comparison, name))) and estimate.value is not None:
                axes.axhline(estimate.value, color=BROWN, linewidth=0.9, linestyle=style)
        axes.set(xlabel=f"Mean of the two{self._axis_unit}", ylabel=f"{label} (points)")
        return self._encode(axes)

    def plot_confusion(self, cutoff: float) -> bytes | None:
        if self.report.main_cohort.panel.has_algorithm:
            rater = RATER_LABELS[self.report.main_kind]
            names, labels = (
                ("tp", "fp", "fn", "tn"),
                (REFERENCE_LABELS[self._comparisons[1]].capitalize(), rater),
            )
            counts = [self._get_value(self._comparisons[1], name, cutoff) for name in names]
        else:
            names = ("pairs_both_positive", "pairs_split", "", "pairs_both_negative")
            labels = ("The lower call of a pair of readers", "The higher call")
            counts = [self._get_value(Comparison.READERS, name, cutoff) for name in names]
        if counts[0] is None:
            return None
        table = np.array(counts, dtype=float).reshape(2, 2)
        intensities = table / np.nanmax(table)
        axes = create_axes(WIDE_INCHES)
        axes.imshow(intensities, cmap="Blues", vmin=-0.1, vmax=1.2, aspect="auto")
        for row, column in np.argwhere(~np.isnan(table)):
            color = "white" if intensities[row, column] > 0.6 else TEXT_COLOR
            axes.text(
                column, row, f"{table[row, column]:,.0f}", ha="center", va="center", size=14, color=color
            )
        calls = [f"{sign} {cutoff:g}{self.report.assay.primary_measure.suffix}" for sign in "≥<"]
        axes.set(xticks=[0, 1], yticks=[0, 1], xticklabels=calls, yticklabels=calls)
        axes.set(xlabel=labels[0], ylabel=labels[1], frame_on=False)
        axes.tick_params(length=0)
        return self._encode(axes)

    def plot_onest(self, cutoff: float) -> bytes | None:
        panel = self.report.main_cohort.panel
        if len(panel.readers) < 3 or self._get_value(Comparison.READERS, "onest", cutoff) is None:
            return None
        curve = compute_onest_curve(compute_reader_calls(panel, cutoff))
        axes = create_axes(WIDE_INCHES)
        axes.plot(np.arange(len(curve)) + 2, curve, color=BLUE, marker="o", markersize=3, clip_on=False)
        axes.set(ylim=(0, 100), xlabel="Number of readers", ylabel="All make one call (%)")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.grid(axis="y", color="#e3e8ed")
        return self._encode(axes)

    @property
    def main(self) -> bytes | None:
        return self.scatter or self.plot_confusion(self.report.assay.scale.cutoffs[0])

    @property
    def _comparisons(self) -> tuple[Comparison, Comparison]:
        return get_reference_comparisons(self.report.main_cohort.panel)

    @property
    def _axis_unit(self) -> str:
        return f" ({unit})" if (unit := self.report.assay.primary_measure.unit) else ""

    @property
    def _axis_labels(self) -> tuple[str, str]:
        if self.report.main_cohort.panel.has_algorithm:
            prefix = "Reviewed " if self.report.main_kind is ScoreKind.REVIEWED else ""
            reference = REFERENCE_LABELS[self._comparisons[0]].capitalize()
            return prefix + self.report.assay.primary_measure.label, reference
        return "One reader", "Other readers' mean"

    @cached_property
    def _pairs(self) -> FloatArray | None:
        """One row per point: the tested value and its reference."""
        panel = self.report.main_cohort.panel
        comparison = self._comparisons[0] if panel.has_algorithm else Comparison.READERS
        if self._get_value(comparison, "icc_2_1") is None:
            return None
        if panel.consensus is not None and comparison is Comparison.ALGORITHM_VS_CONSENSUS:
            panel = panel.consensus
        if panel.has_algorithm:
            return select_complete_slides(np.column_stack([panel.algorithm, compute_reader_mean(panel)]))
        panel = select_numeric_readers(panel)
        others = [compute_reader_mean(exclude_reader(panel, reader)) for reader in range(len(panel.readers))]
        return select_complete_slides(np.column_stack([panel.numbers.T.ravel(), np.ravel(others)]))

    def _get_value(self, comparison: Comparison, name: str, cutoff: float | None = None) -> float | None:
        estimate = self.report.main_figures.get(Statistic(comparison, name, cutoff))
        return estimate.value if estimate else None

    def _encode(self, axes: Axes) -> bytes:
        return encode_plot_png(axes, self.report.is_synthetic)


def _plot_points(axes: Axes, x: FloatArray, y: FloatArray) -> None:
    log_count = np.log10(len(x))
    size, opacity = np.interp(log_count, [1.5, 4], [5, 2]), np.interp(log_count, [1.5, 4.5], [0.8, 0.12])
    axes.plot(x, y, "o", color=BLUE, markersize=float(size), alpha=float(opacity), markeredgewidth=0)
