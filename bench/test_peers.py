"""shm and tcp against other libraries. A test is one contender's part in a match."""

from collections.abc import Callable

from entries import each_entry
from measure import MIB, Entry
from peer_rows import COLUMN, SIZES
from replay import REPLAYED
from roster import COLUMNS, COPIES, SCATTERS, STREAMS
from rows import MANY_BLOCKS, STREAM

pytestmark = REPLAYED


@each_entry(COPIES, SIZES)
def test_every_size(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("pingpong",), (8,))
def test_round_trip(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(COPIES, (8,), after_idle=True)
def test_latency_after_idleness(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("sum",), (16 * MIB,))
def test_fused_bandwidth(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(COLUMNS, (COLUMN,))
def test_one_column(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(SCATTERS, (MANY_BLOCKS,), ("tcp",))
def test_many_blocks(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(STREAMS, (STREAM,), ("tcp",))
def test_posted_stream(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)
