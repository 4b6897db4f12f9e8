import numpy as np
import pytest

from pdl1_assets.analysis.tissue.stain_model import fit_stain_model
from pdl1_assets.analysis.tissue.stains import separate_stains
from pdl1_assets.domain.tissue import StainModel
from pdl1_assets.store.records import read_record, write_record
from pdl1_assets_tests.sections import DAB, EOSIN, GLASS, HAEMATOXYLIN, create_section, render_densities

CYAN = np.array([0.85, 0.43, 0.30]) / np.linalg.norm([0.85, 0.43, 0.30])


def paint_nuclei(vector, depth=0.4):
    return create_section((128, 128), depth=depth, stroma=0)[..., :1] / HAEMATOXYLIN[0] * vector


@pytest.mark.parametrize("vector", [HAEMATOXYLIN, CYAN])
@pytest.mark.parametrize("depth", [0.15, 0.8])
def test_model_recovers_painted_vectors_and_densities(vector, depth, tmp_path):
    density = paint_nuclei(vector, depth)
    density[:16] = 0.5 * DAB
    model = fit_stain_model([render_densities(density)], GLASS)
    assert model.haematoxylin == pytest.approx(vector, abs=0.03)
    assert model.dab == pytest.approx(DAB, abs=0.02)
    assert model.counterstain == pytest.approx(depth, rel=0.05)
    assert separate_stains(render_densities([0.3 * vector + 0.2 * DAB]), model) == pytest.approx(
        (0.3, 0.2), abs=0.02
    )
    write_record(tmp_path / "model.npz", model)
    assert read_record(tmp_path / "model.npz", StainModel) == model


def test_slide_without_dab_keeps_reference_vector_and_reads_no_dab():
    rgb = render_densities(paint_nuclei(CYAN, 1.0))
    model = fit_stain_model([rgb], GLASS)
    assert model.dab == tuple(DAB)
    assert separate_stains(rgb, model)[1].max() < 0.02


def test_other_stain_does_not_become_a_vector():
    model = fit_stain_model([render_densities(paint_nuclei(HAEMATOXYLIN) + 0.3 * EOSIN)], GLASS)
    assert max(np.dot(model.haematoxylin, EOSIN), np.dot(model.dab, EOSIN)) < 0.82


def test_empty_sample_gives_reference_model():
    assert fit_stain_model([], GLASS) == StainModel(GLASS)
