"""On real IHC, only membrane stain makes a cell positive."""

import numpy as np

from benchmarks.cell_scoring import score_cells
from pdl1_assets.analysis.cells.tps import is_positive
from pdl1_assets.domain.cells import CELL_MPP, TpsConfig
from pdl1_assets.formats.nucleus_sets import read_rgb
from pdl1_assets.slides.opening import open_slide_image


def test_diffuse_cytoplasmic_brown_scores_under_five_percent(reference_data, detect_image_cells):
    with open_slide_image(reference_data / "whole-slides" / "gastric-diffuse-brown.svs") as scan:
        rgb = scan.resample_to_mpp(scan.stated_mpp[0], CELL_MPP)[3400:5200, 3800:5800]
    assert score_cells(detect_image_cells(rgb)).value < 5


def test_nuclear_stain_is_not_positive(reference_data, detect_image_cells):
    cells = detect_image_cells(
        read_rgb(reference_data / "atlas-markers" / "nasopharynx-p63_1.jpg")[:700, :700], 0.72
    )
    assert len(cells) > 1000
    assert np.mean(is_positive(cells.brown_fraction, TpsConfig())) < 0.05
