"""Slide classifiers as skops files and their encoders as safetensors. Neither can hold code."""

from pathlib import Path
from typing import TYPE_CHECKING

from safetensors import safe_open
from safetensors.numpy import load_file, save

from pdl1_assets.store.derived_arrays import collect_arrays, select_derived, select_weights

if TYPE_CHECKING:
    from torch import nn

    from pdl1_assets.analysis.weak_labels.classifier import SlideClassifier
    from pdl1_assets.analysis.weak_labels.embedding import Encoder
    from pdl1_assets.analysis.weak_labels.int8_encoder import Int8EncoderModel

TRUSTED_TYPES = [
    "sklearn.tree._tree.Tree",
    *(
        f"pdl1_assets.analysis.weak_labels.{name}"
        for name in (
            "baseline.ThresholdBaseline",
            "classifier.SlideClassifier",
            "clusters.Clusters",
            "familiarity.Familiarity",
            "familiarity.Neighbourhood",
            "learners.Fitted",
        )
    ),
]


def write_classifier(path: Path, classifier: "SlideClassifier") -> None:
    from zipfile import ZIP_DEFLATED

    import skops.io

    skops.io.dump(classifier, path, compression=ZIP_DEFLATED, compresslevel=1)


def read_classifier(path: Path) -> "SlideClassifier":
    import skops.io

    classifier: SlideClassifier = skops.io.load(path, trusted=TRUSTED_TYPES)
    return classifier


def write_encoder(
    path: Path,
    encoder: "nn.Module",
    pretrained_name: str | None = None,
    int8_model: "Int8EncoderModel | None" = None,
) -> None:
    arrays = collect_arrays(encoder, vars(int8_model) if int8_model else None)
    path.write_bytes(save(arrays, {"timm": pretrained_name} if pretrained_name else None))


def read_encoder(path: Path) -> "Encoder":
    """Return the file's int8 model if it has one, since its classifier was then fitted on int8 embeddings."""
    from pdl1_assets.analysis.weak_labels.int8_encoder import Int8Encoder, Int8EncoderModel

    if arrays := select_derived(load_file(path)):
        return Int8Encoder(Int8EncoderModel(**arrays))
    return _read_torch_encoder(path)


def _read_torch_encoder(path: Path) -> "nn.Module":
    """Return the encoder in inference mode on the best device, in bfloat16 if the CPU supports it."""
    import torch

    from pdl1_assets.analysis.learning.devices import get_compute_dtype, get_device
    from pdl1_assets.analysis.weak_labels.autoencoder import TileEncoder

    with safe_open(path, "pt") as file:
        pretrained_name, weights = (file.metadata() or {}).get("timm"), file.get_tensors()
    if pretrained_name:
        from pdl1_assets.analysis.weak_labels.pretrained import PretrainedEncoder

    encoder = PretrainedEncoder(pretrained_name, with_weights=False) if pretrained_name else TileEncoder()
    encoder.load_state_dict(select_weights(weights))
    encoder.body.to(get_compute_dtype()).to(memory_format=torch.channels_last)
    return encoder.eval().to(get_device())
