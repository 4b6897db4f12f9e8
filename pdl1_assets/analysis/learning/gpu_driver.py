"""Detect a GPU without importing torch on machines that have none."""

import ctypes
import os
from functools import cache


@cache
def has_gpu() -> bool:
    """An empty CUDA_VISIBLE_DEVICES hides the GPU."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "":
        return False
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    import torch

    return torch.cuda.is_available()
