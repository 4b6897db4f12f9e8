"""Drawn outlines and undeclared tissue pieces, by both routes, on synthetic slides."""

from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.cell_scoring import SCALE, make_cells
from pdl1_assets.analysis.cells.counting import classify_cells, get_cells_in_roi
from pdl1_assets.analysis.cells.tps_score import compute_tps_star_score
from pdl1_assets.analysis.tissue.immune_cells import estimate_ic
from pdl1_assets.analysis.tissue.pieces import count_influential_pieces
from pdl1_assets.analysis.tissue.roi import rasterize_annotations, select_roi
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
from pdl1_assets.domain.assay import Scale
from pdl1_assets.domain.cells import TpsConfig
from pdl1_assets.domain.regions import AnnotatedRegion, AnnotatedTiles, ControlTissueConfig
from pdl1_assets.domain.scores import Roi
from pdl1_assets.domain.slides import SlideMetadata
from pdl1_assets.domain.tissue import DabConfig, IcConfig, StainModel
from pdl1_assets.formats.roi_export import get_roi_outline
from pdl1_assets.store.records import read_record, write_record

IC_SCALE = Scale(cutoffs=(1,), categories=("negative", "positive"))
METADATA = SlideMetadata(1187, 1187, 0.2527, "", "")
IMAGE_SHAPE = (300, 300, 3)


def make_drawn_roi(**outlines_px):
    drawn = rasterize_annotations(
        [AnnotatedRegion(role, role, outline) for role, outline in outlines_px.items()], METADATA
    )
    return select_roi(np.ones((5, 5), bool), drawn, ControlTissueConfig(), IMAGE_SHAPE)


@given(st.integers(0, 10_000))
def test_cells_pixels_area_and_export_follow_the_outline(seed):
    rng = np.random.default_rng(seed)
    tumor, exclusion = (shapely.MultiPoint(rng.uniform(0, 1187, (n, 2))).convex_hull for n in (9, 3))
    expected = shapely.transform(tumor - exclusion, lambda points: points * METADATA.mpp)
    roi = make_drawn_roi(tumor=tumor, exclude=exclusion)
    y_um, x_um = np.mgrid[20:300, 7:290] + 0.5
    expected_pixels = shapely.intersects_xy(expected, x_um, y_um)
    cells = replace(make_cells(x_um.ravel(), x_um.ravel()), x_um=x_um.ravel(), y_um=y_um.ravel())
    pixels = RoiGeometry.from_roi(roi).rasterize_window(np.s_[20:300, 7:290])
    assert np.array_equal(get_cells_in_roi(cells, roi), pixels.ravel())
    assert np.count_nonzero(pixels != expected_pixels) <= 3
    assert roi.area_mm2 == pytest.approx(expected.area / 1e6, abs=1e-6)

    imported = make_drawn_roi(tumor=get_roi_outline(roi, METADATA))
    assert np.array_equal(RoiGeometry.from_roi(imported).rasterize_window(np.s_[20:300, 7:290]), pixels)


def test_ic_uses_only_the_pixels_inside_the_outline(tmp_path):
    rgb = np.full(IMAGE_SHAPE, (190, 190, 215), np.uint8)
    rgb[:, 104:] = (130, 80, 40)

    def compute_percent(left_um, right_um):
        roi = make_drawn_roi(tumor=shapely.box(*np.divide((left_um, 10, right_um, 250), METADATA.mpp)))
        write_record(tmp_path / "roi.npz", roi)
        geometry = RoiGeometry.from_roi(read_record(tmp_path / "roi.npz", Roi))
        return estimate_ic(
            rgb, geometry, StainModel((240, 240, 240)), DabConfig(), IcConfig(grow_um=0)
        ).percent

    assert [compute_percent(10, 104), compute_percent(74, 114), compute_percent(104, 120)] == [0, 25, 100]


def test_an_exclusion_of_everything_leaves_an_empty_roi():
    roi = make_drawn_roi(exclude=shapely.box(-9, -9, 2000, 2000))
    assert (roi.area_mm2, roi.tiles.any(), get_roi_outline(roi, METADATA).is_empty) == (0, False, True)


