"""The implementations whose loops are in C: the baselines and bare UCP."""

import contextlib
import ctypes
import mmap
import os
import socket
from pathlib import Path

import numpy as np

from . import buffers, layouts
from .base import TARGET_HOST, Side
from .buffers import Buffer

MAX_STREAMS = 8


def span(buffer: Buffer) -> tuple[int, int]:
    return buffer.ctypes.data, buffer.nbytes


def rewind_counter(counter: Buffer, trips: int) -> None:
    """Turns the word of a spinning ping-pong back into the pattern that it started as."""
    counter.view(np.uint64)[:] -= trips


class CLoops(Side):
    """Calls a library built from bench/c. Its loops time themselves, so ctypes costs nothing."""

    library_name: str

    def __init__(self, rank: int, variant: str) -> None:
        super().__init__(rank, variant)
        self.library = ctypes.CDLL(
            f"{os.environ['BENCH_BUILD']}/{self.library_name}.so", use_errno=True
        )

    def call(self, name: str, *arguments: int) -> int:
        """Arguments and results are all longs or pointers."""
        function = getattr(self.library, name)
        function.restype = ctypes.c_long
        result: int = function(*map(ctypes.c_long, arguments))
        if result < 0:
            raise OSError(f"{name}: {self.explain(result)}")
        return result

    def explain(self, result: int) -> str:
        return os.strerror(ctypes.get_errno())

    def timed(self, work: str, count: int) -> float:
        return self.loop(work, count) / 1e9

    def loop(self, work: str, count: int) -> int:
        """Performs `count` operations and returns the nanoseconds they took."""
        raise NotImplementedError


class Memcpy(CLoops):
    """One process, which acts as both sides. The variant is its number of threads."""

    library_name = "baselines"

    def connect(self, address: str) -> None:
        self.is_target = True

    def loop(self, work: str, count: int) -> int:
        source, destination = self.source_and_destination(work)
        name = "split_copy_loop" if self.variant == "2" else "copy_loop"
        return self.call(name, destination.ctypes.data, *span(source), count)


class CacheLine(CLoops):
    """Each side spins on a shared page of its own, and stores to the other's."""

    library_name = "baselines"

    def listen(self) -> str:
        descriptor = os.memfd_create("inbox")
        os.ftruncate(descriptor, mmap.PAGESIZE)
        self.inbox = np.frombuffer(mmap.mmap(descriptor, 0), np.float32)
        return f"/proc/{os.getpid()}/fd/{descriptor}"

    def connect(self, address: str) -> None:
        self.pin()
        with Path(address).open("r+b") as file:
            self.outbox = np.frombuffer(mmap.mmap(file.fileno(), 0), np.float32)

    def register(self, size: int) -> Buffer:
        return self.inbox[: size // self.inbox.itemsize]

    def loop(self, work: str, count: int) -> int:
        words = (each.ctypes.data for each in (self.outbox, self.local, self.inbox))
        return self.call("ping_loop", *words, count)

    def serve(self, work: str, count: int) -> None:
        self.call("pong_loop", self.outbox.ctypes.data, self.inbox.ctypes.data, count)

    def check(self, work: str, seed: int, count: int) -> None:
        rewind_counter(self.exposed, count + 1)
        super().check(work, seed, count)


class Sockets(CLoops):
    """One TCP stream, "polling" or "blocking". Eight bytes acknowledge a write or ask to read."""

    library_name = "baselines"

    def listen(self) -> str:
        if not self.is_target:
            return ""
        self.listener = socket.create_server((TARGET_HOST, 0))
        return str(self.listener.getsockname()[1])

    def connect(self, address: str) -> None:
        self.pin()
        self.stream = self.open_stream(address)

    def open_stream(self, address: str) -> socket.socket:
        if self.is_target:
            stream, _ = self.listener.accept()
        else:
            stream = socket.create_connection((TARGET_HOST, int(address)))
        stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with contextlib.suppress(OSError):  # As Skiff does on loopback.
            stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_CONGESTION, b"reno")
        return stream

    def loop(self, work: str, count: int) -> int:
        request, response = self.request_and_response(work)
        if work == "streamed_write":  # a round trip in place of each posted write
            request, count = request[:2], count * request.nbytes // layouts.STREAMED
        flags = socket.MSG_DONTWAIT if self.variant == "polling" else socket.MSG_WAITALL
        name = "response_loop" if self.is_target else "request_loop"
        return self.call(name, self.stream.fileno(), flags, *span(request), *span(response), count)

    def serve(self, work: str, count: int) -> None:
        self.loop(work, count)

    def check(self, work: str, seed: int, count: int) -> None:
        if work == "streamed_write":
            buffers.check(self.exposed[:2], seed, 1)
        else:
            super().check(work, seed, count)


class Streams(Sockets):
    """As many blocking TCP streams as Skiff uses, with a thread for each at both ends."""

    def connect(self, address: str) -> None:
        given = os.environ.get("SKIFF_TCP_STREAMS", "")
        count = int(given) if given.isdecimal() else 0
        count = count or max(min(MAX_STREAMS, len(os.sched_getaffinity(0)) // 2), 1)
        self.streams = [self.open_stream(address) for _ in range(count)]

    def path(self) -> str:
        return f"{len(self.streams)} streams, to host memory"

    def loop(self, work: str, count: int) -> int:
        sockets = (ctypes.c_long * len(self.streams))(*(each.fileno() for each in self.streams))
        data = self.exposed if self.is_target else self.local
        arguments = ctypes.addressof(sockets), len(sockets), self.is_initiator, *span(data), count
        return self.call("striped_loop", *arguments)


class Ucp(CLoops):
    """A put or a get and then a flush, on the UCX library that Skiff loads. The target polls."""

    library_name = "ucp_loops"

    def __init__(self, rank: int, variant: str) -> None:
        self.ucx = ctypes.CDLL(os.environ["BENCH_UCX"])  # First, so that the loops bind to it.
        super().__init__(rank, variant)
        self.pin()

    def explain(self, result: int) -> str:
        self.ucx.ucs_status_string.restype = ctypes.c_char_p
        return str(self.ucx.ucs_status_string(result), "ascii")

    def path(self) -> str:
        self.ucx.ucp_get_version_string.restype = ctypes.c_char_p
        return f"UCX {self.ucx.ucp_get_version_string().decode()}"

    def listen(self) -> str:
        return self._packed("open_worker").hex()

    def connect(self, address: str) -> None:
        if self.is_initiator:
            packed = ctypes.create_string_buffer(bytes.fromhex(address))
            self.call("connect_to", ctypes.addressof(packed))

    def prepare(self, size: int, both_ways: bool) -> tuple[int, bytes] | None:
        super().prepare(size, both_ways)
        if self.is_initiator:
            return None
        return self.exposed.ctypes.data, self._packed("open_window", *span(self.exposed))

    def attach(self, key: tuple[int, bytes]) -> None:
        if self.is_initiator:
            packed = ctypes.create_string_buffer(key[1])
            self.call("attach", key[0], ctypes.addressof(packed))

    def deregister(self) -> None:
        self.call("detach" if self.is_initiator else "close_window")

    def loop(self, work: str, count: int) -> int:
        return self.call(f"{work}_loop", *span(self.local), count)

    def serve(self, work: str, count: int) -> None:
        self.call("serve")

    def finish(self, work: str) -> None:
        self.call("finish")

    def _packed(self, name: str, *arguments: int) -> bytes:
        packed = ctypes.create_string_buffer(1 << 16)
        length = self.call(name, *arguments, ctypes.addressof(packed), len(packed))
        return packed.raw[:length]
