"""K-means over tile embeddings, with the outlier rule of Cignoni et al. (section 4.3)."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

from pdl1_assets.domain.arrays import BoolArray, FloatArray, IntArray
from pdl1_assets.domain.errors import InputError
from pdl1_assets.domain.experiments import ClusterConfig

MAX_ITERATIONS = 100
TILE_BATCH_SIZE = 8192


@dataclass(frozen=True)
class Clusters:
    centres: FloatArray
    radii: FloatArray
    """The distance of each cluster's furthest kept training tile; -1 where it kept none."""
    training_distributions: FloatArray
    """A row per training slide, by the rule for training: its furthest tiles are the outliers."""

    def compute_distribution(self, embeddings: FloatArray) -> FloatArray:
        """Return the fraction of (tile, dimension) `embeddings` in each cluster and, last, of outliers."""
        return _compute_cluster_fractions(*self.assign_tiles(embeddings), len(self.centres))

    def assign_tiles(self, embeddings: FloatArray) -> tuple[IntArray, BoolArray]:
        """Return each tile's nearest cluster, and whether it lies within that cluster's radius."""
        nearest, distances = find_nearest_centres(embeddings, self.centres)
        return nearest, distances <= self.radii[nearest]


def find_centres(slides: Iterable[FloatArray], config: ClusterConfig, seed: int) -> FloatArray:
    rng = np.random.default_rng(seed)
    max_tiles = None if config.tiles_per_slide == "all" else config.tiles_per_slide
    sample = np.concatenate([tiles[rng.permutation(len(tiles))[:max_tiles]] for tiles in slides])
    if len(sample) < config.count:
        raise InputError(
            f"The training slides give {len(sample):,} tiles, too few for {config.count:,} clusters. "
            "Lower `count` under [clusters]."
        )
    # On several threads the sums come in any order, and the centres would differ from run to run.
    with threadpool_limits(1):
        means = KMeans(config.count, max_iter=MAX_ITERATIONS, random_state=seed, copy_x=False).fit(sample)
    return np.asarray(means.cluster_centers_)


def fit_cluster_radii(centres: FloatArray, slides: Iterable[FloatArray], config: ClusterConfig) -> Clusters:
    radii, distributions = np.full(len(centres), -1.0), []
    for tiles in slides:
        nearest, distances = find_nearest_centres(tiles, centres)
        kept = distances <= np.percentile(distances, config.outlier_percentile)
        np.maximum.at(radii, nearest[kept], distances[kept])
        distributions.append(_compute_cluster_fractions(nearest, kept, len(centres)))
    return Clusters(centres, radii, np.array(distributions))


def find_nearest_centres(embeddings: FloatArray, centres: FloatArray) -> tuple[IntArray, FloatArray]:
    """Each tile's cluster, and its distance from that centre."""
    # Embeddings lie far from the origin, where the expanded square would lose their differences.
    origin = centres.mean(axis=0)
    embeddings, centres = embeddings - origin, centres - origin
    half_norms = (centres**2).sum(axis=1) / 2
    parts = np.array_split(embeddings, len(embeddings) // TILE_BATCH_SIZE + 1)
    nearest = np.concatenate([(part @ centres.T - half_norms).argmax(axis=1) for part in parts])
    return nearest, np.linalg.norm(embeddings - centres[nearest], axis=1)


def _compute_cluster_fractions(nearest: IntArray, kept: BoolArray, clusters: int) -> FloatArray:
    return np.bincount(np.where(kept, nearest, clusters), minlength=clusters + 1) / len(nearest)
