"""shm and tcp against other libraries. Each test is one run."""

from collections.abc import Callable

from harness.measure import MIB, Run
from harness.parametrize import each_run
from harness.replay import REPLAYED
from implementations.registry import COLUMNS, COPIES, MESSAGES, POSTED, SCATTERS, STREAMS
from targets import COLUMN, MANY_BLOCKS, SIZES, STREAM

pytestmark = REPLAYED


@each_run(COPIES, SIZES)
def test_every_size(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("pingpong",), (8,))
def test_round_trip(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run((*MESSAGES, *POSTED), (8,))
def test_small_operations(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(COPIES, (8,), after_idle=True)
def test_latency_after_idleness(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("sum",), (16 * MIB,))
def test_fused_bandwidth(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(COLUMNS, (COLUMN,))
def test_one_column(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(SCATTERS, (MANY_BLOCKS,), ("tcp",))
def test_many_blocks(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(STREAMS, (STREAM,))
def test_posted_stream(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)
