"""Whether the IC estimate's stain lies on tumour cells, in real fields."""

import pytest

from pdl1_assets.analysis.tissue.immune_cells import estimate_ic
from pdl1_assets.analysis.tissue.mask import find_tissue
from pdl1_assets.analysis.tissue.roi_geometry import RoiGeometry
from pdl1_assets.analysis.tissue.stain_model import estimate_stain_model
from pdl1_assets.analysis.tissue.tumor_stain import estimate_tumor_stain_fraction
from pdl1_assets.domain.tissue import DabConfig, IcConfig, TissueConfig
from pdl1_assets.store.cell_classifiers import load_cell_classifier
from pdl1_assets.store.networks import load_nucleus_detector
from pdl1_assets_tests.sections import create_slide_pixels, read_field, read_sp142_fields


def compute_percent_without_tumor_stain(rgb):
    tissue = find_tissue(create_slide_pixels(rgb), TissueConfig())
    roi, settings = RoiGeometry(tissue.mask), (estimate_stain_model(rgb, tissue), DabConfig(), IcConfig())
    estimate, models = estimate_ic(rgb, roi, *settings), (load_nucleus_detector(), load_cell_classifier())
    return estimate.percent * (1 - estimate_tumor_stain_fraction(rgb, roi, estimate, *settings, *models))


@pytest.mark.parametrize(
    ("image", "mpp", "is_positive"),
    [
        ("pdl1-fields/lung-positive.png", 0.5, False),
        ("membrane-her2/score3.jpg", 0.25, False),
        ("membrane-her2/score2-b.jpg", 0.25, False),
        ("pdl1-fields/immune-only.png", 0.5, True),
    ],
)
def test_only_stained_immune_cells_remain(reference_data, image, mpp, is_positive):
    assert (compute_percent_without_tumor_stain(read_field(reference_data / image, mpp)) >= 1) == is_positive


def test_positive_sp142_fields_stay_positive(reference_data):
    for name, rgb, _, is_positive in read_sp142_fields(reference_data):
        assert not is_positive or compute_percent_without_tumor_stain(rgb) >= 1, name
