"""Fit the models of one configuration, on the training slides only."""

from collections.abc import Iterator
from functools import cache, cached_property
from importlib.metadata import version
from pathlib import Path

import numpy as np
from torch import nn

from pdl1_assets.analysis.blocks import begin_task
from pdl1_assets.analysis.weak_labels.autoencoder import TileEncoder
from pdl1_assets.analysis.weak_labels.autoencoder_training import train_autoencoder
from pdl1_assets.analysis.weak_labels.classifier import SlideClassifier, fit_classifier, summarise_slide
from pdl1_assets.analysis.weak_labels.clusters import Clusters, find_centres, fit_cluster_radii
from pdl1_assets.analysis.weak_labels.embedding import embed_tiles
from pdl1_assets.analysis.weak_labels.encoder_quantization import quantize_encoder
from pdl1_assets.db.cohort import record_fitted_slides
from pdl1_assets.db.connection import begin_transaction
from pdl1_assets.domain.arrays import FloatArray
from pdl1_assets.domain.embeddings import SlideSummary
from pdl1_assets.domain.errors import UsageError
from pdl1_assets.domain.experiments import Configuration, Encoding, ExperimentPlan, ModelSpec, Subset
from pdl1_assets.domain.models import Model
from pdl1_assets.services.experiments.slide_data import SlideData
from pdl1_assets.services.training.models import register_model
from pdl1_assets.store.classifiers import read_classifier, read_encoder, write_classifier, write_encoder
from pdl1_assets.store.embeddings import read_embeddings, write_embeddings
from pdl1_assets.store.experiments import get_cache_directory, get_or_create_file
from pdl1_assets.store.models import store_model_file
from pdl1_assets.store.records import read_record, write_record

METHOD_VERSION = 1
"""Increment it whenever the same slides and settings would give a different model."""
ENCODER_FILE, EMBEDDINGS_FILE, CLUSTERS_FILE, CLASSIFIER_FILE = (
    "encoder.safetensors",
    "embeddings.zarr",
    "clusters.npz",
    "classifier.skops",
)


