"""Thousands of tensors, many peers, and transfers on a CUDA stream."""

from collections.abc import Callable

import pytest

from harness.measure import Run
from harness.replay import REPLAYED
from targets import WORKLOAD_ROWS

pytestmark = REPLAYED

CASES = dict.fromkeys(row.case for row in WORKLOAD_ROWS)


@pytest.mark.parametrize("run", [run for case in CASES for run in case.runs()], ids=str)
def test_workload(run: Run, measure: Callable[[Run], None]) -> None:
    measure(run)
