"""Makes a test of each run of some cases."""

from collections.abc import Iterable

import pytest

from .measure import Case


def each_run(
    works: Iterable[str],
    sizes: Iterable[int],
    transports: Iterable[str] = ("shm", "tcp"),
    after_idle: bool = False,
) -> pytest.MarkDecorator:
    runs = [
        run
        for transport in transports
        for work in works
        for size in sizes
        for run in Case(transport, work, size, after_idle).runs()
    ]
    return pytest.mark.parametrize("run", runs, ids=str)
