"""The functions that service.py and delayed.py call."""

import numpy as np
from numpy.typing import NDArray

_calls = 0


def nothing() -> None:
    global _calls
    _calls += 1


def calls() -> int:
    return _calls


def backwards(values: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """The values in reverse order, repeated or cut to make `count`."""
    return np.tile(values[::-1], -(-count // values.size))[:count]
