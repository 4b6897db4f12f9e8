"""The nucleus detector's weights. Runtimes are imported on first use, and torch only if it is needed."""

from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pdl1_assets.domain.cells import CELL_MPP
from pdl1_assets.store.weights_file import read_derived_arrays, read_weights, write_weights

if TYPE_CHECKING:
    from pdl1_assets.analysis.cells.detector import Detector
    from pdl1_assets.analysis.cells.network import NucleusDetector

BUNDLED_DETECTOR_PATH = Path(__file__).parent / "weights" / "nucleus-finder.safetensors"
BASE_DETECTOR_PATH = BUNDLED_DETECTOR_PATH.with_stem("nucleus-finder-base")
"""The weights that the training of BUNDLED_DETECTOR_PATH starts from."""


def load_nucleus_detector(path: Path = BUNDLED_DETECTOR_PATH, *, full_precision: bool = False) -> "Detector":
    """On a GPU in float32, or else on the CPU in int8. With `full_precision`, on the CPU in float32.

    A file without an int8 model runs in torch, as it did when it was evaluated and released.
    """
    from pdl1_assets.analysis.learning.gpu_driver import has_gpu

    if full_precision:
        return load_detector_network(path)
    if not has_gpu() and (detector := load_int8_detector(path)):
        return detector
    from pdl1_assets.analysis.cells.batched_detector import BatchedDetector
    from pdl1_assets.analysis.learning.devices import prepare_for_inference

    network = prepare_for_inference(load_detector_network(path))
    return BatchedDetector(network) if has_gpu() else network


def load_int8_detector(path: Path = BUNDLED_DETECTOR_PATH) -> "Detector | None":
    """Return None unless the file has an int8 model of its own weights."""
    from pdl1_assets.analysis.cells.detector import DetectorConfig
    from pdl1_assets.analysis.cells.int8_detector import Int8Detector, Int8Model

    arguments, arrays = read_derived_arrays(path, CELL_MPP)
    return Int8Detector(DetectorConfig(**arguments["config"]), Int8Model(**arrays)) if arrays else None


def load_detector_network(path: Path = BUNDLED_DETECTOR_PATH) -> "NucleusDetector":
    """Return the torch module, on the CPU in float32."""
    from pdl1_assets.analysis.cells.detector import DetectorConfig
    from pdl1_assets.analysis.cells.network import NucleusDetector

    def build_detector(config: dict[str, Any] | None = None, **provenance: object) -> NucleusDetector:
        return NucleusDetector(DetectorConfig(**(config or {}))).fold_batch_norm()

    return read_weights(path, build_detector, CELL_MPP)


def save_nucleus_detector(detector: "NucleusDetector", path: Path, provenance: Mapping[str, Any]) -> None:
    """Save a folded detector, its int8 model, and how it was made."""
    from pdl1_assets.analysis.cells.quantization import quantize_detector

    int8_arrays = vars(quantize_detector(detector))
    write_weights(path, detector, CELL_MPP, int8_arrays, config=asdict(detector.config), **provenance)
