"""Interleaved rounds: the runs of one case take turns, and every turn's data is checked."""

import itertools
import math
import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from typing import Any

from implementations.base import DEPTH
from implementations.registry import REGISTRY, Implementation

from .pair import IN_NAMESPACE, ImplementationError, Pair

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
ROUNDS = 11
BATCH_SECONDS = 0.015
RDMA_BATCH_SECONDS = 0.1  # Emulated, 15 ms would hold a single large transfer.
WORKLOAD_BATCH_SECONDS = 0.05  # In 15 ms, six writers would hardly get going together.
MAX_BATCH = 50_000  # Sums of the pattern stay exact in float32.
TAIL_EVERY = 4  # One round in this many has a second turn, which times each operation.
IDLE_SECONDS, IDLE_SAMPLES = 0.01, 5
ROUND_TRIPS = ("pingpong", "message", "chain")
# In a case of the first kind of work Skiff also does the second, as a reference.
REFERENCE_WORKS = {
    **{"sum": "write", "kernel": "write", "chain": "calls"},
    **dict.fromkeys(("products", "graph", "atomic"), "alone"),
}
NETWORK_TRANSPORTS = (
    *("tcp", "tcp_ucx", "udp", "tcp_scif", "tcp_gateway", "shaped_gateway"),
    *("tcp_group", "tcp_guarded", "tcp_workload"),
)

_seeds = itertools.count()


def size_label(size: int, gap: str = "") -> str:
    units = {"GiB": GIB, "MiB": MIB, "KiB": KIB, "B": 1}
    return next(f"{size // unit}{gap}{name}" for name, unit in units.items() if size >= unit)


@dataclass(frozen=True)
class Case:
    """One kind of work at one size on one transport. Only times within a case are compared."""

    transport: str
    work: str
    size: int
    after_idle: bool = False

    def __str__(self) -> str:
        work = f"idle_{self.work}" if self.after_idle else self.work
        return f"{self.transport}-{work}-{size_label(self.size)}"

    @property
    def has_tail(self) -> bool:
        return self.transport in ("shm", "tcp") and not self.after_idle

    def runs(self) -> list["Run"]:
        able = [each for each in REGISTRY[self.transport] if each.can(self.work, self.size)]
        runs = [Run(self, implementation, self.work) for implementation in able]
        if reference := REFERENCE_WORKS.get(self.work):
            runs += [Run(self, each, reference) for each in able if each.name.startswith("skiff")]
        return runs


@dataclass(frozen=True)
class Run:
    """One implementation's part in a case."""

    case: Case
    implementation: Implementation
    work: str

    @property
    def name(self) -> str:
        return self.implementation.name + ("" if self.work == self.case.work else f"_{self.work}")

    def __str__(self) -> str:
        return f"{self.case}-{self.name}"


@dataclass
class Samples:
    batch: int
    path: str
    requests: float | None = None  # for one operation, in the round that made the most
    seconds: list[float] = field(default_factory=list)  # for one operation, in each round
    singles: list[float] = field(default_factory=list)  # for operations that were timed alone

    @property
    def median(self) -> float:
        return statistics.median(self.seconds)

    @property
    def tail(self) -> float:
        """The 99th percentile, which among fewer than a hundred is the slowest."""
        return sorted(self.singles)[math.ceil(0.99 * len(self.singles)) - 1]


def _checked(pair: Pair, case: Case, method: str, work: str, count: int, *more: float) -> Any:
    """Runs `count` operations on fresh data, and checks them."""
    seed = next(_seeds)
    pair.call("fill", work, seed)
    # Outside a namespace the count would include other programs' traffic.
    must_cross = (
        IN_NAMESPACE and case.transport in NETWORK_TRANSPORTS and pair.implementation.uses_network
    )
    before = pair.network_bytes() if must_cross else 0
    result = pair.call(method, work, count, *more)[0]
    if must_cross and pair.network_bytes() - before < count * case.size:
        raise ImplementationError(f"{pair.implementation.name} bypassed the network in {case}")
    pair.call("check", work, seed, count)
    return result


def turn(pair: Pair, case: Case, work: str, count: int) -> float:
    """The seconds for one of `count` operations."""
    return float(_checked(pair, case, "run", work, count, IDLE_SECONDS if case.after_idle else 0))


def _take_round(pair: Pair, run: Run, samples: Samples, with_tail: bool) -> None:
    case = run.case
    samples.seconds.append(turn(pair, case, run.work, samples.batch))
    if (requests := pair.call("requests")[0]) is not None:
        samples.requests = max(requests, samples.requests or 0)
    if samples.batch == 1:
        samples.singles.append(samples.seconds[-1])
    elif case.has_tail and with_tail:
        samples.singles += _checked(pair, case, "run_singly", run.work, samples.batch)


def _batch(pair: Pair, run: Run) -> int:
    """How many operations fill a turn. Finding out also warms the implementation up."""
    if run.case.after_idle:
        return IDLE_SAMPLES
    count = 2 * DEPTH if run.work.startswith("posted") else 1
    length = RDMA_BATCH_SECONDS if run.case.transport == "rdma" else BATCH_SECONDS
    if run.case.transport.endswith("workload"):
        length = WORKLOAD_BATCH_SECONDS
    while True:
        seconds = turn(pair, run.case, run.work, count)
        wanted = min(max(round(length / seconds), 1), MAX_BATCH)
        if wanted < 2 * count:
            return max(wanted, count)
        count = wanted


class Harness:
    """Keeps the processes from one case to the next. They sleep between their turns."""

    def __init__(self, rounds: int, comparing: bool = False) -> None:
        """`comparing` is for one run on two builds: equal batches, and no turns for the tail."""
        self._rounds, self._comparing = rounds, comparing
        self._pairs: dict[Implementation, Pair] = {}

    def measure(self, case: Case, runs: Sequence[Run]) -> dict[Run, Samples]:
        try:
            return self._measure(case, runs)
        except ImplementationError:
            self.close()  # The next case starts from fresh processes.
            raise

    def close(self) -> None:
        while self._pairs:
            self._pairs.popitem()[1].close()

    def _start(self, implementation: Implementation) -> None:
        self._pairs[implementation] = Pair(implementation)

    def _measure(self, case: Case, runs: Sequence[Run]) -> dict[Run, Samples]:
        pairs = self._pairs
        implementations = dict.fromkeys(run.implementation for run in runs)
        with ThreadPoolExecutor() as starters:  # PyTorch takes seconds to start.
            list(starters.map(self._start, implementations.keys() - pairs.keys()))
        for implementation in implementations:
            pairs[implementation].prepare(case.size, case.work in ROUND_TRIPS, case.work)
        results = {}
        for run in runs:
            pair = pairs[run.implementation]
            results[run] = Samples(_batch(pair, run), pair.call("path")[0])
        if self._comparing:
            batch = max(samples.batch for samples in results.values())
            results = {run: replace(samples, batch=batch) for run, samples in results.items()}
        for number in range(self._rounds):
            with_tail = number % TAIL_EVERY == 0 and not self._comparing
            first = number % len(runs)  # A different run starts each round.
            for run in (*runs[first:], *runs[:first]):
                _take_round(pairs[run.implementation], run, results[run], with_tail)
        for implementation in implementations:
            pairs[implementation].check_libraries()
            pairs[implementation].call("release")
        return results
