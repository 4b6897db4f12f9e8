"""The TPS* explanation image: the counted cells' positions, a nuclear area histogram and the counts."""

from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from pdl1_assets.analysis.cells.counting import CellCalls
from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.cells import Cells, TpsConfig
from pdl1_assets.domain.scores import Score, format_interval, format_rounded_down
from pdl1_assets.domain.tissue import SlidePixels
from pdl1_assets.reports.previews import GREEN, MAGENTA, PREVIEW_SIZE_PX, Rgb, render_counted_preview

# Drawn without matplotlib, whose import alone would double the time of a rescore.
_TEXT_COLOR, _GREY = (28, 39, 51), (185, 192, 200)
_MARGIN, _LINE_HEIGHT = 10, 21
_BINS, _BIN_PX, _PLOT_HEIGHT = 80, 5, 150
_TABLE_LEFT = _MARGIN + _BINS * _BIN_PX + 34


def render_explanation(
    pixels: SlidePixels,
    cells: Cells,
    calls: CellCalls,
    config: TpsConfig,
    score: Score,
    heading: Sequence[str] = (),
) -> RgbArray:
    lines = [*heading, _format_headline(score)]
    header = Image.new("RGB", (PREVIEW_SIZE_PX, len(lines) * _LINE_HEIGHT + 2 * _MARGIN), "white")
    for index, line in enumerate(lines):
        _draw_text(ImageDraw.Draw(header), _MARGIN, _MARGIN + index * _LINE_HEIGHT, line, size=16)
    footer = Image.new("RGB", (PREVIEW_SIZE_PX, _PLOT_HEIGHT + 4 * _LINE_HEIGHT), "white")
    if len(calls.ranked):
        _draw_areas(ImageDraw.Draw(footer), cells, calls)
    _draw_counts(ImageDraw.Draw(footer), calls, config)
    return np.vstack([np.asarray(header), render_counted_preview(pixels, cells, calls), np.asarray(footer)])


def _format_headline(score: Score) -> str:
    if score.value is None or score.ci_low is None or score.ci_high is None:
        return f"No TPS*. {score.reason}"
    interval = format_interval(score.ci_low, score.ci_high)
    suffix = ", borderline" if score.borderline else ""
    return f"TPS* {format_rounded_down(score.value, 2)}% ({interval}): {score.category}{suffix}"


def _draw_areas(draw: ImageDraw.ImageDraw, cells: Cells, calls: CellCalls) -> None:
    """Draw a stacked histogram of nuclear areas. The last bin includes all larger nuclei."""
    largest = cells.area_um2[calls.ranked[len(calls.ranked) // 500]]
    tick_um2 = next((step for step in (10, 20, 30, 40, 50, 100) if 8 * step >= largest), 200)
    bins = np.minimum(cells.area_um2 * (_BINS / 8 / tick_um2), _BINS - 1).astype(np.intp)
    layers = [(calls.in_roi, _GREY), (calls.selected, GREEN), (calls.selected & calls.positive, MAGENTA)]
    counts = [np.bincount(bins[mask], minlength=_BINS) for mask, _ in layers]
    axis_y = _PLOT_HEIGHT + 2 * _LINE_HEIGHT - 6
    title = "Nuclei by area"
    if calls.selected.any():
        band = cells.area_um2[calls.selected]
        title += f". Counted: {band.min():.1f} to {band.max():.1f} um2"
    _draw_text(draw, _MARGIN, _MARGIN, title)
    for heights, (_, color) in zip(counts, layers, strict=True):
        for bin_index in np.flatnonzero(heights).tolist():
            left, top = (
                _MARGIN + bin_index * _BIN_PX,
                axis_y - _PLOT_HEIGHT * heights[bin_index] / counts[0].max(),
            )
            draw.rectangle((left, top, left + _BIN_PX - 2, axis_y), color)
    draw.line((_MARGIN, axis_y + 1, _MARGIN + _BINS * _BIN_PX, axis_y + 1), _TEXT_COLOR)
    for tick in range(9):
        x = _MARGIN + tick * _BINS * _BIN_PX // 8
        draw.line((x, axis_y + 1, x, axis_y + 5), _TEXT_COLOR)
        _draw_text(draw, x, axis_y + 7, str(tick * tick_um2), "ma", 12)
    _draw_text(draw, _MARGIN + _BINS * _BIN_PX // 2, axis_y + 24, "nuclear area, um2", "ma", 12)


def _draw_counts(draw: ImageDraw.ImageDraw, calls: CellCalls, config: TpsConfig) -> None:
    total, counted = len(calls.ranked), int(calls.selected.sum())
    positive = int((calls.selected & calls.positive).sum())
    rows: list[tuple[str, int, Rgb | None]] = [("Cells in the ROI", total, None)]
    if counted:
        larger = int(calls.selected[calls.ranked].argmax())
        rows += [
            ("Largest, set aside", larger, _GREY),
            ("Smaller, not counted", total - larger - counted, _GREY),
            ("Counted", counted, None),
            ("positive", positive, MAGENTA),
            ("negative", counted - positive, GREEN),
        ]
    for index, (name, count, color) in enumerate(rows):
        top = _MARGIN + index * (_LINE_HEIGHT + 4)
        if color:
            draw.rectangle((_TABLE_LEFT, top + 3, _TABLE_LEFT + 11, top + 14), color)
        _draw_text(draw, _TABLE_LEFT + (18 if color else 0), top, name)
        _draw_text(draw, PREVIEW_SIZE_PX - _MARGIN, top, f"{count:,}", "ra")
    settings = f"m = {config.m:g}, k = {config.k:,}, t = {config.t:g}; {config.method} band"
    _draw_text(draw, _TABLE_LEFT, _PLOT_HEIGHT + 2 * _LINE_HEIGHT, settings, size=12)


def _draw_text(
    draw: ImageDraw.ImageDraw, x: int, y: int, text: str, anchor: str = "la", size: int = 14
) -> None:
    draw.text((x, y), text, _TEXT_COLOR, ImageFont.load_default(size), anchor)
