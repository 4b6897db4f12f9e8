"""The summary of a calibration, and a plot of each parameter's effect."""

import io

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pdl1_assets.domain.agreement import MIN_CONCLUSIVE_SLIDE_COUNT
from pdl1_assets.domain.calibration import Calibration, CalibrationFit, ParameterEffect
from pdl1_assets.domain.cells import TpsConfig
from pdl1_assets.reports.plotting import BLUE, BROWN, GREY

COLUMNS = ["values", "mean error, points", "ICC(2,1), 95% CI", "same category"]
_PARAMETER_LABELS = {
    "m": "m, the fraction of largest nuclei excluded",
    "k": "k, the cells counted",
    "t": "t, the brown threshold",
}


def build_calibration_rows(calibration: Calibration) -> list[list[str]]:
    return [
        _build_fit_row(f"present: {_format_parameters(calibration.current_config)}", calibration.present),
        _build_fit_row("searched, cross-validated", calibration.cross_validated),
    ]


def format_calibration_conclusion(calibration: Calibration) -> str:
    basis = f"On {len(calibration.readers)} slides of {calibration.patients} patients"
    if len(calibration.readers) < MIN_CONCLUSIVE_SLIDE_COUNT:
        basis += f", too few for a conclusion ({MIN_CONCLUSIVE_SLIDE_COUNT} are needed)"
    if calibration.is_better:
        best = _format_parameters(calibration.best_config)
        return f"{basis}, {best} agree better with the readers than the present values."
    return f"{basis}, the search finds nothing clearly better than the present values. Keep them."


def plot_parameter_effects(calibration: Calibration, synthetic: bool) -> bytes:
    figure = Figure(figsize=(11, 3.6), layout="constrained")
    panels = figure.subplots(1, 3, sharey=True)
    for axes, effect in zip(panels, calibration.effects, strict=True):
        _plot_effect(axes, effect, calibration)
    panels[0].set(ylabel="mean error, points", ylim=(0, None))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    title = f"Each parameter's effect on {len(calibration.readers)} slides, with the other two at their best"
    figure.suptitle(f"SYNTHETIC. {title}" if synthetic else title, x=0.01, ha="left")
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=120, metadata={"Software": None})
    return buffer.getvalue()


def _plot_effect(axes: Axes, effect: ParameterEffect, calibration: Calibration) -> None:
    axes.plot(
        effect.values,
        effect.mean_errors,
        "o-",
        color=BLUE,
        markersize=4,
        label="all slides, not cross-validated",
    )
    axes.axvline(
        getattr(calibration.current_config, effect.parameter),
        color=GREY,
        linewidth=3,
        zorder=0,
        label="present",
    )
    axes.axvline(
        getattr(calibration.best_config, effect.parameter), color=BROWN, linestyle="--", label="best"
    )
    axes.set_xlabel(_PARAMETER_LABELS[effect.parameter])
    axes.spines[["top", "right"]].set_visible(False)


def _format_parameters(config: TpsConfig) -> str:
    return f"m = {config.m:g}, k = {config.k}, t = {config.t:g}"


def _build_fit_row(name: str, fit: CalibrationFit) -> list[str]:
    icc = fit.icc_2_1
    interval = "" if icc.ci_low is None else f" ({icc.ci_low:.3f} to {icc.ci_high:.3f})"
    icc_text = str(icc.reason) if icc.value is None else f"{icc.value:.3f}{interval}"
    return [name, f"{fit.mean_error:.2f}", icc_text, f"{fit.same_category:.0f}%"]
