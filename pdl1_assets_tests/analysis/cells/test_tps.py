import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cell_scoring import make_cells, score_cells, select_cells
from pdl1_assets.analysis.cells.tps import get_min_cell_count
from pdl1_assets.domain.cells import TpsConfig

configs = st.builds(
    TpsConfig,
    method=st.sampled_from(["corrected", "published"]),
    m=st.integers(0, 90).map(lambda percent: percent / 100),
    k=st.integers(1, 60),
)


def compute_score(area, brown, config):
    return score_cells(make_cells(area, brown), config).value


def select_by_area(area, config):
    return select_cells(make_cells(area, area), config)


def test_the_papers_rule_needs_about_3200_cells():
    assert get_min_cell_count(TpsConfig()) == 3191


def test_largest_cells_are_excluded_and_the_next_k_counted():
    area = np.array([10.0, 90, 30, 80, 50, 70, 20, 60, 40, 100])
    config = TpsConfig(m=0.2, k=4, t=0.25)
    assert sorted(area[select_by_area(area, config)]) == [50, 60, 70, 80]
    brown = np.select([area == 80, area == 70, area > 80, area < 50], [0.3, 0.25, 1, 1])
    assert compute_score(area, brown, config) == 25


def test_decimal_m_is_exact():
    selected = select_by_area(np.arange(100.0, 0, -1), TpsConfig(m=0.29, k=1))
    assert np.flatnonzero(selected).tolist() == [29]


@given(configs, st.integers(0, 300))
def test_exactly_k_cells_are_counted_once_there_are_enough(config, extra):
    area = np.random.default_rng(extra).random(get_min_cell_count(config) + extra)
    assert select_by_area(area, config).sum() == config.k
    assert compute_score(area, np.ones_like(area), config) == 100


@given(configs)
def test_too_few_cells_give_no_score(config):
    area = np.ones(get_min_cell_count(config) - 1)
    assert len(area) - len(area) * round(100 * config.m) // 100 < config.k
    assert compute_score(area, area, config) is None


@given(configs, st.integers(0, 1000))
def test_the_order_of_cells_does_not_matter(config, seed):
    rng = np.random.default_rng(seed)
    area, brown = rng.random((2, 800))
    order = rng.permutation(800)
    assert compute_score(area, brown, config) == compute_score(area[order], brown[order], config)


def test_ties_in_area_are_independent_of_position():
    upper_half = (np.arange(100_000) < 50_000).astype(float)
    assert compute_score(np.ones(100_000), upper_half, TpsConfig()) == pytest.approx(50, abs=3)


def test_scoring_and_naming_the_weights_load_no_heavy_library():
    code = (
        "import sys, pdl1_assets.analysis.cells.tps, pdl1_assets.store.networks;"
        "print(sorted({'torch', 'numba'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
