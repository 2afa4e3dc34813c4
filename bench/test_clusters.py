"""Collectives, a solver on them, service calls and Dask."""

from collections.abc import Callable

from entries import each_entry
from measure import KIB, MIB, Entry
from replay import REPLAYED
from rows import LARGE, UNKNOWNS

pytestmark = REPLAYED


@each_entry(("allreduce",), (8, 64 * KIB, MIB, 16 * MIB), ("shm_group", "tcp_group"))
def test_allreduce(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("iterate",), (UNKNOWNS,), ("shm_group",))
def test_conjugate_gradients(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("call",), (8,), ("tcp_service",))
def test_service(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("move",), (LARGE,), ("dask",))
def test_dask(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)
