"""Interleaved rounds: the entries of one match take turns, and every turn's data is checked."""

import itertools
import math
import statistics
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from contenders.base import DEPTH
from pair import ContenderError, Pair
from roster import ROSTER, Contender

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
ROUNDS = 11
BATCH_SECONDS = 0.015
RDMA_BATCH_SECONDS = 0.1  # Emulated, 15 ms would hold a single large transfer.
LARGEST_BATCH = 50_000  # Sums of the pattern stay exact in float32.
TAIL_EVERY = 4  # rounds, one of which has a second turn that times each operation
IDLE_SECONDS, IDLE_SAMPLES = 0.01, 5
ROUND_TRIPS = ("pingpong", "message", "chain")
YARDSTICKS = {"sum": "write", "kernel": "write", "chain": "calls"}  # Skiff also plays these.
OVER_A_NETWORK = (
    *("tcp", "tcp_ucx", "udp", "tcp_scif", "tcp_gateway", "shaped_gateway"),
    *("tcp_group", "tcp_guarded"),
)

_seeds = itertools.count()


def size_label(size: int, gap: str = "") -> str:
    units = {"GiB": GIB, "MiB": MIB, "KiB": KIB, "B": 1}
    return next(f"{size // unit}{gap}{name}" for name, unit in units.items() if size >= unit)


@dataclass(frozen=True)
class Match:
    """Figures that may be compared, because they come from the same rounds."""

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

    def entries(self) -> list["Entry"]:
        able = [each for each in ROSTER[self.transport] if each.can(self.work, self.size)]
        entries = [Entry(self, contender, self.work) for contender in able]
        if yardstick := YARDSTICKS.get(self.work):
            entries += [
                Entry(self, each, yardstick) for each in able if each.name.startswith("skiff")
            ]
        return entries


@dataclass(frozen=True)
class Entry:
    match: Match
    contender: Contender
    work: str

    @property
    def name(self) -> str:
        return self.contender.name + ("" if self.work == self.match.work else f"_{self.work}")

    def __str__(self) -> str:
        return f"{self.match}-{self.name}"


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


def _checked(pair: Pair, match: Match, method: str, work: str, count: int, *more: float) -> Any:
    """Runs `count` operations on fresh data, and checks them."""
    seed = next(_seeds)
    pair.call("fill", work, seed)
    before = pair.network_bytes()
    result = pair.call(method, work, count, *more)[0]
    must_cross = match.transport in OVER_A_NETWORK and pair.contender.uses_network
    if must_cross and pair.network_bytes() - before < count * match.size:
        raise ContenderError(f"{pair.contender.name} went around the network in {match}")
    pair.call("check", work, seed, count)
    return result


def turn(pair: Pair, match: Match, work: str, count: int) -> float:
    """The seconds for one of `count` operations."""
    return float(_checked(pair, match, "run", work, count, IDLE_SECONDS if match.after_idle else 0))


def _take_round(pair: Pair, entry: Entry, samples: Samples, number: int) -> None:
    match = entry.match
    samples.seconds.append(turn(pair, match, entry.work, samples.batch))
    if (requests := pair.call("requests")[0]) is not None:
        samples.requests = max(requests, samples.requests or 0)
    if samples.batch == 1:
        samples.singles.append(samples.seconds[-1])
    elif match.has_tail and number % TAIL_EVERY == 0:
        samples.singles += _checked(pair, match, "run_singly", entry.work, samples.batch)


def _batch(pair: Pair, entry: Entry) -> int:
    """How many operations fill a turn. Finding out also warms the contender up."""
    if entry.match.after_idle:
        return IDLE_SAMPLES
    count = 2 * DEPTH if entry.work.startswith("posted") else 1
    length = RDMA_BATCH_SECONDS if entry.match.transport == "rdma" else BATCH_SECONDS
    while True:
        seconds = turn(pair, entry.match, entry.work, count)
        wanted = min(max(round(length / seconds), 1), LARGEST_BATCH)
        if wanted < 2 * count:
            return max(wanted, count)
        count = wanted


class Arena:
    """Keeps contenders running from one match to the next, asleep when it is not their turn."""

    def __init__(self, rounds: int) -> None:
        self._rounds = rounds
        self._pairs: dict[Contender, Pair] = {}

    def play(self, match: Match, entries: Sequence[Entry]) -> dict[Entry, Samples]:
        try:
            return self._play(match, entries)
        except ContenderError:
            self.close()  # The next match starts from fresh processes.
            raise

    def close(self) -> None:
        while self._pairs:
            self._pairs.popitem()[1].close()

    def _start(self, contender: Contender) -> None:
        self._pairs[contender] = Pair(contender)

    def _play(self, match: Match, entries: Sequence[Entry]) -> dict[Entry, Samples]:
        pairs = self._pairs
        contenders = dict.fromkeys(entry.contender for entry in entries)
        with ThreadPoolExecutor() as starters:  # PyTorch takes seconds to start.
            list(starters.map(self._start, contenders.keys() - pairs.keys()))
        for contender in contenders:
            pairs[contender].prepare(match.size, match.work in ROUND_TRIPS, match.work)
        results = {}
        for entry in entries:
            pair = pairs[entry.contender]
            results[entry] = Samples(_batch(pair, entry), pair.call("path")[0])
        for number in range(self._rounds):
            first = number % len(entries)  # Nobody always goes first.
            for entry in (*entries[first:], *entries[:first]):
                _take_round(pairs[entry.contender], entry, results[entry], number)
        for contender in contenders:
            pairs[contender].call("release")
        return results
