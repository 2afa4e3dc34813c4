"""Skiff's OpenCL driver over tcp, against the native driver and PoCL-Remote."""

from collections.abc import Callable

from harness.measure import MIB, Run
from harness.parametrize import each_run
from harness.replay import REPLAYED
from implementations.registry import COPIES
from targets import MATRIX

pytestmark = REPLAYED


@each_run(("launch", "launches"), (8,), ("tcp_opencl",))
def test_launching(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(COPIES, (64 * MIB,), ("tcp_opencl",))
def test_bandwidth(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("product",), (MATRIX,), ("tcp_opencl",))
def test_matrix_product(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)
