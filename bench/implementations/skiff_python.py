"""Skiff, from Python. The variant says whose memory the window is: "library" or "array"."""

import contextlib
import re
import time
from collections import deque
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import skiff

from . import layouts
from .base import DEPTH, TARGET_HOST, Side
from .buffers import Buffer, ordinary_array

TIMEOUT = 60.0


def status_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


def _keep_posting(post: "Callable[[], skiff.Request[Any]]", count: int) -> None:
    in_flight = deque(post() for _ in range(min(count, DEPTH)))
    for _ in range(count - DEPTH):
        in_flight.popleft().wait()
        in_flight.append(post())
    for request in in_flight:
        request.wait()


class Skiff(Side):
    def __init__(self, rank: int, variant: str) -> None:
        super().__init__(rank, variant)
        self.resident_at_start = status_bytes("VmRSS")
        self.generation = 0

    def listen(self) -> str:
        if not self.is_target:
            return ""
        self.listener = skiff.listen(f"{TARGET_HOST}:0")
        return self.listener.address

    def connect(self, address: str) -> None:
        self.peer = self.listener.accept() if self.is_target else skiff.connect(address)

    def register(self, size: int) -> Buffer:
        array: Buffer = (
            skiff.zeros((size // 4,), np.float32)
            if self.variant == "library"
            else ordinary_array(size)
        )
        # A new name each time, or the lookup could find the window that is being deregistered.
        self.generation += 1
        name = str(self.generation)
        self.window = self.peer.register(layouts.in_rows(array, self.work), name, access="rw")
        self.remote = self.peer.window(name, timeout=TIMEOUT)
        return array

    def deregister(self) -> None:
        self.window.close()

    def path(self) -> str:
        return self.remote.path

    def requests(self) -> float:
        return self.requests_in_turn

    def run(self, work: str, count: int, pause: float) -> float | None:
        before = self.peer.stats()["native_requests"]
        seconds = super().run(work, count, pause)
        self.requests_in_turn = (self.peer.stats()["native_requests"] - before) / (count + 1)
        return seconds

    def close(self) -> None:
        self.peer.close()

    def write(self, count: int) -> None:
        write, local = self.remote.write, self.local
        for _ in range(count):
            write(local)

    def read(self, count: int) -> None:
        read, local = self.remote.read, self.local
        for _ in range(count):
            read(out=local)

    def posted_write(self, count: int) -> None:
        _keep_posting(partial(self.remote.post_write, self.local), count)

    def posted_read(self, count: int) -> None:
        _keep_posting(partial(self.remote.post_read, out=self.local), count)

    def column_write(self, count: int) -> None:
        write, local, column = self.remote.write, self.local, np.s_[:, layouts.COLUMN]
        for _ in range(count):
            write(local, column)

    def column_read(self, count: int) -> None:
        read, local, column = self.remote.read, self.local, np.s_[:, layouts.COLUMN]
        for _ in range(count):
            read(column, out=local)

    def scattered_write(self, count: int) -> None:
        blocks = layouts.in_rows(self.local, self.work)
        for _ in range(count):
            self.remote.write(blocks, self.their_blocks, local_at=self.our_blocks)

    def scattered_read(self, count: int) -> None:
        blocks = layouts.in_rows(self.local, self.work)
        for _ in range(count):
            self.remote.read(self.their_blocks, out=blocks, local_at=self.our_blocks)

    def attach(self, key: None) -> None:
        if self.work == "streamed_write":
            self.stream = list(enumerate(layouts.in_rows(self.local, self.work)))

    def streamed_write(self, count: int) -> None:
        post, fence, stream = self.remote.post_write, self.peer.fence, self.stream
        for _ in range(count):
            for at, piece in stream:
                post(piece, at)
            fence()

    def sum(self, count: int) -> None:
        write, local = self.remote.write, self.local
        for _ in range(count):
            write(local, op="sum")

    def pingpong(self, count: int) -> None:
        write, wait, local = self.remote.write, self.window.wait, self.local
        for _ in range(count):
            write(local, notify=True)
            wait()

    def message(self, count: int) -> None:
        send, recv, data = self.peer.send, self.peer.recv, self.local.tobytes()
        for _ in range(count):
            send(data)
            echo = recv()
        self.exposed.data.cast("B")[:] = echo

    def serve(self, work: str, count: int) -> None:
        if work == "message":
            send, recv = self.peer.send, self.peer.recv
            for _ in range(count):
                send(data := recv())
            self.exposed.data.cast("B")[:] = data
        if work == "pingpong":
            write, wait, exposed = self.remote.write, self.window.wait, self.exposed
            for _ in range(count):
                wait()
                write(exposed, notify=True)

    def extra_memory(self) -> int:
        """The peak of resident bytes since before connecting, less buffers and mapped windows."""
        mapped = self.remote.nbytes if self.remote.path == "mapped" else 0
        expected = self.resident_at_start + self.local.nbytes + self.exposed.nbytes + mapped
        return status_bytes("VmHWM") - expected

    def cpu_share(self, state: str, seconds: float) -> float:
        """The share of one core that all threads use while this one stays in `state`."""
        stay = {"idle": time.sleep, "wait": self.window.wait, "recv": self.peer.recv}[state]
        wall, cpu = time.perf_counter(), time.process_time()
        with contextlib.suppress(TimeoutError):
            stay(seconds)
        return (time.process_time() - cpu) / (time.perf_counter() - wall)
