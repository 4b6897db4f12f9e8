import numpy as np
import pytest
import torch
from torch.nn.functional import binary_cross_entropy_with_logits, pixel_unshuffle

from pdl1_assets.analysis.blocks import use_thread_count
from pdl1_assets.analysis.weak_labels.autoencoder import Autoencoder, TileEncoder, normalize_tiles
from pdl1_assets.analysis.weak_labels.autoencoder_training import train_autoencoder
from pdl1_assets.analysis.weak_labels.embedding import embed_tiles
from pdl1_assets.analysis.weak_labels.encoder_quantization import quantize_encoder
from pdl1_assets.analysis.weak_labels.int8_encoder import Int8Encoder
from pdl1_assets.analysis.weak_labels.tiles import MaskedTiles, randomize_orientations
from pdl1_assets.domain.experiments import AutoencoderConfig
from pdl1_assets.store.classifiers import read_encoder, write_encoder
from pdl1_assets_tests.deployment import get_breast_slide

CONFIG = AutoencoderConfig(epochs=20, tiles_per_slide="all", learning_rate=0.01)


@pytest.fixture(scope="module")
def slide():
    return MaskedTiles(get_breast_slide(8).rgb, np.random.default_rng(0).random((12, 12)) < 0.8)


@pytest.fixture(scope="module")
def tiles(slide):
    return torch.from_numpy(np.stack([slide.read_tile(number) for number in range(slide.mask.sum())]))


@pytest.fixture(scope="module")
def trained(slide):
    return train_autoencoder([slide], CONFIG, seed=0)


def test_the_packed_layers_compute_the_papers_network(tiles):
    network, image = Autoencoder().eval(), normalize_tiles(tiles[:4], torch.float32)
    packed = network.forward_packed(pixel_unshuffle(image, 2))
    torch.testing.assert_close(packed, pixel_unshuffle(network(image), 2))


def test_training_lowers_the_cross_entropy(trained, tiles):
    image = normalize_tiles(tiles, torch.float32)
    before, after = (
        binary_cross_entropy_with_logits(each(image), image) for each in (Autoencoder(), trained)
    )
    assert after < 0.8 * before


def test_the_weights_do_not_depend_on_the_number_of_threads(trained, slide):
    with use_thread_count(2):
        again = train_autoencoder([slide], CONFIG, seed=0)
    torch.testing.assert_close(again.state_dict(), trained.state_dict(), rtol=0, atol=0)


def test_each_tile_has_a_32_dimensional_embedding(trained, slide, tiles):
    vectors = embed_tiles(slide, TileEncoder(trained)).vectors
    assert vectors.shape == (len(tiles), 32)
    np.testing.assert_allclose(
        vectors, trained.encoder(normalize_tiles(tiles, torch.float32)).detach(), atol=1e-3
    )


def test_a_stored_int8_encoder_gives_nearly_the_float32_embeddings(trained, slide, tmp_path):
    encoder, unseen = TileEncoder(trained), MaskedTiles(get_breast_slide(3).rgb, np.ones((12, 12), bool))
    write_encoder(tmp_path / "int8", encoder, int8_model=quantize_encoder(encoder, [slide], seed=0))
    stored = read_encoder(tmp_path / "int8")
    assert isinstance(stored, Int8Encoder)
    actual, expected = (embed_tiles(unseen, each).vectors for each in (stored, encoder))
    errors, spread = (
        np.linalg.norm(each, axis=1) for each in (actual - expected, expected - expected.mean(0))
    )
    assert errors.mean() < 0.03 * spread.mean()
    np.testing.assert_array_equal(stored(unseen.read_tile(17)[None])[0], actual[17])


def test_an_encoder_without_an_int8_model_stays_in_torch(trained, tmp_path):
    write_encoder(tmp_path / "released", TileEncoder(trained))
    assert isinstance(read_encoder(tmp_path / "released"), TileEncoder)


def test_augmentation_gives_the_eight_orientations():
    tile = np.arange(12, dtype=np.uint8).reshape(2, 2, 3)
    augmented = randomize_orientations(np.stack([tile] * 100), np.random.default_rng(0))
    expected = {np.rot90(side, turns).tobytes() for side in (tile, tile[::-1]) for turns in range(4)}
    assert {each.tobytes() for each in augmented} == expected
