"""A cell classifier's weights in a safetensors file, with how they were made."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors.numpy import load_file, save_file

from pdl1_assets.domain.cell_classes import CellClassifier
from pdl1_assets.store.atomic import write_atomically

BUNDLED_CELL_CLASSIFIER_PATH = Path(__file__).parent / "weights" / "cell-classifier.safetensors"


def load_cell_classifier(path: Path = BUNDLED_CELL_CLASSIFIER_PATH) -> CellClassifier:
    return CellClassifier(load_file(path))


def save_cell_classifier(classifier: CellClassifier, path: Path, provenance: Mapping[str, Any]) -> None:
    # safetensors ignores strides, and `copy` makes an array C-contiguous.
    weights = {name: array.copy() for name, array in classifier.weights.items()}
    with write_atomically(path) as temporary_path:
        save_file(weights, temporary_path, {"about": json.dumps(provenance, sort_keys=True)})
