"""Times an operation briefly, so that the whole demo stays quick."""

import statistics
import timeit
from collections.abc import Callable

MAX_ROUNDS = 9
ROUND_SECONDS = 0.005
TOTAL_SECONDS = 0.2  # for all the rounds of one operation


def median_seconds(operation: Callable[[], object]) -> float:
    timer = timeit.Timer(operation)
    once = timer.timeit(1)
    if once > TOTAL_SECONDS:
        return once
    once = min(once, timer.timeit(1))
    calls = max(1, int(ROUND_SECONDS / once))
    rounds = min(MAX_ROUNDS, int(TOTAL_SECONDS / once))
    return statistics.median(timer.repeat(rounds, calls)) / calls
