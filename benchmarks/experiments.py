"""The breast paper's models at its own scale."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch.nn.functional import binary_cross_entropy_with_logits

from benchmarks.harness import Measurement, print_measurements, time_pdl1, use_temporary_home
from benchmarks.large_database import BREAST, copy_slides
from pdl1_assets.analysis.blocks import use_thread_count
from pdl1_assets.analysis.weak_labels.autoencoder import Autoencoder, TileEncoder
from pdl1_assets.analysis.weak_labels.autoencoder_training import train_autoencoder
from pdl1_assets.analysis.weak_labels.embedding import embed_tiles
from pdl1_assets.analysis.weak_labels.encoder_quantization import quantize_encoder
from pdl1_assets.analysis.weak_labels.tiles import MaskedTiles, sample_chunks
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.db.slides import resolve_slide_id
from pdl1_assets.demo.synthetic_slides import generate_breast_slide
from pdl1_assets.domain.arrays import LazyImage
from pdl1_assets.domain.experiments import AutoencoderConfig
from pdl1_assets.domain.scores import Histogram, Roi
from pdl1_assets.domain.tissue import Tissue
from pdl1_assets.pipeline.stored_slide import StoredSlide, open_stored_slide
from pdl1_assets.slides.writing import write_svs
from pdl1_assets.store.classifiers import read_encoder, write_encoder
from pdl1_assets.store.integrity import write_checksums
from pdl1_assets.store.pixel_cache import get_cache_directory
from pdl1_assets.store.records import write_record
from pdl1_assets.store.results import get_slide_directory
from pdl1_assets.system_resources import get_cpu_count

SLIDE_COUNT, TILE_COUNT, SIDE_UM = 64, 35_000, 195 * 64
TIMED_TRAINING = AutoencoderConfig(epochs=1, tiles_per_slide=20_000)


def main() -> None:
    with use_temporary_home() as directory:
        middle = generate_breast_slide(3, seed=800).rgb[512:-512, 512:-512]
        rgb = np.pad(middle, ((0, SIDE_UM - len(middle)),) * 2 + ((0, 0),), "symmetric")
        write_svs(directory / "large.svs", rgb, 1.0)
        time_pdl1("score", directory / "large.svs", "--assay", BREAST)
        with open_stored_slide(resolve_slide_id("large")) as stored:
            tiles = MaskedTiles(stored.load("tile_store", LazyImage).tiles, stored.load("roi_mask", Roi).mask)
        print_measurements([time_embedding(tiles, directory), *time_training(tiles)])
        print_measurements(time_experiment(stored, directory))


def time_embedding(tiles: MaskedTiles, directory: Path) -> Measurement:
    network = TileEncoder()
    write_encoder(
        directory / "encoder.safetensors", network, int8_model=quantize_encoder(network, [tiles], 0)
    )
    encoder, seconds = read_encoder(directory / "encoder.safetensors"), []
    with use_thread_count(get_cpu_count()):
        for _ in range(3):
            start = time.perf_counter()
            embed_tiles(tiles, encoder)
            seconds.append(time.perf_counter() - start)
    return Measurement(
        "Embedding from the tile store", tiles.mask.sum() / np.median(seconds), "tiles/s", at_least=35_000
    )


def time_training(tiles: MaskedTiles) -> list[Measurement]:
    rng = np.random.default_rng(0)
    sample = sample_chunks([tiles], TIMED_TRAINING.tiles_per_slide, rng)
    in_memory = torch.from_numpy(np.concatenate([tiles.read_block_tiles(block) for _, block in sample]))
    in_memory = in_memory.permute(0, 3, 1, 2).contiguous().float() / 255
    network = Autoencoder()
    optimiser = torch.optim.Adam(network.parameters())
    start = time.perf_counter()
    for batch in torch.randperm(len(in_memory)).split(TIMED_TRAINING.batch_size):
        optimiser.zero_grad()
        images = in_memory[batch]
        binary_cross_entropy_with_logits(network(images), images).backward()
        optimiser.step()
    baseline_seconds, start = time.perf_counter() - start, time.perf_counter()
    with use_thread_count(get_cpu_count()):
        train_autoencoder([tiles], TIMED_TRAINING, seed=0)
    own_seconds = time.perf_counter() - start
    return [
        Measurement("Training from the tile store", len(in_memory) / own_seconds, "tiles/s"),
        Measurement(
            "A plain PyTorch loop over tiles in memory", len(in_memory) / baseline_seconds, "tiles/s"
        ),
        Measurement("... ours over that", baseline_seconds / own_seconds, "times", at_least=1.4),
    ]


def time_experiment(stored: StoredSlide, directory: Path) -> list[Measurement]:
    """Time an experiment. The slides share one tile store to save disk space, with different masks."""
    with begin_transaction() as db:
        copy_slides(db, [stored.slide_id], SLIDE_COUNT)
    rng = np.random.default_rng(0)
    roi, tissue = stored.load("roi_mask", Roi), stored.load("tissue_mask", Tissue)
    for number in range(1, SLIDE_COUNT + 1):
        mask = np.zeros_like(roi.mask)
        mask.flat[rng.choice(np.flatnonzero(roi.mask), TILE_COUNT, replace=False)] = True
        overrides = {
            "roi_mask": replace(roi, mask=mask, with_artefacts=mask),
            "tissue_mask": replace(tissue, mask=mask),
            "color_histogram": Histogram(100 * rng.dirichlet(np.ones(100))),
        }
        get_cache_directory(f"slide-{number}").symlink_to(get_cache_directory(stored.slide_id))
        (copy := get_slide_directory(f"slide-{number}")).mkdir()
        for file in get_slide_directory(stored.slide_id).iterdir():
            if (asset := file.name.partition("-")[0]) not in overrides:
                (copy / file.name).symlink_to(file)
            elif file.suffix == ".npz":
                write_record(copy / file.name, overrides[asset])
                write_checksums(copy / file.name)
    labels = [f"slide-{number},{5 * (number % 3 == 0)}" for number in range(1, SLIDE_COUNT + 1)]
    (directory / "labels.csv").write_text("\n".join(["slide,simulated reader", *labels]))
    time_pdl1("labels", "import", directory / "labels.csv", "--assay", BREAST)
    (directory / "large.toml").write_text(f'assay = "{BREAST}"\nartefacts = ["included"]')
    cost = time_pdl1("experiment", "run", directory / "large.toml")
    return [
        Measurement(
            f"`pdl1 experiment run`: {SLIDE_COUNT} slides of {TILE_COUNT:,} tiles",
            cost.seconds / 60,
            "min",
            15,
        ),
        Measurement("... its memory", cost.peak_gib, "GiB", at_most=4),
    ]
