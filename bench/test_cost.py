"""What Skiff takes from the application: memory and CPU, and how they grow with scale."""

from dataclasses import replace

import numpy as np
import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from harness.measure import GIB, KIB, MIB, Case, turn
from harness.pair import Pair
from harness.replay import REPLAYED, replay
from implementations.registry import skiff
from report.tables import Report

pytestmark = REPLAYED

SIDES = ("initiator", "target")
STATE_SECONDS = 1.0
GROWTH_ROUNDS = 9


@pytest.mark.parametrize(
    ("transport", "memory", "settings"),
    [
        pytest.param("shm", "library", {}, id="shm-mapped"),
        pytest.param("shm", "array", {}, id="shm-array"),
        pytest.param("shm", "array", {"SKIFF_SHM_CROSS_MEMORY": "false"}, id="shm-ring"),
        pytest.param("tcp", "array", {}, id="tcp-array"),
    ],
)
def test_footprint(
    transport: str,
    memory: str,
    settings: dict[str, str],
    benchmark: BenchmarkFixture,
    report: Report,
) -> None:
    """The benchmark's rounds are a write, a read and a sum of 1 GiB, in fresh processes."""
    with Pair(skiff(transport, memory, **settings)) as pair:
        pair.prepare(GIB)
        cases = [Case(transport, work, GIB) for work in ("write", "read", "sum")]
        replay(benchmark, "footprint", [turn(pair, case, case.work, 1) for case in cases])
        path = pair.call("path")[0]
        for side, extra in zip(SIDES, pair.call("extra_memory"), strict=True):
            benchmark.extra_info[f"{side}_extra_bytes"] = extra
            report.costs["memory", transport][f"{path}, {side}"] = extra / MIB


@pytest.mark.parametrize("state", ["idle", "wait", "recv"])
@pytest.mark.parametrize("transport", ["shm", "tcp", "ucx", "udp"])
def test_cpu(transport: str, state: str, benchmark: BenchmarkFixture, report: Report) -> None:
    """The benchmark's rounds are each side's CPU seconds in a second that follows some traffic."""
    with Pair(skiff(transport, "array")) as pair:
        pair.prepare(MIB)
        turn(pair, Case(transport, "sum", MIB), "sum", 10)
        shares = pair.call("cpu_share", state, STATE_SECONDS)
    replay(benchmark, "cpu", shares)
    for side, share in zip(SIDES, shares, strict=True):
        report.costs["cpu", transport][f"{state}, {side}"] = 100 * share


def _cost_of_each(transport: str, things: str, count: int) -> tuple[float, float]:
    """Seconds, and the bytes of the side that needs more."""
    with Pair(replace(skiff(transport, "array"), side="load:Growing")) as pair:
        before = pair.call("resident")
        seconds = pair.call("grow", things, count)[0]
        return seconds / count, max(np.subtract(pair.call("resident"), before)) / count


@pytest.mark.parametrize(("things", "usual"), [("endpoints", 100), ("windows", 1000)])
@pytest.mark.parametrize("transport", ["shm", "tcp"])
def test_growth(
    transport: str, things: str, usual: int, benchmark: BenchmarkFixture, report: Report
) -> None:
    """The benchmark's rounds are the seconds for one, among ten times the usual number."""
    rounds = [
        [_cost_of_each(transport, things, count) for count in (usual, 10 * usual)]
        for _ in range(GROWTH_ROUNDS)
    ]
    replay(benchmark, "growth", [many[0] for _, many in rounds])
    few, many = np.median(rounds, axis=0)
    for cost, ratio in zip(("time growth", "memory growth"), many / few, strict=True):
        report.costs[cost, transport][things] = ratio
    if things == "endpoints":
        report.costs["endpoint", transport][things] = many[1] / KIB
