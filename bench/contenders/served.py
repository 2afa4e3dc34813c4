"""The functions that service.py and distant.py call."""

import numpy as np
from numpy.typing import NDArray

_calls = 0


def nothing() -> None:
    global _calls
    _calls += 1


def calls() -> int:
    return _calls


def backwards(values: NDArray[np.float32], count: int) -> NDArray[np.float32]:
    """So many of them, from the last, and round again."""
    return np.tile(values[::-1], -(-count // values.size))[:count]
