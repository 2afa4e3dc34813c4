"""Latency and bandwidth. A test is one contender's part in a match, such as tcp-write-8B."""

from collections.abc import Callable

from entries import each_entry
from measure import KIB, MIB, Entry
from replay import REPLAYED
from roster import COPIES, MESSAGES, POSTED

pytestmark = REPLAYED

ON_UCX = ("shm_ucx", "tcp_ucx")


@each_entry(COPIES, (8, 512, 4 * KIB, 64 * KIB))
def test_latency(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("pingpong",), (8,))
def test_round_trip(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(COPIES, (8,), after_idle=True)
def test_latency_after_idleness(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(COPIES, (MIB, 8 * MIB, 64 * MIB))
def test_bandwidth(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("sum",), (16 * MIB,))
def test_fused_bandwidth(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("write", "sum"), (8, 16 * MIB), ("shm_guarded", "tcp_guarded"))
def test_encrypted_or_beside_a_stalled_client(
    entry: Entry, measure: Callable[[Entry], None]
) -> None:
    measure(entry)


@each_entry(COPIES, (8, MIB, 64 * MIB), ON_UCX)
def test_puts_and_gets(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(MESSAGES, (8,), ON_UCX)
def test_messages(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(COPIES, (8, MIB), ("udp",))
def test_datagrams(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry((*COPIES, *POSTED), (8, MIB), ("rdma",))
def test_verbs(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("pingpong",), (8,), ("rdma",))
def test_verbs_round_trip(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)
