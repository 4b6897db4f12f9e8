import cv2
import pytest
import torch

from pdl1_assets.analysis.cells.pipeline import CellPipeline, run_cell_pipeline
from pdl1_assets.analysis.tissue.mask import find_tissue
from pdl1_assets.analysis.tissue.stain_model import estimate_stain_model
from pdl1_assets.domain.cells import CELL_MPP, MembraneConfig
from pdl1_assets.domain.tissue import OVERVIEW_MPP, TILE_STORE_MPP, DabConfig, SlidePixels, TissueConfig
from pdl1_assets.store.networks import load_nucleus_detector


@pytest.fixture(scope="session")
def nucleus_detector():
    torch.set_num_threads(1)
    return load_nucleus_detector()


@pytest.fixture(scope="session")
def detect_image_cells(nucleus_detector):
    """Return a function that runs the cell pipeline with the default configuration on an in-memory image."""

    def run_pipeline(rgb, mpp=CELL_MPP, nucleus_detector=nucleus_detector):
        image, tiles, overview = (
            cv2.resize(rgb, None, fx=mpp / target_mpp, fy=mpp / target_mpp, interpolation=cv2.INTER_AREA)
            for target_mpp in (CELL_MPP, TILE_STORE_MPP, OVERVIEW_MPP)
        )
        tissue = find_tissue(SlidePixels(tiles, overview), TissueConfig())
        return run_cell_pipeline(
            image,
            image,
            tissue,
            estimate_stain_model(tiles, tissue),
            CellPipeline(nucleus_detector),
            MembraneConfig(),
            DabConfig(),
        )

    return run_pipeline
