"""Skiff on the delayed link, where an operation's time is a count of round trips."""

import ctypes
import time
from pathlib import Path

import numpy as np

import skiff

from . import buffers
from .base import TARGET_HOST, Side
from .c_loops import CLoops, span
from .daemons import Daemon
from .skiff_python import TIMEOUT, Skiff

PAIRS = 20


class Connecting(Side):
    """The work is `dial`. The variant says to what: "listener" or "daemon"."""

    def listen(self) -> str:
        if self.is_initiator:
            return ""
        self.server = Daemon() if self.variant == "daemon" else skiff.listen(f"{TARGET_HOST}:0")
        return self.server.address

    def connect(self, address: str) -> None:
        self.address = address

    def close(self) -> None:
        if self.is_target:
            self.server.close()

    def timed(self, work: str, count: int) -> float:
        seconds = 0.0
        for _ in range(count):
            start = time.perf_counter()
            with skiff.connect(self.address, timeout=TIMEOUT) as peer:
                seconds += time.perf_counter() - start
                assert peer.encrypted and peer.transport == "tcp"
        return seconds

    def check(self, work: str, seed: int, count: int) -> None:
        pass


class Alternating(Skiff):
    """The work is `pairs`: PAIRS posted reads, each followed by a write to the same place."""

    def pairs(self, count: int) -> None:
        sources = [self.local + np.float32(left) for left in reversed(range(PAIRS))]
        for _ in range(count):
            reads = []
            for source in sources:
                reads.append(self.remote.post_read())
                self.remote.post_write(source)
            self.peer.fence()
            assert np.array_equal([read.wait() for read in reads[1:]], sources[:-1])


class Calling(Side):
    """Blocking service calls. The work says what has the size: `argument`, `result` or `both`."""

    def listen(self) -> str:
        if self.is_initiator:
            return ""
        self.daemon = Daemon(f"--service={Path(__file__).with_name('served.py')}")
        return self.daemon.address

    def connect(self, address: str) -> None:
        if self.is_initiator:
            self.service = skiff.connect_service(address, timeout=TIMEOUT)

    def close(self) -> None:
        if self.is_target:
            self.daemon.close()

    def fill(self, work: str, seed: int) -> None:
        buffers.fill(self.local, seed)
        self.given = self.local[:1] if work == "result" else self.local
        self.got = buffers.ordinary_array(4 if work == "argument" else self.local.nbytes)

    def check(self, work: str, seed: int, count: int) -> None:
        if self.is_initiator:
            assert np.array_equal(self.got, np.resize(self.given[::-1], self.got.size))

    def timed(self, work: str, count: int) -> float:
        start = time.perf_counter()
        for _ in range(count):
            self.got = self.service.backwards(self.given, self.got.size)
        return time.perf_counter() - start


class CallingFromC(CLoops, Calling):
    library_name = "service_loops"

    def connect(self, address: str) -> None:
        if self.is_initiator:
            text = ctypes.create_string_buffer(address.encode())
            self.call("connect_to", ctypes.addressof(text))

    def explain(self, result: int) -> str:
        self.library.skiff_last_error.restype = ctypes.c_char_p
        return str(self.library.skiff_last_error().decode())

    def loop(self, work: str, count: int) -> int:
        return self.call("call_loop", *span(self.given), *span(self.got), count)
