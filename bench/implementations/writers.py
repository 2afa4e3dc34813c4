"""Several processes that write to one owner. An operation is WRITERS sums, or WRITERS writes."""

import multiprocessing
from multiprocessing.connection import Connection
from typing import Any

import skiff

from . import buffers
from .skiff_python import TIMEOUT, Skiff

WRITERS = 6
# The numbers of processes and of windows, for each variant.
ARRANGEMENTS = {"each": (WRITERS, WRITERS), "shared": (WRITERS, 1), "single": (1, 1)}


class Writer:
    def __init__(self, peer: skiff.Endpoint, number: int) -> None:
        self.peer, self.number = peer, number

    def attach(self, name: str, windows: int) -> None:
        self.remote = self.peer.windows(name, TIMEOUT)[str(self.number % windows)]
        self.local = buffers.ordinary_array(self.remote.nbytes)

    def fill(self, seed: int, windows: int) -> None:
        buffers.fill(self.local, seed + self.number % windows)

    def write(self, count: int, op: Any) -> None:
        for _ in range(count):
            self.remote.write(self.local, op=op)


def _obey(pipe: Connection, address: str, number: int) -> None:
    """Calls the methods of a Writer, until the pipe is closed."""
    with skiff.connect(address) as peer:
        writer = Writer(peer, number)
        while True:
            try:
                method, arguments = pipe.recv()
            except EOFError:
                return
            pipe.send(getattr(writer, method)(*arguments))


class Writers(Skiff):
    """The initiator only starts the writing processes, and times them until the last has ended."""

    def connect(self, address: str) -> None:
        super().connect(address)
        processes, self.window_count = ARRANGEMENTS[self.variant]
        self.pipes: list[Connection] = []
        spawn = multiprocessing.get_context("spawn")
        for number in range(processes if self.is_initiator else 0):
            ours, theirs = spawn.Pipe()
            spawn.Process(target=_obey, args=(theirs, address, number)).start()
            theirs.close()
            self.pipes.append(ours)

    def _call(self, method: str, *arguments: object) -> None:
        for pipe in self.pipes:
            pipe.send((method, arguments))
        for pipe in self.pipes:
            if not pipe.poll(TIMEOUT):
                raise TimeoutError(f"a writer hangs in {method}")
            try:
                pipe.recv()
            except EOFError:  # The worker would take this for the end of the harness.
                raise RuntimeError(f"a writer failed in {method}") from None

    def prepare(self, size: int, both_ways: bool) -> None:
        self.generation += 1
        count = self.window_count if self.is_target else 0
        self.totals = [buffers.ordinary_array(size // WRITERS) for _ in range(count)]
        if self.is_target:
            by_key = {str(key): total for key, total in enumerate(self.totals)}
            self.windows = self.listener.register_all(by_key, str(self.generation), "rw")

    def attach(self, key: None) -> None:
        self._call("attach", str(self.generation), self.window_count)

    def deregister(self) -> None:
        if self.is_target:
            self.windows.close()
        self.totals = []

    def path(self) -> str:
        return ""

    def close(self) -> None:
        for pipe in self.pipes:
            pipe.close()
        super().close()

    def fill(self, work: str, seed: int) -> None:
        self._call("fill", seed, self.window_count)
        for total in self.totals:
            total.fill(0)

    def check(self, work: str, seed: int, count: int) -> None:
        times = (count + 1) * WRITERS // self.window_count if work == "sum" else 1
        for number, total in enumerate(self.totals):
            buffers.check(total, seed + number, times)

    def write(self, count: int) -> None:
        self._call("write", count * WRITERS // len(self.pipes), None)

    def sum(self, count: int) -> None:
        self._call("write", count * WRITERS // len(self.pipes), "sum")
