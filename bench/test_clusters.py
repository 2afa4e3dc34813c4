"""Collectives, a solver on them, service calls and Dask."""

from collections.abc import Callable

from harness.measure import KIB, MIB, Run
from harness.parametrize import each_run
from harness.replay import REPLAYED
from targets import LARGE, UNKNOWNS

pytestmark = REPLAYED


@each_run(("allreduce",), (8, 64 * KIB, MIB, 16 * MIB), ("shm_group", "tcp_group"))
def test_allreduce(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("iterate",), (UNKNOWNS,), ("shm_group",))
def test_conjugate_gradients(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("call",), (8,), ("tcp_service",))
def test_service(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("move",), (LARGE,), ("dask",))
def test_dask(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)
