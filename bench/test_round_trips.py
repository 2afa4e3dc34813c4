"""How many round trips some work takes, on a link whose delay dwarfs all else."""

import statistics

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from measure import turn
from pair import Pair
from replay import REPLAYED, replay
from report import Report
from rows import TRIP_ROWS, TripRow

pytestmark = REPLAYED

ROUNDS = 3


@pytest.mark.parametrize("row", TRIP_ROWS, ids=lambda row: f"{row.match}-{row.contender.name}")
def test_round_trips(
    row: TripRow, benchmark: BenchmarkFixture, report: Report, pytestconfig: pytest.Config
) -> None:
    match = row.match
    with Pair(row.contender) as pair:
        pair.prepare(match.size, work=match.work)
        rounds = pytestconfig.getoption("rounds") or ROUNDS
        seconds = [turn(pair, match, match.work, 1) for _ in range(rounds)]
    replay(benchmark, "round trips", seconds)
    trips = statistics.median(seconds) / (2 * row.contender.delay)
    assert trips >= 1, "it went around the link"
    benchmark.extra_info["round_trips"] = report.trips[row] = trips
