"""Network weights in a safetensors file, with the constructor arguments and the expected pixel size."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from pdl1_assets.domain.errors import InputError
from pdl1_assets.store.atomic import write_atomically
from pdl1_assets.store.derived_arrays import Arrays, collect_arrays, select_derived, select_weights

if TYPE_CHECKING:
    from torch import nn

    from pdl1_assets.analysis.learning.devices import Network


def write_weights(
    path: Path, network: "nn.Module", mpp: float, derived: Arrays | None = None, **arguments: Any
) -> None:
    """`arguments` are the constructor arguments of `network`."""
    # One entry, since several are written in a random order, and equal weights must give equal files.
    metadata = json.dumps({"mpp": mpp, "arguments": arguments}, sort_keys=True)
    with write_atomically(path) as temporary_path:
        save_file(collect_arrays(network, derived), temporary_path, {"about": metadata})


def read_weights(path: Path, build: Callable[..., "Network"], mpp: float | None = None) -> "Network":
    """Raise InputError if `mpp` is given and the file declares another pixel size."""
    with _open_weights(path, "pt", mpp) as (arguments, tensors):
        network = build(**arguments)
        network.load_state_dict(select_weights(tensors))
    return network


def read_derived_arrays(path: Path, mpp: float) -> tuple[dict[str, Any], Arrays]:
    """Return the constructor arguments and the valid derived arrays, without importing torch."""
    with _open_weights(path, "np", mpp) as (arguments, arrays):
        return arguments, select_derived(arrays)


@contextmanager
def _open_weights(
    path: Path, framework: str, mpp: float | None
) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    try:
        with safe_open(path, framework) as weights:
            metadata = json.loads((weights.metadata() or {})["about"])
            if mpp not in (None, metadata["mpp"]):
                raise InputError(
                    f"{path} declares a pixel size of {metadata['mpp']}, but this network works at {mpp} um."
                )
            yield metadata["arguments"], weights.get_tensors()
    except (OSError, SafetensorError, RuntimeError, KeyError, TypeError) as error:
        raise InputError(f"{path} does not hold this network's weights: {error}") from error
