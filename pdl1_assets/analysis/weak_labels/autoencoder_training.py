"""Train the autoencoder on tiles streamed from slides.

The parts of a batch run in parallel on a thread pool. Unlike torch's threads, it does not busy-wait, and the
weights are independent of the core count.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pixel_unshuffle

from pdl1_assets.analysis.blocks import get_thread_count
from pdl1_assets.analysis.learning.devices import (
    get_compute_dtype,
    get_device,
    use_mixed_precision,
    use_torch_threads,
)
from pdl1_assets.analysis.learning.loop import create_seeded_network
from pdl1_assets.analysis.weak_labels.autoencoder import Autoencoder, normalize_tiles
from pdl1_assets.analysis.weak_labels.tiles import (
    MaskedTiles,
    iterate_shuffled_batches,
    randomize_orientations,
    sample_chunks,
)
from pdl1_assets.domain.arrays import RgbArray
from pdl1_assets.domain.experiments import AutoencoderConfig

TILES_PER_PART = 64


def train_autoencoder(
    slides: Sequence[MaskedTiles], config: AutoencoderConfig, seed: int, *, augmented: bool = False
) -> Autoencoder:
    """Adam on binary cross-entropy."""
    rng = np.random.default_rng(seed)
    network = create_seeded_network(Autoencoder, seed)
    network.to(memory_format=torch.channels_last)
    weights = list(network.parameters())
    optimiser = torch.optim.Adam(weights, config.learning_rate, fused=True)
    # The replicas share the weights, but each keeps its own batch normalisation statistics.
    part_count = max(1, config.batch_size // TILES_PER_PART)
    replicas = [network, *(deepcopy(network, {id(w): w for w in weights}) for _ in range(part_count - 1))]
    sample = [
        chunk for _ in range(config.epochs) for chunk in sample_chunks(slides, config.tiles_per_slide, rng)
    ]
    with use_torch_threads(1), ThreadPoolExecutor(get_thread_count()) as pool:
        for batch in iterate_shuffled_batches(sample, config.batch_size, rng):
            tiles = randomize_orientations(batch, rng) if augmented else batch
            by_part = pool.map(
                compute_gradients,
                replicas,
                [part for part in np.array_split(tiles, part_count) if len(part) > 1],
            )
            for weight, *part_gradients in zip(weights, *by_part, strict=True):
                weight.grad = reduce(Tensor.add_, part_gradients, torch.zeros_like(weight))
            optimiser.step()
    return network.eval().cpu()


def compute_gradients(network: Autoencoder, tiles: RgbArray) -> Sequence[Tensor]:
    """Return the gradients of the summed cross-entropy, without the cost of computing the loss."""
    packed = pixel_unshuffle(
        normalize_tiles(torch.from_numpy(tiles).to(get_device()), get_compute_dtype()), 2
    )
    with use_mixed_precision():
        logits = network.forward_packed(packed)
    return torch.autograd.grad(logits, list(network.parameters()), logits.detach().sigmoid().sub_(packed))
