"""libscif against the baselines, and the gateway against direct calls. None of it needs MPI."""

from collections.abc import Callable

from harness.measure import MIB, Run
from harness.parametrize import each_run
from harness.replay import REPLAYED
from implementations.registry import COPIES
from targets import FORWARDED_SIZES, SCIF_CALLS

pytestmark = REPLAYED


@each_run(("pingpong",), (8,), ("shm_scif",))
def test_round_trip(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("write",), (64 * MIB,), ("shm_scif",))
def test_copy(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("write",), (8,), ("tcp_scif",))
def test_latency(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(SCIF_CALLS, (MIB, 64 * MIB), ("tcp_scif",))
def test_bandwidth(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("write",), (64 * MIB,), ("shaped_gateway",))
def test_shaped_link(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(COPIES, FORWARDED_SIZES, ("tcp_gateway",))
def test_forwarding(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("message",), (8,), ("tcp_gateway",))
def test_shadows(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)
