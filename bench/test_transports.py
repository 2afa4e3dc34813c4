"""ucx, udp, rdma and encryption. A test is one contender's part in a match."""

from collections.abc import Callable

from entries import each_entry
from measure import MIB, Entry
from replay import REPLAYED
from roster import COPIES, MESSAGES, POSTED

pytestmark = REPLAYED

ON_UCX = ("shm_ucx", "tcp_ucx")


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
