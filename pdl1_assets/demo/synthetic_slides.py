"""Synthetic H-DAB slides with known cells and scores. They share no code with the detector's training."""

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from numpy.random import Generator

from pdl1_assets.analysis.cells.tps import rank_by_area, select_ranked_cells
from pdl1_assets.demo.cell_layout import (
    MAP_UM,
    CellKind,
    SyntheticCells,
    generate_smooth_noise,
    generate_tissue_depth,
    scatter_cells,
)
from pdl1_assets.demo.rendering import Palette, render_slide
from pdl1_assets.domain.arrays import BoolArray, FloatArray, RgbArray
from pdl1_assets.domain.cells import TpsConfig

__all__ = [
    "DEFAULT_PALETTE",
    "PALE_PALETTE",
    "CellKind",
    "Palette",
    "SyntheticCells",
    "SyntheticSlide",
    "generate_breast_slide",
    "generate_carcinoma_slide",
    "generate_lymphoma_slide",
]

DEFAULT_PALETTE = Palette()
PALE_PALETTE = Palette(counterstain=0.55)
_CELL_MARGIN_UM = 7


@dataclass(frozen=True)
class SyntheticSlide:
    rgb: RgbArray
    mpp: float
    truth: float
    """The true score; NaN for a lymphoma with too few cells to have one."""
    cells: SyntheticCells
    tissue_mm2: float


def _sample_at_cells(values: FloatArray, cells: SyntheticCells) -> FloatArray:
    return np.asarray(values[(cells.y_um / MAP_UM).astype(int), (cells.x_um / MAP_UM).astype(int)])


def _compute_area_mm2(depth: FloatArray) -> float:
    return float((depth > 0).sum() * (MAP_UM / 1000) ** 2)


def _select_patchy_cells(
    rng: Generator, cells: SyntheticCells, candidates: BoolArray, percent: float, side_um: int
) -> BoolArray:
    """Select `percent` of `candidates` in patches, with single cells that differ from their neighbours."""
    expression = _sample_at_cells(generate_smooth_noise(rng, side_um, 160), cells)
    expression = expression + 0.6 * rng.standard_normal(len(cells))
    ranked = np.flatnonzero(candidates)[np.argsort(-expression[candidates])]
    return np.isin(np.arange(len(cells)), ranked[: round(len(ranked) * percent / 100)])


def _sample_membrane_dab(rng: Generator, stained: BoolArray) -> FloatArray:
    return np.asarray(stained * (0.85 * rng.lognormal(0, 0.3, len(stained))).clip(0.45, 1.8))


def generate_lymphoma_slide(
    tps: float, seed: int, mpp: float = 0.5, side_um: int = 1120, palette: Palette = DEFAULT_PALETTE
) -> SyntheticSlide:
    """Sheets of large tumour cells, tps percent of them with membrane stain, among small lymphocytes.

    The few macrophages are stained as well, unless tps is 0. The truth is the known cells' TPS*.
    A seed gives the same tissue at every pixel size.
    """
    if not 0 <= tps <= 100:
        raise ValueError(f"A TPS runs from 0 to 100, not to {tps}.")
    rng = np.random.default_rng(seed)
    depth = generate_tissue_depth(rng, side_um)
    inside = depth > _CELL_MARGIN_UM
    septa = np.abs(generate_smooth_noise(rng, side_um, 330)) < 0.05
    cells = scatter_cells(
        rng,
        {
            CellKind.MACROPHAGE: 60.0 * inside,
            CellKind.TUMOUR: 90_000.0 * (inside & ~septa),
            CellKind.FIBROBLAST: 1_500.0 * (inside & septa),
            CellKind.LYMPHOCYTE: 22_000 * inside * np.exp(0.6 * generate_smooth_noise(rng, side_um, 150)),
        },
    )

    stained = _select_patchy_cells(rng, cells, cells.kind == CellKind.TUMOUR, tps, side_um)
    stained |= (cells.kind == CellKind.MACROPHAGE) & (tps > 0)
    membrane_dab = _sample_membrane_dab(rng, stained)

    rgb = render_slide(
        rng, cells, depth, membrane_dab, np.zeros(len(cells)), round(side_um / mpp), mpp, palette
    )
    counted = select_ranked_cells(cells.area_um2, rank_by_area(cells.area_um2), TpsConfig())
    truth = 100 * int(stained[counted].sum()) / len(counted) if len(counted) else math.nan
    stained_cells = replace(cells, stained=stained)
    return SyntheticSlide(rgb, mpp, truth, stained_cells, _compute_area_mm2(depth))