def make_slide(pieces):
    """Each piece is (row, column, side) in tiles, and its percentage. Returns the ROI and the percent map."""
    percent = np.full((400, 400), np.nan)
    for row, column, side, value in pieces:
        percent[row : row + side, column : column + side] = value
    return select_roi(~np.isnan(percent), AnnotatedTiles(), ControlTissueConfig(), (25_600, 25_600)), percent


def is_held_by_area(pieces, calls=None):
    roi, percent = make_slide(pieces)

    def compute_percent(tiles):
        if calls is not None:
            calls.append(1)
        return percent[tiles].mean()

    return (
        count_influential_pieces(roi, IC_SCALE.get_category(np.nanmean(percent)), compute_percent, IC_SCALE)
        > 0
    )


def is_held_by_cells(pieces):
    roi, percent = make_slide(pieces)
    rng = np.random.default_rng(0)
    rows, columns = (indices.repeat(17) for indices in np.nonzero(roi.mask))
    cells = make_cells(
        rng.uniform(40, 80, len(rows)), 1.0 * (rng.random(len(rows)) < percent[rows, columns] / 100)
    )
    cells = replace(cells, x_um=64 * columns + 32.0, y_um=64 * rows + 32.0)
    return (
        compute_tps_star_score(
            cells, classify_cells(cells, roi, TpsConfig()), roi, TpsConfig(), SCALE
        ).deciding_pieces
        > 0
    )


def make_grid(side_count, pitch, side, value):
    return [(pitch * i, pitch * j, side, value) for i in range(side_count) for j in range(side_count)]


@pytest.mark.parametrize("is_held", [is_held_by_area, is_held_by_cells])
@pytest.mark.parametrize(
    ("pieces", "expected"),
    [
        pytest.param([(0, 0, 15, 90), (0, 40, 20, 0), (0, 90, 15, 90)], True, id="two controls"),
        pytest.param([(0, 0, 15, 90), (0, 27, 20, 0)], True, id="control at 0.8 mm"),
        pytest.param([(0, 0, 25, 97), (0, 50, 3, 0)], True, id="150-cell biopsy"),
        pytest.param([*[(30 * i, 0, 12, 90) for i in range(6)], (70, 26, 12, 0)], True, id="row of controls"),
        pytest.param([*make_grid(4, 18, 8, 90), (0, 150, 12, 0)], True, id="block of controls"),
        pytest.param([*make_grid(3, 30, 8, 0), (0, 99, 14, 90), (99, 0, 14, 90)], True, id="fragments"),
        pytest.param(make_grid(3, 30, 8, 90), False, id="fragments that agree"),
        pytest.param([(0, 0, 20, 90), (0, 24, 10, 0)], False, id="adjacent fragment"),
        pytest.param([(0, 0, 70, 90), (0, 99, 2, 0)], False, id="debris"),
        pytest.param([*make_grid(4, 20, 8, 90), (0, 0, 8, 0), (20, 40, 8, 0)], False, id="heterogeneous"),
    ],
)
def test_pieces_hold_the_slide_if_plausible_controls_change_the_category(is_held, pieces, expected):
    assert is_held(pieces) == expected


@given(
    st.lists(st.tuples(st.integers(4, 12), st.sampled_from([0, 0.3, 0.7, 1.3, 9])), min_size=2, max_size=10)
)
def test_no_set_of_four_controls_is_missed(sides_and_percents):
    pieces = [(30 * (i // 3), 30 * (i % 3), *piece) for i, piece in enumerate(sides_and_percents)]
    categories = {
        sum(side**2 * (value - 1.0) for _, _, side, value in kept) > 0
        for size in range(max(1, len(pieces) - 4), len(pieces) + 1)
        for kept in combinations(pieces, size)
        if abs(sum(side**2 * (value - 1.0) for _, _, side, value in kept)) > 1e-6
    }
    assert len(categories) < 2 or is_held_by_area(pieces)


def test_the_search_is_bounded_for_hundreds_of_pieces():
    calls = []
    assert not is_held_by_area(make_grid(18, 22, 6, 20), calls)
    assert 0 < len(calls) < 1000
