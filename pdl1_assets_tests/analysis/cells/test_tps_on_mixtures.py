"""TPS* against the true tumour TPS, on synthetic mixes of tumour cells, lymphocytes and macrophages."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cell_scoring import SCALE, make_cells, score_cells, select_cells
from benchmarks.tps_bias import MIXES, simulate_mixture
from pdl1_assets.analysis.cells.calibration import ParameterGrid, calibrate_tps
from pdl1_assets.assays.loader import load_assay
from pdl1_assets.domain.cells import TpsConfig

CORRECTED, PUBLISHED = TpsConfig(), TpsConfig(method="published")
USUAL = MIXES["usual"]


def compute_score(cells, config):
    return score_cells(cells, config).value


@pytest.mark.parametrize("count", [3200, 5000, 10_000, 300_000])
def test_the_default_is_near_the_truth_at_any_size(count):
    cells, truth = simulate_mixture(USUAL, count, tps=60, seed=1)
    assert compute_score(cells, CORRECTED) == pytest.approx(truth, abs=5)


def test_published_method_underestimates_a_small_specimen():
    cells, truth = simulate_mixture(USUAL, 3200, tps=60, seed=1)
    assert compute_score(cells, PUBLISHED) < truth - 15


@pytest.mark.parametrize("count", [10_000, 30_000, 50_000])
def test_the_validated_k_is_kept_where_it_holds(count):
    cells, _ = simulate_mixture(USUAL, count, tps=60, seed=2)
    assert np.array_equal(select_cells(cells, CORRECTED), select_cells(cells, PUBLISHED))


@given(st.integers(3200, 9000), st.sampled_from([0, 1, 30, 100]), st.sampled_from([CORRECTED, PUBLISHED]))
def test_interval_contains_the_score_and_has_a_width(count, tps, config):
    cells, _ = simulate_mixture(USUAL, count, tps, seed=count)
    result = score_cells(cells, config)
    assert 0 <= result.ci_low <= result.value <= result.ci_high <= 100
    assert result.ci_low < result.ci_high


def test_a_category_that_depends_on_the_stain_threshold_is_borderline():
    cells, _ = simulate_mixture(USUAL, 10_000, tps=30, seed=3)
    fractions = cells.brown_fraction
    firm = score_cells(replace(cells, brown_fraction_low=fractions, brown_fraction_high=fractions))
    faint = score_cells(replace(cells, brown_fraction_low=0 * fractions, brown_fraction_high=fractions))
    assert firm == score_cells(cells)
    assert (firm.borderline, faint.borderline) == (False, True)
    assert (faint.value, faint.ci_low, faint.ci_high) == (firm.value, 0, firm.ci_high)


@pytest.mark.parametrize(("readers_t", "is_better"), [(0.4, True), (CORRECTED.t, False)])
def test_calibration_recovers_the_readers_rule(readers_t, is_better):
    rng, grid = np.random.default_rng(0), ParameterGrid.from_config(CORRECTED)
    areas = np.sort(rng.uniform(30, 90, 5000))[::-1]
    browns = [rng.beta(rng.uniform(0.2, 2), 2, len(areas)) for _ in range(15)]
    readers = np.array([compute_score(make_cells(areas, brown), TpsConfig(t=readers_t)) for brown in browns])
    scores = np.array([grid.compute_scores(areas, brown) for brown in browns])
    found = calibrate_tps(grid, scores, readers, list("abcdefghijklmno"), load_assay("22c3-dlbcl").scale)
    assert (found.best_config, found.is_better) == (TpsConfig(t=readers_t), is_better)
    assert found.cross_validated.mean_error == 0


@pytest.mark.parametrize(("tps", "count"), [(2, 5000), (2, 40_000), (44, 40_000)])
def test_a_category_that_macrophages_decide_is_borderline(tps, count):
    cells, truth = simulate_mixture(MIXES["many macrophages"], count, tps, seed=1)
    score, published = score_cells(cells), score_cells(cells, PUBLISHED)
    assert score.category != SCALE.get_category(truth) == SCALE.get_category(score.ci_low)
    assert score.borderline
    assert "macrophages" in score.reason
    assert published.reason is None
    assert published.ci_low > score.ci_low


def test_stained_tumour_among_the_excluded_cells_is_borderline():
    cells, _ = simulate_mixture(USUAL, 20_000, tps=10, seed=1)
    in_nodule = (cells.x_um < 0.08 * cells.x_um.max()) & (cells.area_um2 > 36)
    cells = replace(
        cells,
        area_um2=cells.area_um2 * (1 + in_nodule),
        brown_fraction=np.maximum(cells.brown_fraction, in_nodule),
    )
    score = score_cells(cells)
    assert score.value < 50 < score.ci_high
    assert "largest cells" in score.reason
