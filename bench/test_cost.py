"""What Skiff takes from the application: memory during a transfer, and CPU between transfers."""

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from measure import GIB, MIB, Match, turn
from pair import Pair
from replay import REPLAYED, replay
from report import Report
from roster import skiff

pytestmark = REPLAYED

SIDES = ("initiator", "target")
STATE_SECONDS = 1.0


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
        matches = [Match(transport, work, GIB) for work in ("write", "read", "sum")]
        replay(benchmark, "footprint", [turn(pair, match, match.work, 1) for match in matches])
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
        turn(pair, Match(transport, "sum", MIB), "sum", 10)
        shares = pair.call("cpu_share", state, STATE_SECONDS)
    replay(benchmark, "cpu", shares)
    for side, share in zip(SIDES, shares, strict=True):
        report.costs["cpu", transport][f"{state}, {side}"] = 100 * share
