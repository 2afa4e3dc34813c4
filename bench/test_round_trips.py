"""Counts round trips, on a link whose delay is far longer than the processing."""

import statistics

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from harness.measure import turn
from harness.pair import Pair
from harness.replay import REPLAYED, replay
from report.tables import Report
from targets import TRIP_ROWS, TripRow

pytestmark = REPLAYED

ROUNDS = 3


@pytest.mark.parametrize("row", TRIP_ROWS, ids=lambda row: f"{row.case}-{row.implementation.name}")
def test_round_trips(
    row: TripRow, benchmark: BenchmarkFixture, report: Report, pytestconfig: pytest.Config
) -> None:
    case = row.case
    with Pair(row.implementation) as pair:
        pair.prepare(case.size, work=case.work)
        rounds = pytestconfig.getoption("rounds") or ROUNDS
        seconds = [turn(pair, case, case.work, 1) for _ in range(rounds)]
    replay(benchmark, "round trips", seconds)
    trips = statistics.median(seconds) / (2 * row.implementation.delay)
    assert trips >= 1, "the data bypassed the link"
    benchmark.extra_info["round_trips"] = report.trips[row] = trips
