import numpy as np
import pytest
from scipy.spatial import KDTree

from pdl1_assets.analysis.blocks import ExecutionOptions, use_execution_options
from pdl1_assets.analysis.cells import detection
from pdl1_assets.analysis.cells.matching import match_centres
from pdl1_assets.analysis.cells.pipeline import CellPipeline, run_cell_pipeline
from pdl1_assets.demo.synthetic_slides import DEFAULT_PALETTE, generate_lymphoma_slide
from pdl1_assets.domain.cells import MembraneConfig, TpsConfig
from pdl1_assets.domain.tissue import DabConfig, StainModel, Tissue

TILE_PX = 128


@pytest.fixture(scope="module")
def slide():
    return generate_lymphoma_slide(50, seed=11, side_um=500)


@pytest.fixture
def detect_cells(nucleus_detector):
    def detect_on_tiles(image, mask=None):
        if mask is None:
            mask = np.ones([-(-side // TILE_PX) for side in image.shape[:2]], bool)
        tissue = Tissue(mask, np.zeros_like(mask), DEFAULT_PALETTE.glass)
        return run_cell_pipeline(
            image,
            image,
            tissue,
            StainModel(tissue.glass),
            CellPipeline(nucleus_detector),
            MembraneConfig(),
            DabConfig(),
        )

    return detect_on_tiles


def get_centres(cells):
    return np.column_stack([cells.x_um, cells.y_um])


def test_known_cells_are_detected_with_correct_position_and_area(slide, detect_cells):
    cells = detect_cells(slide.rgb)
    found, known = match_centres(get_centres(cells), get_centres(slide.cells))
    assert len(found) > 0.97 * max(len(cells), len(slide.cells))
    assert np.abs((get_centres(cells)[found] - get_centres(slide.cells)[known]).mean(axis=0)).max() < 0.15
    assert np.median(cells.area_um2[found] / slide.cells.area_um2[known]) == pytest.approx(1, abs=0.12)
    assert len(np.unique(cells.area_um2)) > 0.99 * len(cells)
    assert cells.radii_um.shape == (len(cells), 16)
    assert {values.dtype for values in vars(cells).values()} == {np.dtype(np.float32)}


def test_cells_on_block_borders_are_counted_once(slide, detect_cells, monkeypatch):
    monkeypatch.setattr(detection, "BLOCK_PX", 4096)
    single_block = detect_cells(slide.rgb)
    monkeypatch.setattr(detection, "BLOCK_PX", 128)
    many_blocks = detect_cells(slide.rgb)
    distance, same = KDTree(get_centres(single_block)).query(get_centres(many_blocks))
    assert sorted(same) == list(range(len(single_block)))
    assert distance.max() < 0.3
    assert many_blocks.area_um2 == pytest.approx(single_block.area_um2[same], rel=0.03)
    assert np.mean(many_blocks.brown_fraction == single_block.brown_fraction[same]) > 0.97
    assert (
        np.mean(
            (many_blocks.brown_fraction > TpsConfig().t)
            == (single_block.brown_fraction[same] > TpsConfig().t)
        )
        > 0.998
    )


def test_result_is_independent_of_thread_count(slide, detect_cells):
    with use_execution_options(ExecutionOptions(threads=3)):
        threaded = detect_cells(slide.rgb)
    np.testing.assert_equal(vars(threaded), vars(detect_cells(slide.rgb)))


def test_only_tissue_is_read_and_kept(slide, detect_cells):
    class CountingImage:
        shape = slide.rgb.shape
        pixels_read = 0

        def __getitem__(self, window):
            self.pixels_read += slide.rgb[window][..., 0].size
            return slide.rgb[window]

    mask = np.zeros((8, 8), bool)
    mask[2, 3] = mask[3, 4] = True
    image = CountingImage()
    cells = detect_cells(image, mask)
    assert set(zip(cells.y_um // 64, cells.x_um // 64, strict=True)) == {(2, 3), (3, 4)}
    assert image.pixels_read < (3 * TILE_PX) ** 2


@pytest.mark.parametrize("shape", [(1, 1), (5, 700), (131, 77), (801, 129)])
def test_any_image_size_keeps_cells_inside_it(slide, detect_cells, shape):
    cells = detect_cells(slide.rgb[100:, 300:][: shape[0], : shape[1]])
    assert ((get_centres(cells) >= 0) & (get_centres(cells) < np.array(shape[::-1]) / 2)).all()
    assert len(cells) > 5 or min(shape) < 20


def test_empty_tissue_mask_gives_no_cells(slide, detect_cells):
    cells = detect_cells(slide.rgb, np.zeros((8, 8), bool))
    assert (len(cells), cells.radii_um.shape) == (0, (0, 16))


def test_glass_and_unscanned_areas_hold_no_cells(detect_cells):
    rgb = np.random.default_rng(0).normal(DEFAULT_PALETTE.glass, 2, (400, 400, 3)).astype(np.uint8)
    rgb[100:228, 150:] = 0
    assert len(detect_cells(rgb)) == 0
    assert not rgb[100:228, 150:].any()
