"""Arrays in memory that peers on this host reach with plain loads and stores."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, SupportsIndex

import numpy as np

from skiff import _core

if TYPE_CHECKING:
    from numpy.typing import DTypeLike, NDArray


def zeros(
    shape: SupportsIndex | Sequence[SupportsIndex], dtype: "DTypeLike" = "float64"
) -> "NDArray[Any]":
    """Like `numpy.zeros`, in memory that peers on this host can map."""
    element = np.empty(1, dtype)
    if element.dtype.hasobject:
        raise TypeError(f"dtype {element.dtype} holds pointers, which no peer can use")
    lengths = np.broadcast_shapes(shape)
    memory = _core.allocate(math.prod(lengths) * element.nbytes)
    return np.ndarray(lengths + element.shape[1:], element.dtype, memory)


def empty(
    shape: SupportsIndex | Sequence[SupportsIndex], dtype: "DTypeLike" = "float64"
) -> "NDArray[Any]":
    """Like `numpy.empty`, in memory that peers on this host can map."""
    return zeros(shape, dtype)
