"""Skiff, from Python. The variant says whose memory the window is: "library" or "array"."""

import contextlib
import re
import time
from pathlib import Path

import numpy as np

import skiff

from .base import Side
from .buffers import Buffer, ordinary_array

PATIENCE = 60.0


def _status_bytes(field: str) -> int:
    (kibibytes,) = re.findall(rf"{field}:\s*(\d+) kB", Path("/proc/self/status").read_text())
    return int(kibibytes) * 1024


class Skiff(Side):
    def __init__(self, rank: int, variant: str) -> None:
        super().__init__(rank, variant)
        self.resident_at_start = _status_bytes("VmRSS")
        self.generation = 0

    def listen(self) -> str:
        if not self.is_target:
            return ""
        self.listener = skiff.listen()
        return self.listener.address

    def connect(self, address: str) -> None:
        self.peer = self.listener.accept() if self.is_target else skiff.connect(address)

    def expose(self, size: int) -> Buffer:
        array: Buffer = (
            skiff.zeros((size // 4,), np.float32)
            if self.variant == "library"
            else ordinary_array(size)
        )
        # A new name each time, or the lookup could find the window that is being withdrawn.
        self.generation += 1
        name = str(self.generation)
        self.window = self.peer.register(array, name, access="rw")
        self.remote = self.peer.window(name, timeout=PATIENCE)
        return array

    def withdraw(self) -> None:
        self.window.close()

    def path(self) -> str:
        return self.remote.path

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

    def sum(self, count: int) -> None:
        write, local = self.remote.write, self.local
        for _ in range(count):
            write(local, op="sum")

    def pingpong(self, count: int) -> None:
        write, wait, local = self.remote.write, self.window.wait, self.local
        for _ in range(count):
            write(local, notify=True)
            wait()

    def serve(self, work: str, count: int) -> None:
        if work == "pingpong":
            write, wait, exposed = self.remote.write, self.window.wait, self.exposed
            for _ in range(count):
                wait()
                write(exposed, notify=True)

    def extra_memory(self) -> int:
        """The peak of resident bytes since before connecting, less buffers and mapped windows."""
        mapped = self.remote.nbytes if self.remote.path == "mapped" else 0
        expected = self.resident_at_start + self.local.nbytes + self.exposed.nbytes + mapped
        return _status_bytes("VmHWM") - expected

    def cpu_share(self, state: str, seconds: float) -> float:
        """The share of one core that all threads use while this one stays in `state`."""
        stay = {"idle": time.sleep, "wait": self.window.wait, "recv": self.peer.recv}[state]
        wall, cpu = time.perf_counter(), time.process_time()
        with contextlib.suppress(TimeoutError):
            stay(seconds)
        return (time.process_time() - cpu) / (time.perf_counter() - wall)
