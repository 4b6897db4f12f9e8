"""Each network trains on a GPU, where its output matches the CPU's. All images are synthetic."""

import copy

import numpy as np
import pytest
import torch

from benchmarks.cell_scoring import score_cells
from pdl1_assets.analysis.blocks import use_thread_count
from pdl1_assets.analysis.cells.batched_detector import BatchedDetector
from pdl1_assets.analysis.cells.fine_tuning import create_fine_tuning_task
from pdl1_assets.analysis.cells.matching import count_matches
from pdl1_assets.analysis.cells.outlines import Nuclei, draw_labels
from pdl1_assets.analysis.cells.published.brown import compute_published_brown_fractions
from pdl1_assets.analysis.cells.published.cfcrn import Cfcrn, create_cfcrn_task, detect_centres
from pdl1_assets.analysis.cells.published.masks import outline_points
from pdl1_assets.analysis.cells.published.nuclick import NuClick, create_nuclick_task
from pdl1_assets.analysis.cells.published.roi_classifier import RoiClassifier, create_roi_task
from pdl1_assets.analysis.cells.published.sam import Sam
from pdl1_assets.analysis.cells.tps import is_positive
from pdl1_assets.analysis.learning.loop import TrainingCallbacks, create_seeded_network, run_training
from pdl1_assets.analysis.weak_labels.autoencoder import TileEncoder
from pdl1_assets.analysis.weak_labels.autoencoder_training import train_autoencoder
from pdl1_assets.analysis.weak_labels.embedding import embed_tiles
from pdl1_assets.analysis.weak_labels.pretrained import PretrainedEncoder
from pdl1_assets.analysis.weak_labels.tiles import MaskedTiles
from pdl1_assets.demo.synthetic_slides import generate_breast_slide, generate_lymphoma_slide
from pdl1_assets.domain.cells import PUBLISHED_PIPELINE_MPP, LabelledField, TpsConfig
from pdl1_assets.domain.experiments import AutoencoderConfig
from pdl1_assets.domain.training import PointField, Schedule
from pdl1_assets.store.checkpoints import CheckpointFile
from pdl1_assets.store.networks import load_detector_network, load_int8_detector, save_nucleus_detector

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="There is no CUDA GPU")
MAX_SCORE_DIFFERENCE = 1


def copy_to_cpu(network):
    assert next(network.parameters()).is_cuda
    return copy.deepcopy(network).cpu()


def make_fields(seed, mpp=PUBLISHED_PIPELINE_MPP):
    """Return one synthetic field with point labels and with instance labels."""
    slide = generate_lymphoma_slide(40, seed, mpp, side_um=192)
    cells, centres_um = slide.cells, np.column_stack([slide.cells.x_um, slide.cells.y_um])
    nuclei = Nuclei(centres_um, np.repeat(cells.radius_um[:, None], 16, axis=1), np.ones(len(cells)))
    labels = draw_labels(nuclei, slide.rgb.shape, mpp)
    return PointField("points", slide.rgb, centres_um / mpp), LabelledField("labels", slide.rgb, labels)


@pytest.mark.parametrize("tps", [2, 50, 90])
def test_nucleus_detector_score_matches_cpu(detect_image_cells, nucleus_detector, tps):
    rgb = generate_lymphoma_slide(tps, seed=40).rgb
    assert isinstance(nucleus_detector, BatchedDetector)
    gpu, float32, int8 = (
        score_cells(detect_image_cells(rgb, nucleus_detector=detector)).value
        for detector in (nucleus_detector, load_detector_network(), load_int8_detector())
    )
    assert [float32, int8] == pytest.approx([gpu] * 2, abs=MAX_SCORE_DIFFERENCE)


def test_detector_on_gpu_is_saved_with_its_int8_model(tmp_path):
    save_nucleus_detector(load_detector_network().cuda(), tmp_path / "detector.safetensors", {})
    assert load_int8_detector(tmp_path / "detector.safetensors")