class ModelTrainer:
    def __init__(self, plan: ExperimentPlan, configuration: Configuration) -> None:
        self.plan, self.experiment, self.configuration = plan, plan.experiment, configuration
        self.slides = self.list_split_slides("training")
        self._work_directory = get_cache_directory(self.experiment.name)
        self._get_encoder_hash = cache(
            lambda encoding: store_model_file(plan.experiment.assay, self.ensure_encoder_file(encoding))
        )
        self._load_encoder = cache(lambda encoding: read_encoder(self.ensure_encoder_file(encoding)))

    def list_split_slides(self, side: Subset) -> list[SlideData]:
        design, artefacts = self.configuration
        return [
            SlideData(self.experiment.name, slide, artefacts)
            for slide in self.plan.list_subset_slides(design, side)
        ]

    def ensure_encoder_file(self, encoding: Encoding) -> Path:
        if encoding == "pretrained":
            name = str(self.experiment.pretrained_encoder)
            return get_or_create_file(
                self._work_directory,
                ENCODER_FILE,
                name,
                lambda path: write_encoder(path, _download_encoder(name), name),
            )
        config, seed = self.experiment.autoencoder, self.experiment.seed

        def train_encoder(path: Path) -> None:
            self._begin_task(
                f"training the {encoding} encoder" if encoding == "augmented" else "training the autoencoder"
            )
            rois = [slide.roi for slide in self.slides]
            network = train_autoencoder(rois, config, seed, augmented=encoding == "augmented")
            encoder = TileEncoder(network)
            write_encoder(path, encoder, int8_model=quantize_encoder(encoder, rois, seed))

        return get_or_create_file(
            self._work_directory, ENCODER_FILE, [self._base_cache_key, encoding, config], train_encoder
        )

    def ensure_embeddings_file(self, slide: SlideData, encoding: Encoding) -> Path:
        def embed_slide(path: Path) -> None:
            self._begin_task("embedding the slides")
            write_embeddings(path, embed_tiles(slide.tissue, self._load_encoder(encoding)))

        cache_key = [
            METHOD_VERSION,
            self._get_encoder_hash(encoding),
            slide.slide.fingerprints["tissue_mask"],
        ]
        return get_or_create_file(slide.work_directory, EMBEDDINGS_FILE, cache_key, embed_slide)

    def load_embeddings(self, slide: SlideData, encoding: Encoding) -> FloatArray:
        return read_embeddings(self.ensure_embeddings_file(slide, encoding)).select_vectors(slide.roi.mask)

    def ensure_clusters_file(self, encoding: Encoding) -> Path:
        config = self.experiment.clusters

        def iterate_embeddings() -> Iterator[FloatArray]:
            return (self.load_embeddings(slide, encoding) for slide in self.slides)

        def fit_clusters(path: Path) -> None:
            self._begin_task("clustering")
            centres = find_centres(iterate_embeddings(), config, self.experiment.seed)
            write_record(path, fit_cluster_radii(centres, iterate_embeddings(), config))

        return get_or_create_file(
            self._work_directory,
            CLUSTERS_FILE,
            [self._base_cache_key, self._get_encoder_hash(encoding), config],
            fit_clusters,
        )

    def load_clusters(self, encoding: Encoding) -> Clusters:
        return read_record(self.ensure_clusters_file(encoding), Clusters)

    def build_slide_summary(
        self, slide: SlideData, encoding: Encoding | None, clusters: Clusters | None
    ) -> SlideSummary:
        embeddings = self.load_embeddings(slide, encoding) if encoding else None
        return summarise_slide(int(slide.roi.mask.sum()), slide.histogram, embeddings, clusters)

    def ensure_classifier_file(self, recipe: ModelSpec) -> Path:
        experiment, encoding = self.experiment, recipe.encoding
        positive, groups = (
            [slide.slide.positive for slide in self.slides],
            [s.slide.group for s in self.slides],
        )
        cluster_encoding = encoding if recipe.features == "clusters" else None

        def fit_and_write(path: Path) -> None:
            self._begin_task("tuning the classifiers")
            summaries = [self.build_slide_summary(slide, encoding, None) for slide in self.slides]
            clusters = self.load_clusters(cluster_encoding) if cluster_encoding else None
            fitted = fit_classifier(
                recipe, summaries, np.array(positive), groups, experiment.tuning, experiment.seed, clusters
            )
            write_classifier(path, fitted)

        cache_key = [
            *(self._base_cache_key, recipe, positive, groups, experiment.tuning, version("scikit-learn")),
            [slide.histogram.tolist() for slide in self.slides],
            encoding and self._get_encoder_hash(encoding),
            cluster_encoding and self.ensure_clusters_file(cluster_encoding).name,
        ]
        return get_or_create_file(self._work_directory, CLASSIFIER_FILE, cache_key, fit_and_write)

    def register_classifier(self, recipe: ModelSpec) -> tuple[Model, SlideClassifier]:
        """Register the model, and load the classifier from the same file that a release would use."""
        experiment, file = self.experiment, self.ensure_classifier_file(recipe)
        classifier = read_classifier(file)
        slide_ids = [slide.slide.slide_id for slide in self.slides]
        details = {
            "encoder": recipe.encoding and self._get_encoder_hash(recipe.encoding),
            "cross_validated_balanced_accuracy": classifier.fitted.cross_validated,
            "positive_from_percent": 100 * float(classifier.fitted.compute_probabilities(np.zeros(1))[0]),
            "experiment": experiment.model_dump(mode="json", exclude={"leave_out"}),
            "software": {name: version(name) for name in ("pdl1-assets", "scikit-learn", "torch")},
        }
        with begin_transaction() as db:
            record_fitted_slides(db, slide_ids, "training", f"experiment {experiment.name}")
            model = register_model(
                db,
                file,
                name=".".join([experiment.name, *self.configuration, recipe.name]),
                assay=experiment.assay,
                role="slide_classifier",
                trained_on=slide_ids,
                details=details,
            )
        return model, classifier

    @cached_property
    def _base_cache_key(self) -> list[object]:
        return [METHOD_VERSION, self.experiment.seed, [slide.identity for slide in self.slides]]

    def _begin_task(self, task: str) -> None:
        begin_task(f"{self.configuration.design}, artefacts {self.configuration.artefacts}: {task}")


def _download_encoder(name: str) -> nn.Module:
    from pdl1_assets.analysis.weak_labels.pretrained import PretrainedEncoder

    try:
        return PretrainedEncoder(name, with_weights=True)
    except Exception as error:  # timm and the hub's client raise a dozen kinds
        raise UsageError(
            f"timm cannot load the encoder {name!r}: {error}. Check `pretrained_encoder`, such as "
            '"resnet18.a1_in1k", and that huggingface.co can be reached.'
        ) from error
