"""Device windows, kernels and chains. Without a GPU, conftest.py leaves out what needs one."""

from collections.abc import Callable

import pytest

from harness.measure import KIB, MIB, Case, Run
from harness.parametrize import each_run
from harness.replay import REPLAYED
from targets import EXAMPLE_SIZES, LARGE, MODEL, PLACES, SCATTERED

pytestmark = REPLAYED

EXAMPLE_RUNS = [
    run
    for place in PLACES
    for name, size in EXAMPLE_SIZES.items()
    for run in Case(f"daemon_{place}", name, size).runs()
]


@each_run(("write",), (8,), ("shm_gpu",))
def test_small_upload(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("write",), (LARGE,), ("shm_gpu", "tcp_gpu"))
def test_large_upload(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("write",), (MODEL,), ("tls_gpu",))
def test_encrypted_upload(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("sum",), (LARGE,), ("gpu_gpu", "shm_gpu"))
def test_fused_sum(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("scatter",), (SCATTERED,), ("gpu_gpu",))
def test_scattered_blocks(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("chain",), (4 * KIB,), ("tcp_device", "tcp_host"))
def test_chain(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@each_run(("kernel",), (16 * MIB,), ("tcp_host",))
def test_user_kernel(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)


@pytest.mark.parametrize("run", EXAMPLE_RUNS, ids=str)
def test_examples(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)