def test_published_pipeline_score_matches_cpu():
    (points, labels), (unseen, _) = make_fields(1), make_fields(2)
    detector, segmenter = create_seeded_network(Cfcrn, 0), create_seeded_network(lambda: NuClick(8), 0)
    schedule = Schedule(epochs=150, batch_size=16, learning_rate=1e-3)
    run_training(create_cfcrn_task(detector, [points], 128, schedule), TrainingCallbacks())
    schedule = Schedule(epochs=20, batch_size=16, learning_rate=3e-3)
    run_training(create_nuclick_task(segmenter, [labels], schedule), TrainingCallbacks())

    def compute_percent(detector, segmenter):
        nuclei = outline_points(unseen.rgb, detect_centres(unseen.rgb, detector), segmenter)
        assert count_matches(nuclei.centres_um, unseen.points_px * PUBLISHED_PIPELINE_MPP).f1 > 0.7
        return 100 * is_positive(compute_published_brown_fractions(unseen.rgb, nuclei), TpsConfig()).mean()

    gpu, cpu = (
        compute_percent(detector, segmenter),
        compute_percent(copy_to_cpu(detector), copy_to_cpu(segmenter)),
    )
    assert gpu == pytest.approx(cpu, abs=MAX_SCORE_DIFFERENCE)


def test_sam_masks_match_cpu():
    from transformers import SamConfig, SamModel

    config = SamConfig(vision_config={"num_hidden_layers": 1, "global_attn_indexes": [0]})
    model, (points, _) = create_seeded_network(lambda: SamModel(config), 0).eval(), make_fields(1)
    gpu, cpu = (
        dict(Sam(each).predict_masks(points.rgb, points.points_px[:3]))
        for each in (model, copy_to_cpu(model))
    )
    assert gpu.keys() == cpu.keys() == {0, 1, 2}
    assert np.mean([gpu[point] == cpu[point] for point in gpu]) > 0.99


@pytest.mark.parametrize("backbone", ["vit-tiny", "resnet18", "densenet121"])
def test_roi_classifier_probabilities_match_cpu(backbone):
    is_roi = np.arange(32) % 2 == 0
    noise = np.random.default_rng(0).integers(60, size=(32, 64, 64, 3))
    tiles = (noise + np.where(is_roi, 40, 190)[:, None, None, None]).astype(np.uint8)
    classifier = create_seeded_network(lambda: RoiClassifier(backbone, 64), 0)
    schedule = Schedule(epochs=20, batch_size=16)
    run_training(create_roi_task(classifier, tiles, is_roi, np.arange(32), schedule), TrainingCallbacks())
    assert list(classifier.predict_probabilities(tiles) > 0.5) == list(is_roi)
    np.testing.assert_allclose(
        classifier.predict_probabilities(tiles),
        copy_to_cpu(classifier).predict_probabilities(tiles),
        atol=0.01,
    )


def test_resumed_fine_tuning_equals_uninterrupted_run(tmp_path):
    def interrupt_at_half(progress):
        if progress >= 0.5:
            raise InterruptedError

    def run_fine_tuning(supervision):
        nucleus_detector = load_detector_network().cuda()
        schedule = Schedule(epochs=4, batch_size=8)
        run_training(
            create_fine_tuning_task(nucleus_detector, [make_fields(1, mpp=0.5)[0]], schedule), supervision
        )
        return copy_to_cpu(nucleus_detector).state_dict()

    checkpoint = CheckpointFile(tmp_path / "checkpoint")
    with pytest.raises(InterruptedError):
        run_fine_tuning(TrainingCallbacks(interrupt_at_half, checkpoint, save_every_s=0))
    resumed = run_fine_tuning(TrainingCallbacks(checkpoint=checkpoint))
    torch.testing.assert_close(resumed, run_fine_tuning(TrainingCallbacks()), rtol=0, atol=0)


def test_tile_embeddings_match_cpu():
    slide = MaskedTiles(generate_breast_slide(8, 0, side_um=768).rgb, np.ones((12, 12), bool))
    rule = AutoencoderConfig(epochs=5, tiles_per_slide="all")
    trained = train_autoencoder([slide], rule, seed=0)
    with use_thread_count(2):
        again = train_autoencoder([slide], rule, seed=0)
    torch.testing.assert_close(again.state_dict(), trained.state_dict(), rtol=0, atol=0)
    for encoder in (TileEncoder(trained), PretrainedEncoder("resnet18", with_weights=False).eval()):
        cpu = embed_tiles(slide, encoder).vectors
        np.testing.assert_allclose(embed_tiles(slide, encoder.cuda()).vectors, cpu, atol=0.02 * cpu.std())
