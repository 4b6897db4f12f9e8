"""Levey-Jennings charts of an assay's controls: a panel for each scanner and control."""

import io
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from pdl1_assets.domain.assay import Assay
from pdl1_assets.domain.controls import ControlRun
from pdl1_assets.domain.names import fold_name
from pdl1_assets.reports.plotting import BLUE, BROWN, GREY, TEXT_COLOR

MAX_RUNS, MAX_PANELS = 40, 12
RED = "#b3261e"
MARKERS = {"passed": ("o", BLUE), "failed": ("X", RED), "overridden": ("D", BROWN), "awaited": ("s", GREY)}
STYLE = {"font.size": 8.5, "axes.labelcolor": TEXT_COLOR, "axes.edgecolor": GREY, "text.parse_math": False}


def plot_control_chart(
    runs: Sequence[ControlRun], assay: Assay, *, batch: str | None = None, image_format: str = "png"
) -> bytes | None:
    """Plot `runs` (oldest first), or only the panels with `batch`, highlighted. None if there is no panel."""
    series = defaultdict(list)
    for run in runs:
        if run.strength is not None and run.verdict in MARKERS:
            series[run.scanner, run.control_role, fold_name(run.control_lot)].append(run)
    panels = [
        panel_runs for series_runs in series.values() if (panel_runs := _select_runs(series_runs, batch))
    ]
    panels = sorted(panels, key=lambda panel_runs: panel_runs[-1].registered_at)[-MAX_PANELS:]
    panels.sort(key=lambda panel_runs: (panel_runs[0].scanner, panel_runs[0].control_role == "negative"))
    if not panels:
        return None
    buffer = io.BytesIO()
    with rc_context(STYLE):  # type: ignore[arg-type]
        figure = Figure(figsize=(8, 0.3 + 2.5 * len(panels)), layout="constrained")
        figure.suptitle(f"Controls of {assay.name}{' (SYNTHETIC)' if assay.synthetic else ''}", weight="bold")
        for axes, panel_runs in zip(figure.subplots(len(panels), squeeze=False)[:, 0], panels, strict=True):
            _draw_panel(axes, panel_runs, assay, batch)
        figure.savefig(buffer, format=image_format, dpi=150)
    return buffer.getvalue()


def _select_runs(runs: list[ControlRun], batch: str | None) -> list[ControlRun]:
    if batch is None:
        return runs[-MAX_RUNS:]
    batch_indices = [index for index, run in enumerate(runs) if _is_in_batch(run, batch)]
    return runs[: batch_indices[-1] + MAX_RUNS // 4][-MAX_RUNS:] if batch_indices else []


def _is_in_batch(run: ControlRun, batch: str | None) -> bool:
    return batch is not None and fold_name(run.batch) == fold_name(batch)


def _draw_panel(axes: Axes, runs: list[ControlRun], assay: Assay, batch: str | None) -> None:
    first, edges = runs[0], np.arange(len(runs) + 1) - 0.5
    if first.control_role == "positive":
        values = np.array([run.strength for run in runs])
        baseline, sd = np.array([(run.baseline, run.baseline_sd) for run in runs], float).T
        for width in (3, 2) if np.isfinite(sd).any() else ():
            low, high = baseline - width * sd, baseline + width * sd
            label, opacity = f"within {width} SD", 0.5 / width**1.5
            axes.stairs(high, edges, baseline=low, fill=True, color=GREY, alpha=opacity, label=label)
        axes.stairs(baseline, edges, baseline=None, color=TEXT_COLOR, linewidth=0.8, label="baseline")
        limit = baseline * assay.control_limits.min_share_of_baseline
        axes.set_ylabel("Strength (DAB optical density)")
    else:
        values = np.array([run.stained_percent for run in runs])
        limit = np.full(len(runs), assay.control_limits.max_negative_percent)
        axes.set_ylabel("Stained area (%)")
    axes.stairs(limit, edges, baseline=None, color=RED, linewidth=0.8, linestyle="--", label="limit")
    axes.plot(values, color=GREY, linewidth=0.8)
    for status, (marker, color) in MARKERS.items():
        if indices := [index for index, run in enumerate(runs) if run.verdict == status]:
            axes.plot(indices, values[indices], marker, color=color, label=status, clip_on=False)
    names = [f"{(run.batch or run.slide)[:18]}\n{run.registered_at:%Y-%m-%d}" for run in runs]
    is_crowded = len(runs) > 7
    names = [name.replace("\n", " ") for name in names] if is_crowded else names
    axes.set_xticks(range(len(runs)), names, rotation=90 * is_crowded, size=6.5 if is_crowded else 8)
    for index in (index for index, run in enumerate(runs) if _is_in_batch(run, batch)):
        axes.axvspan(index - 0.5, index + 0.5, color=BLUE, alpha=0.08, linewidth=0)
    lot = f", lot {first.control_lot[:30]}" if first.control_lot else ""
    axes.set_title(f"Scanner {first.scanner[:40]}: {first.control_role} control{lot}", loc="left", size=9)
    axes.set(xlim=edges[[0, -1]], ylim=(0, 1.15 * axes.get_ylim()[1]))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
