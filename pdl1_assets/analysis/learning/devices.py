"""Select the device and the precision of networks."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import TypeVar

import torch
from torch import nn

from pdl1_assets.analysis.learning.gpu_driver import has_gpu

Network = TypeVar("Network", bound=nn.Module)


@cache
def get_device() -> torch.device:
    """Return the GPU if there is one, else the CPU."""
    # The same seed and data must give the same weights and scores there too, in full float32.
    torch.backends.cudnn.deterministic, torch.backends.cudnn.allow_tf32 = True, False
    return torch.device("cuda" if has_gpu() else "cpu")


@cache
def get_compute_dtype() -> torch.dtype:
    """bfloat16 on a CPU that has instructions for it; emulated, it is slower than float32."""
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if native and get_device().type == "cpu" else torch.float32


def use_mixed_precision() -> torch.autocast:
    """For a forward pass of a network whose weights stay in float32."""
    return torch.autocast("cpu", enabled=get_compute_dtype() == torch.bfloat16)


def prepare_for_inference(network: Network) -> Network:
    return network.eval().requires_grad_(False).to(get_device(), get_compute_dtype())


def move_to_model_device(network: nn.Module, tensor: torch.Tensor) -> torch.Tensor:
    """Return `tensor` with the device and dtype of `network`."""
    return tensor.to(next(network.parameters()))


@contextmanager
def use_torch_threads(count: int) -> Iterator[None]:
    """Set torch's thread count temporarily. Use 1 around `map_blocks`, which has its own threads."""
    previous_count = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(previous_count)
