import cv2
import numpy as np
import pytest

from pdl1_assets.analysis.cells.matching import match_centres
from pdl1_assets.analysis.cells.outlines import trace_labels
from pdl1_assets.analysis.cells.training.images import IhcImage
from pdl1_assets.analysis.cells.training.self_labels import label_image
from pdl1_assets.analysis.cells.training.specimens import IGNORE_LABEL
from pdl1_assets.analysis.tissue.stain_model import fit_stain_model
from pdl1_assets.demo.synthetic_slides import DEFAULT_PALETTE, generate_lymphoma_slide
from pdl1_assets.domain.tissue import StainModel


def test_rotated_views_agree_on_the_known_outlines(nucleus_detector):
    slide = generate_lymphoma_slide(50, seed=3, side_um=160)
    specimen = label_image(
        IhcImage("markers", slide.rgb, fit_stain_model([slide.rgb], DEFAULT_PALETTE.glass)), nucleus_detector
    )
    traced = trace_labels(specimen.labels.clip(0), specimen.mpp)
    found, known = match_centres(traced.centres_um, np.column_stack([slide.cells.x_um, slide.cells.y_um]))
    assert len(known) > 0.9 * len(slide.cells)
    long_axis = np.angle(traced.radii_um[found] @ np.exp(2j * np.arange(16) * np.pi / 8))
    assert np.median(np.cos(long_axis - 2 * slide.cells.angle[known])) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("markers", [0, IGNORE_LABEL]),
        ("nuclear", [IGNORE_LABEL, IGNORE_LABEL]),
        ("acellular", [0, IGNORE_LABEL]),
    ],
)
def test_dark_dab_is_background_unless_the_marker_is_nuclear(source, expected):
    rgb = np.full((48, 96, 3), 240, np.uint8)
    cv2.circle(rgb, (24, 24), 8, (90, 50, 30), -1)
    cv2.circle(rgb, (72, 24), 8, (110, 115, 170), -1)
    specimen = label_image(IhcImage(source, rgb, StainModel((240, 240, 240), counterstain=0.5)), teacher=None)
    assert specimen.labels[24, [24, 72]].tolist() == expected
