"""TPS* against the true tumour TPS on synthetic mixes of cells, from 3,200 to a million."""

from dataclasses import dataclass

import numpy as np

from benchmarks.cell_scoring import score_cells
from pdl1_assets.cli.printing import print_table
from pdl1_assets.domain.cells import OUTLINE_RAYS, Cells, TpsConfig

CELL_COUNTS = (3200, 5000, 10_000, 30_000, 100_000, 300_000, 1_000_000)
SEEDS = range(100, 105)
UM2_PER_CELL = 150
STAINED_LYMPHOCYTES, STAINED_MACROPHAGES = 0.03, 0.8


@dataclass(frozen=True)
class Mix:
    """Tumour cells, lymphocytes and macrophages."""

    fractions: tuple[float, float, float]
    median_um2: tuple[float, float, float] = (55, 22, 100)
    log_sd: tuple[float, float, float] = (0.25, 0.2, 0.25)


MIXES = {
    "usual": Mix((0.5, 0.47, 0.03)),
    "few tumour cells": Mix((0.2, 0.77, 0.03)),
    "many macrophages": Mix((0.5, 0.4, 0.1)),
    "small tumour nuclei": Mix((0.5, 0.47, 0.03), median_um2=(38, 22, 100)),
}


def simulate_mixture(mix: Mix, count: int, tps: float, seed: int) -> tuple[Cells, float]:
    """Return simulated cells, and the percentage of the tumour cells that are stained."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(3, count, p=mix.fractions)
    area = np.take(mix.median_um2, kind) * rng.lognormal(0, np.take(mix.log_sd, kind))
    is_stained = rng.random(count) < np.take([tps / 100, STAINED_LYMPHOCYTES, STAINED_MACROPHAGES], kind)
    x, y = rng.uniform(0, np.sqrt(count * UM2_PER_CELL), (2, count))
    outlines = np.broadcast_to(np.sqrt(area / np.pi)[:, None], (count, OUTLINE_RAYS))
    return Cells(x, y, area, is_stained.astype(float), outlines), 100 * float(is_stained[kind == 0].mean())


def compute_errors(mix: Mix, count: int, tps: float) -> tuple[float, float, float]:
    """Return the mean errors of the published and default methods, and the default's interval coverage."""
    rows = []
    for seed in SEEDS:
        cells, truth = simulate_mixture(mix, count, tps, seed)
        published, default = (
            score_cells(cells, rule) for rule in (TpsConfig(method="published"), TpsConfig())
        )
        rows.append(
            [published.value - truth, default.value - truth, default.ci_low <= truth <= default.ci_high]
        )
    return tuple(np.mean(rows, axis=0))


def main() -> None:
    rows = []
    for name, mix in MIXES.items():
        for tps in (2, 60):
            results = np.array([compute_errors(mix, count, tps) for count in CELL_COUNTS])
            cells = [f"{published:+.0f} / {default:+.0f}" for published, default, _ in results]
            rows.append([name, tps, *cells, f"{results[:, 2].mean():.0%}"])
    print("Synthetic. The error in points, as published / by default.")
    print_table(["mix", "true TPS", *(f"{count:,}" for count in CELL_COUNTS), "interval holds it"], rows)
