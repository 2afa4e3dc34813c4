"""ucx, udp, rdma and encryption. Each test is one run."""

from collections.abc import Callable

from harness.measure import MIB, Run
from harness.parametrize import each_run
from harness.replay import REPLAYED
from implementations.registry import COPIES, MESSAGES, POSTED

pytestmark = REPLAYED

ON_UCX = ("shm_ucx", "tcp_ucx")


@each_run(("write", "sum"), (8, 16 * MIB), ("shm_guarded", "tcp_guarded"))
def test_encrypted_or_under_load(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(COPIES, (8, MIB, 64 * MIB), ON_UCX)
def test_puts_and_gets(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(POSTED, (8,), ("shm_ucx",))
def test_posted_puts_and_gets(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(MESSAGES, (8,), ON_UCX)
def test_messages(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(COPIES, (8, MIB), ("udp",))
def test_datagrams(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run((*COPIES, *POSTED), (8, MIB), ("rdma",))
def test_verbs(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("pingpong",), (8,), ("rdma",))
def test_verbs_round_trip(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)