def generate_carcinoma_slide(
    tps: float,
    seed: int,
    mpp: float = 0.5,
    side_um: int = 800,
    palette: Palette = DEFAULT_PALETTE,
    macrophages_per_mm2: float = 900,
    measure: Literal["tps", "cps"] = "tps",
) -> SyntheticSlide:
    """Nests of tumour cells, `tps` percent with membrane stain, in stroma whose macrophages are stained.

    The truth is `measure` of the known cells. Every macrophage lies close enough to a nest to count in CPS.
    """
    if not 0 <= tps <= 100:
        raise ValueError(f"A TPS runs from 0 to 100, not to {tps}.")
    rng = np.random.default_rng(seed)
    depth = generate_tissue_depth(rng, side_um)
    inside = depth > _CELL_MARGIN_UM
    nests = generate_smooth_noise(rng, side_um, 130) > 0
    stroma, infiltrate = inside & ~nests, np.exp(0.8 * generate_smooth_noise(rng, side_um, 110))
    cells = scatter_cells(
        rng,
        {
            CellKind.TUMOUR: 60_000.0 * (inside & nests),
            CellKind.MACROPHAGE: macrophages_per_mm2 * stroma * infiltrate,
            CellKind.FIBROBLAST: 1_200.0 * stroma,
            CellKind.LYMPHOCYTE: 3_000 * stroma * infiltrate,
        },
    )

    is_tumour = cells.kind == CellKind.TUMOUR
    stained = _select_patchy_cells(rng, cells, is_tumour, tps, side_um) | (cells.kind == CellKind.MACROPHAGE)
    membrane_dab = _sample_membrane_dab(rng, stained)
    rgb = render_slide(
        rng, cells, depth, membrane_dab, np.zeros(len(cells)), round(side_um / mpp), mpp, palette
    )
    counted = stained if measure == "cps" else stained & is_tumour
    truth = min(100, 100 * int(counted.sum()) / int(is_tumour.sum()))
    return SyntheticSlide(rgb, mpp, truth, replace(cells, stained=stained), _compute_area_mm2(depth))


def generate_breast_slide(
    ic: float, seed: int, mpp: float = 1.0, side_um: int = 2048, palette: Palette = PALE_PALETTE
) -> SyntheticSlide:
    """Nests of unstained tumour in stroma, whose immune cells carry SP142's dotted stain.

    The truth is the percentage of the tissue that stained cells occupy: ic, up to about 25%.
    """
    if not 0 <= ic <= 100:
        raise ValueError(f"An IC score runs from 0 to 100, not to {ic}.")
    rng = np.random.default_rng(seed)
    depth = generate_tissue_depth(rng, side_um)
    inside = depth > _CELL_MARGIN_UM
    nests = generate_smooth_noise(rng, side_um, 130) > 0.25
    infiltrate = generate_smooth_noise(rng, side_um, 110)
    aggregates = inside & ~nests & (infiltrate >= np.quantile(infiltrate, max(0, 0.95 - ic / 25)))
    cells = scatter_cells(
        rng,
        {
            CellKind.TUMOUR: 25_000.0 * (inside & nests),
            CellKind.LYMPHOCYTE: 60_000.0 * aggregates + 400 * inside,
            CellKind.FIBROBLAST: 900.0 * (inside & ~nests),
        },
    )

    immune = np.flatnonzero(cells.kind == CellKind.LYMPHOCYTE)
    immune = immune[
        np.argsort(-(_sample_at_cells(infiltrate, cells)[immune] + rng.normal(0, 0.3, len(immune))))
    ]
    body_mm2 = math.pi * ((cells.radius_um + cells.cytoplasm_um)[immune] / 1000) ** 2
    area_percent = 100 * body_mm2 / _compute_area_mm2(depth)
    is_selected = np.cumsum(area_percent) - area_percent / 2 < ic
    stained = np.isin(np.arange(len(cells)), immune[is_selected])
    punctate_dab = stained * 0.8 * rng.lognormal(0, 0.25, len(cells))

    rgb = render_slide(
        rng, cells, depth, np.zeros(len(cells)), punctate_dab, round(side_um / mpp), mpp, palette
    )
    stained_cells = replace(cells, stained=stained)
    return SyntheticSlide(
        rgb, mpp, float(area_percent[is_selected].sum()), stained_cells, _compute_area_mm2(depth)
    )
