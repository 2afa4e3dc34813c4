"""Latency and bandwidth to a daemon, on each transport."""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

import skiff

PERCENTILES = (50, 90, 99)
MIN_RUNS = 3
MIN_PERCENTILE_RUNS = 100
MIN_SIZE = 8
COSTS = ("registrations", "work_requests")


class Plan(NamedTuple):
    address: str
    device: str
    largest: int
    seconds: float
    timeout: float

    def sizes(self, factor: int) -> list[int]:
        sizes = [self.largest]
        while sizes[0] // factor >= MIN_SIZE:
            sizes.insert(0, sizes[0] // factor)
        return sizes


def timings(work: Callable[[], object], seconds: float, min_runs: int = MIN_RUNS) -> list[float]:
    work()  # a warm-up, which compiles and touches the pages
    times: list[float] = []
    end = time.perf_counter() + seconds
    while (began := time.perf_counter()) < end or len(times) < min_runs:
        work()
        times.append(time.perf_counter() - began)
    return times


def _costs(peer: skiff.Endpoint, work: Callable[[], object]) -> dict[str, int]:
    before = peer.stats()
    work()
    return {name: peer.stats()[name] - before[name] for name in COSTS}


def _measure(peer: skiff.Endpoint, plan: Plan) -> dict[str, Any]:
    window = peer.zeros(plan.largest, "uint8", device=plan.device)
    sent = np.random.default_rng().integers(256, size=plan.largest, dtype=np.uint8)
    received = np.zeros_like(sent)

    def operations(size: int) -> dict[str, Callable[[], object]]:
        return {
            "write": partial(window.write, sent[:size], np.s_[:size]),
            "read": partial(window.read, np.s_[:size], out=received[:size]),
        }

    figures: dict[str, Any] = {"path": window.path, "latency_seconds": {}}
    for name, work in operations(MIN_SIZE).items():
        found = np.percentile(timings(work, plan.seconds, MIN_PERCENTILE_RUNS), PERCENTILES)
        figures["latency_seconds"][name] = {
            f"p{each}": float(value) for each, value in zip(PERCENTILES, found, strict=True)
        }
    figures["bytes_per_second"] = [{"size": size} for size in plan.sizes(16)]
    for row in figures["bytes_per_second"]:
        for name, work in operations(row["size"]).items():
            row[name] = row["size"] / statistics.median(timings(work, plan.seconds))
    if peer.stats()["work_requests"]:
        figures["costs"] = [
            {"operation": name, "size": size} | _costs(peer, work)
            for size in (MIN_SIZE, plan.largest)
            for name, work in operations(size).items()
        ]
    if not np.array_equal(sent, received):
        raise RuntimeError(f"what was read back over {peer.transport} is not what was written")
    return figures


def measure_all(plan: Plan, wanted: str) -> list[dict[str, Any]]:
    """`wanted` is the transport setting. A transport that cannot connect gets a row with why."""
    skiff.connect(plan.address, plan.timeout).close()  # an unreachable daemon fails just once
    # fabric is the same as udp, unless a setting names another provider.
    names = [each.name for each in skiff.transports() if each.name != "fabric"]
    rows = []
    for name in names if wanted == "auto" else wanted.split(","):
        try:
            with skiff.connect(plan.address, plan.timeout, transport=name) as peer:
                rows.append({"name": name} | _measure(peer, plan))
        except (ConnectionError, TimeoutError) as error:
            rows.append({"name": name, "unusable": error.strerror or str(error)})
    return rows
