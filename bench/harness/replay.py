"""Gives pytest-benchmark the times that other processes measured.

It times a test's rounds back to back, in this process. Ours are interleaved and timed inside each
implementation, so the tests run under a clock that advances by exactly those times.
"""

from collections.abc import Callable, Sequence

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

_now = 0.0


def _replayed_time() -> float:
    return _now


REPLAYED = pytest.mark.benchmark(timer=_replayed_time)


def replay(benchmark: BenchmarkFixture, group: str, rounds: Sequence[float]) -> None:
    """The calling test must carry the REPLAYED mark."""
    durations = iter(rounds)

    def advance() -> None:
        global _now
        _now += next(durations)

    benchmark.group = group
    pedantic: Callable[..., None] = benchmark.pedantic
    pedantic(advance, rounds=len(rounds))
