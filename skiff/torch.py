"""PyTorch tensors in Skiff's memory. Importing this module imports PyTorch."""

import math
from collections.abc import Sequence
from typing import Any, SupportsIndex

import torch

from skiff import _dtypes, _memory

__all__ = ["empty", "zeros"]


def zeros(
    shape: SupportsIndex | Sequence[SupportsIndex], dtype: Any = None, *, device: Any = "cpu"
) -> torch.Tensor:
    """Returns a zeroed tensor in the memory that peers reach fastest, as `skiff.zeros` does.

    Args:
        shape: An integer or a tuple of them.
        dtype: A `torch.dtype`, or None for PyTorch's default.
        device: "cpu" or a CUDA device, as text or as a `torch.device`.

    Raises:
        MemoryError: The memory has run out.
        ValueError: There is no such device.
    """
    dtype = torch.get_default_dtype() if dtype is None else dtype
    if not isinstance(dtype, torch.dtype):
        raise TypeError(f"dtype must be a torch.dtype, such as torch.bfloat16, not {dtype!r}")
    device = torch.get_default_device() if device is None else device
    lengths, _ = _dtypes.for_allocation(shape, dtype)
    count = math.prod(lengths)
    memory = _allocate(max(count, 1) * dtype.itemsize, str(device))
    return memory.view(dtype)[:count].view(lengths).detach()


def empty(
    shape: SupportsIndex | Sequence[SupportsIndex], dtype: Any = None, *, device: Any = "cpu"
) -> torch.Tensor:
    """Returns a tensor as `zeros` does, with no promise about its contents."""
    return zeros(shape, dtype, device=device)


def _allocate(length: int, device: str) -> torch.Tensor:
    if device == "cpu":
        return torch.from_numpy(_memory.zeros(length, "uint8"))
    if not device.startswith("cuda"):
        raise ValueError(f"a tensor can be on 'cpu' or a CUDA device, not on {device!r}")
    if device == "cuda" and torch.cuda.is_available():
        device = f"cuda:{torch.cuda.current_device()}"
    return torch.from_dlpack(_memory.zeros(length, "uint8", device=device))
