"""Arrays in the memory that peers reach fastest, on the host or on an accelerator."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex, TypeAlias, overload

import numpy as np

from skiff import _dtypes, _internal

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray

_Shape: TypeAlias = SupportsIndex | Sequence[SupportsIndex]


@overload
def zeros(shape: _Shape, dtype: "DTypeLike" = "float64") -> "NDArray[Any]": ...
@overload
def zeros(shape: _Shape, dtype: "DTypeLike" = "float64", *, device: str) -> Any: ...
def zeros(shape: _Shape, dtype: "DTypeLike" = "float64", *, device: str = "cpu") -> Any:
    """Returns a zeroed array in the memory that peers reach fastest.

    Peers on this host reach a host array with plain loads and stores. Each one holds a file
    descriptor, so make a few large arrays and slice them.

    Args:
        shape: An integer or a tuple of them, as for `numpy.zeros`.
        dtype: A NumPy or PyTorch dtype, or its name.
        device: "cpu", or an accelerator such as "cuda:0" or "opencl:0".

    Returns:
        A NumPy array for "cpu", and a `DeviceArray` for any other device.

    Raises:
        MemoryError: The memory has run out.
        ValueError: There is no such device.
    """
    lengths, element = _dtypes.for_allocation(shape, dtype)
    if device != "cpu":
        return _internal.allocate_on_device(lengths, element, device)
    if _dtypes.is_stand_in(element):
        raise TypeError(
            f"NumPy lacks {_dtypes.label(element)}; for a tensor use skiff.torch.zeros, or else "
            "pass ml_dtypes' type of that name"
        )
    return np.ndarray(lengths, element, _internal.allocate(math.prod(lengths) * element.itemsize))


@overload
def empty(shape: _Shape, dtype: "DTypeLike" = "float64") -> "NDArray[Any]": ...
@overload
def empty(shape: _Shape, dtype: "DTypeLike" = "float64", *, device: str) -> Any: ...
def empty(shape: _Shape, dtype: "DTypeLike" = "float64", *, device: str = "cpu") -> Any:
    """Returns an array as `zeros` does, with no promise about its contents."""
    return zeros(shape, dtype, device=device)
