"""Arrays that are derived from a network's weights, such as a quantized model, in the weights' own file."""

import hashlib
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from torch import nn

Arrays = Mapping[str, np.ndarray]
_PREFIX, _SOURCE_HASH = "derived/", "derived/source_sha256"


def collect_arrays(network: "nn.Module", derived: Arrays | None) -> dict[str, np.ndarray]:
    """Return the contents of the file: the weights, and `derived` with the hash of those weights."""
    arrays = {name: tensor.contiguous().numpy(force=True) for name, tensor in network.state_dict().items()}
    if derived:
        arrays[_SOURCE_HASH] = _hash_weights(arrays)
        arrays |= {_PREFIX + name: np.ascontiguousarray(array) for name, array in derived.items()}
    return arrays


def select_weights(arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {name: array for name, array in arrays.items() if not name.startswith(_PREFIX)}


def select_derived(arrays: Arrays) -> Arrays:
    """Return no arrays if they were derived from weights other than those in `arrays`."""
    if _SOURCE_HASH not in arrays or not np.array_equal(
        arrays[_SOURCE_HASH], _hash_weights(select_weights(arrays))
    ):
        return {}
    return {
        name.removeprefix(_PREFIX): array
        for name, array in arrays.items()
        if name.startswith(_PREFIX) and name != _SOURCE_HASH
    }


def _hash_weights(arrays: Arrays) -> np.ndarray:
    digest = hashlib.sha256(b"".join(name.encode() + arrays[name].tobytes() for name in sorted(arrays)))
    return np.frombuffer(digest.digest(), np.uint8)
