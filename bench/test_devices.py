"""Device windows, kernels and chains. Without a GPU, conftest.py leaves out what needs one."""

from collections.abc import Callable

import pytest

from entries import each_entry
from measure import KIB, MIB, Entry, Match
from replay import REPLAYED
from rows import EXAMPLE_SIZES, LARGE, MODEL, PLACES, SCATTERED

pytestmark = REPLAYED

EXAMPLE_ENTRIES = [
    entry
    for place in PLACES
    for name, size in EXAMPLE_SIZES.items()
    for entry in Match(f"daemon_{place}", name, size).entries()
]


@each_entry(("write",), (8,), ("shm_gpu",))
def test_small_upload(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("write",), (LARGE,), ("shm_gpu", "tcp_gpu"))
def test_large_upload(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("write",), (MODEL,), ("tls_gpu",))
def test_encrypted_upload(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("sum",), (LARGE,), ("gpu_gpu",))
def test_fused_sum(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("scatter",), (SCATTERED,), ("gpu_gpu",))
def test_scattered_blocks(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("chain",), (4 * KIB,), ("tcp_device", "tcp_host"))
def test_three_steps(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@each_entry(("kernel",), (16 * MIB,), ("tcp_host",))
def test_users_operation(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)


@pytest.mark.parametrize("entry", EXAMPLE_ENTRIES, ids=str)
def test_examples(entry: Entry, measure: Callable[[Entry], None]) -> None:
    measure(entry)
