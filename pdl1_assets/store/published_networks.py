"""Load the published pipeline's networks for inference. Each imports its library on first use."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from pdl1_assets.domain.cells import PUBLISHED_PIPELINE_MPP
from pdl1_assets.domain.errors import Pdl1Error

if TYPE_CHECKING:
    from pdl1_assets.analysis.cells.published.cfcrn import Cfcrn
    from pdl1_assets.analysis.cells.published.nuclick import NuClick
    from pdl1_assets.analysis.cells.published.roi_classifier import RoiClassifier
    from pdl1_assets.analysis.cells.published.sam import Sam
    from pdl1_assets.analysis.learning.devices import Network


def load_roi_classifier(path: Path) -> "RoiClassifier":
    from pdl1_assets.analysis.cells.published.roi_classifier import RoiClassifier

    return _load_network(path, RoiClassifier)


def load_cfcrn(path: Path) -> "Cfcrn":
    from pdl1_assets.analysis.cells.published.cfcrn import Cfcrn

    return _load_network(path, Cfcrn, PUBLISHED_PIPELINE_MPP)


def load_nuclick(path: Path) -> "NuClick":
    from pdl1_assets.analysis.cells.published.nuclick import NuClick

    return _load_network(path, NuClick, PUBLISHED_PIPELINE_MPP)


def load_sam(name: str) -> "Sam":
    """`name` is a directory, or a model on the Hugging Face hub."""
    from pdl1_assets.analysis.cells.published.sam import Sam
    from pdl1_assets.analysis.learning.devices import prepare_for_inference

    try:
        from transformers import SamModel

        return Sam(prepare_for_inference(SamModel.from_pretrained(name, use_safetensors=True)))
    except ImportError as error:
        raise Pdl1Error("The segmenter sam needs an extra: pip install 'pdl1-assets[sam]'") from error
    except OSError as error:
        raise Pdl1Error(f"SAM cannot be loaded from {name}. Check stages.sam_model. {error}") from error


def _load_network(path: Path, build: "Callable[..., Network]", mpp: float | None = None) -> "Network":
    from pdl1_assets.analysis.learning.devices import prepare_for_inference
    from pdl1_assets.store.weights_file import read_weights

    return prepare_for_inference(read_weights(path, build, mpp))
