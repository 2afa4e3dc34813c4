"""The methods that the harness calls in each process of an implementation."""

import os
import statistics
import time
from typing import Any

from . import buffers, layouts
from .buffers import Buffer

NOTHING = buffers.ordinary_array(0)
DEPTH = 16
TARGET_HOST = os.environ.get("BENCH_TARGET_HOST", "127.0.0.1")


class Side:
    """One process of an implementation. Rank 0 is the initiator and rank 1 the target.

    The harness calls each method on both sides at once, and waits for both: `listen` and `connect`,
    then for each case `expect`, `prepare` and `attach`, any number of turns (`fill`, `run` or
    `run_singly`, `check`) and `release`.

    A kind of work is a method that takes a count and performs that many operations, each complete
    at the target before the next starts:

    write     the initiator's `local` goes to the target's `exposed`
    sum       the same, added to what is there
    kernel    the same, added by a user's kernel
    read      the reverse of write
    send      a write by send and receive, which the target acknowledges with 8 bytes
    pingpong  a write, which the target awaits and sends back to the initiator's `exposed`
    message   the same round trip, by send and receive

    `posted_write` and `posted_read` differ: they keep DEPTH operations in flight, and end when all
    have completed. layouts.py describes more kinds.
    """

    local: Buffer = NOTHING
    exposed: Buffer = NOTHING
    work = ""

    def __init__(self, rank: int, variant: str) -> None:
        self.variant = variant
        self.is_initiator = rank == 0
        self.is_target = rank == 1
        self.token = buffers.ordinary_array(8)

    def listen(self) -> str:
        """Returns an address, which the other side's `connect` is given."""
        return ""

    def connect(self, address: str) -> None:
        pass

    def register(self, size: int) -> Buffer:
        """Returns memory that the other side can reach. The size may be 0."""
        return buffers.ordinary_array(size)

    def attach(self, key: Any) -> None:
        """Takes what the target's `prepare` returned, for a library that passes no keys itself."""

    def deregister(self) -> None:
        """Undoes `register`."""

    def serve(self, work: str, count: int) -> None:
        """The target's part in `count` operations. If it returns at once, the target sleeps."""

    def finish(self, work: str) -> None:
        """The initiator's way to end `serve`, after the clock has stopped."""

    def path(self) -> str:
        """How the data travels, if the library says."""
        return ""

    def requests(self) -> float | None:
        """Work requests, or puts and gets, for each operation of the last turn, if it says."""
        return None

    def close(self) -> None:
        pass

    def pin(self) -> None:
        """Takes a core that the other side does not, so that two spinning sides never share."""
        cores = sorted(os.sched_getaffinity(0))
        os.sched_setaffinity(0, {cores[self.is_target % len(cores)]})

    def expect(self, work: str) -> None:
        self.work = work

    def prepare(self, size: int, both_ways: bool) -> object:
        layout = layouts.layout_of(self.work)
        self.local = buffers.ordinary_array(size if self.is_initiator else 0)
        if layout == "column":
            square = self.register(size * layouts.SIDE if self.is_target else 0)
            square.fill(0)
            self.exposed = square[layouts.COLUMN :: layouts.SIDE]
        else:
            self.exposed = self.register(size if self.is_target or both_ways else 0)
        if layout == "scattered":
            self.our_blocks, self.their_blocks = layouts.block_orders(size // layouts.BLOCK)
        return None

    def pieces(self, window: int) -> tuple[list[int], list[int], int]:
        """For a library that takes addresses: ours, the target's, and the length of each piece."""
        start = self.local.ctypes.data
        if layouts.layout_of(self.work) != "scattered":
            return [start], [window], self.local.nbytes
        ours = layouts.block_addresses(start, self.our_blocks)
        return ours, layouts.block_addresses(window, self.their_blocks), layouts.BLOCK

    def request_and_response(self, work: str) -> tuple[Buffer, Buffer]:
        """For a library that only sends: eight bytes acknowledge a write, or ask to read."""
        data = self.exposed if self.is_target else self.local
        if work == "sum" and self.is_target:
            data = buffers.ordinary_array(data.nbytes)  # received here, and then added
        return (self.token, data) if work == "read" else (data, self.token)

    def release(self) -> None:
        self.deregister()
        self.local = self.exposed = NOTHING

    def fill(self, work: str, seed: int) -> None:
        source, destination = self.source_and_destination(work)
        buffers.fill(source, seed)
        destination.fill(0)

    def check(self, work: str, seed: int, count: int) -> None:
        _, destination = self.source_and_destination(work)
        if layouts.layout_of(work) == "scattered" and destination.size:
            orders = (self.our_blocks, self.their_blocks)[:: 1 if self.is_target else -1]
            destination = layouts.in_source_order(layouts.in_rows(destination, work), *orders)
        buffers.check(destination, seed, count + 1 if work in ("sum", "kernel") else 1)

    def run(self, work: str, count: int, pause: float) -> float | None:
        """Returns the initiator's seconds per operation, each after `pause` seconds of sleep."""
        if not self.is_initiator:
            self.serve(work, count + 1)
            return None
        self.timed(work, 1)  # Waking the target and mapping its pages stay off the clock.
        if pause:
            seconds = statistics.median(self._after_pause(work, pause) for _ in range(count))
        else:
            seconds = self.timed(work, count) / count
        self.finish(work)
        return seconds

    def run_singly(self, work: str, count: int) -> list[float] | None:
        """As `run`, but reads the clock around each operation."""
        if not self.is_initiator:
            self.serve(work, count + 1)
            return None
        _, *seconds = (self.timed(work, 1) for _ in range(count + 1))
        self.finish(work)
        return seconds

    def timed(self, work: str, count: int) -> float:
        loop = getattr(self, work)
        start = time.perf_counter()
        loop(count)
        return time.perf_counter() - start

    def _after_pause(self, work: str, pause: float) -> float:
        time.sleep(pause)
        return self.timed(work, 1)

    def source_and_destination(self, work: str) -> tuple[Buffer, Buffer]:
        return (self.exposed, self.local) if work.endswith("read") else (self.local, self.exposed)
