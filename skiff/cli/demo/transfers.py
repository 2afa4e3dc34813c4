"""Checks each operation on one remote window against NumPy, then times it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

import skiff
from skiff.cli.demo.target import Target, digest, word_window
from skiff.cli.demo.timing import median_seconds


class Result(NamedTuple):
    path: str
    path_reason: str
    mismatches: list[str]
    latency: float
    # Seconds for the whole array. `sum` is None if the dtype cannot be summed.
    write: float
    read: float
    sum: float | None


def can_sum(array: NDArray[Any]) -> bool:
    return array.dtype.kind in "iu" or array.dtype in (np.float16, np.float32, np.float64)


@np.errstate(all="ignore")
def total_matches(total: np.number[Any], array: NDArray[Any]) -> bool:
    if array.dtype.kind != "f":
        return bool(total == array.sum(dtype=f"{array.dtype.kind}8"))
    # The order of the additions differs, so allow for their rounding.
    magnitude = np.abs(array).sum(dtype=np.float64, where=np.isfinite(array))
    if np.isinf(magnitude):
        return True  # the order decides whether it overflows, so any answer is right
    tolerance = magnitude * (array.size * np.finfo(np.float64).eps)
    # The total is accumulated in float64, then rounded once to the array's dtype.
    expected = array.sum(dtype=np.float64).astype(array.dtype)
    rounding = np.finfo(array.dtype).eps
    return bool(np.isclose(total, expected, rtol=rounding, atol=tolerance, equal_nan=True))


def _mismatches(
    target: Target, window: skiff.RemoteWindow, array: NDArray[Any], out: NDArray[Any]
) -> list[str]:
    expected = digest(array)
    target.take_digest(window.name)  # clears what the last transport wrote
    window.write(array)
    window.read(out=out)
    matches = {"read": digest(out) == expected}
    if can_sum(array):
        matches["reduce"] = total_matches(window.reduce("sum"), array)
        window.write(array, op="sum")
        with np.errstate(all="ignore"):
            matches["sum"] = np.array_equal(window.read(), array + array, equal_nan=True)
    target.take_digest(window.name)
    window.write(array)
    matches["write"] = target.take_digest(window.name) == expected
    return [operation for operation, matched in matches.items() if not matched]


def measure_window(
    target: Target, peer: skiff.Endpoint, memory: str, array: NDArray[Any]
) -> Result:
    window = peer.window(memory)
    out = np.zeros(array.shape, array.dtype)
    mismatches = _mismatches(target, window, array, out)
    word = peer.window(word_window(memory))
    return Result(
        mismatches=mismatches,
        latency=median_seconds(partial(word.write, np.ones(1, "int64"))),
        write=median_seconds(partial(window.write, array)),
        read=median_seconds(partial(window.read, out=out)),
        sum=median_seconds(partial(window.write, array, op="sum")) if can_sum(array) else None,
        path=window.path,
        path_reason=window.path_reason,
    )
