"""Transfers on a CUDA stream, between matrix products.

products  PRODUCTS products, each followed by a write of 8 bytes with a notification
graph     the same, replayed as a CUDA graph
alone     either, without the writes
"""

import contextlib
import time
from collections.abc import Callable
from functools import partial

from .shapes import BF16
from .skiff_python import TIMEOUT, Skiff
from .tensors import Device, Tensors

PRODUCTS, WRITE_BYTES = 100, 8
PRODUCT_SECONDS = 90e-6
SIDE_STEP = 64


class SkiffBetweenProducts(Skiff):
    """The target takes the notifications after each turn. On the host, the writes block."""

    def __init__(self, rank: int, variant: str) -> None:
        super().__init__(rank, variant)
        self.device = Device(new_stream=self.is_initiator)  # The default cannot be captured.

    def _product_of(self, side: int) -> tuple[Callable[[], object], float]:
        """A product of two square matrices, and its seconds."""
        left, right, result = (self.device.zeros((side, side)).fill_(1) for _ in range(3))
        multiply = partial(self.device.torch.mm, left, right, out=result)
        times = []
        for _ in range(3):
            start = time.perf_counter()
            for _ in range(PRODUCTS):
                multiply()
            self.device.synchronize()
            times.append((time.perf_counter() - start) / PRODUCTS)
        return multiply, min(times)

    def _choose_product(self) -> None:
        """Takes the size that comes nearest to PRODUCT_SECONDS on this device."""
        tried = [self._product_of(SIDE_STEP)]
        while tried[-1][1] < 1.25 * PRODUCT_SECONDS:  # The time does not rise evenly with the size.
            tried.append(self._product_of(SIDE_STEP * (len(tried) + 1)))
        self.multiply, self.seconds = min(tried, key=lambda each: abs(each[1] - PRODUCT_SECONDS))

    def prepare(self, size: int, both_ways: bool) -> None:
        self.generation += 1
        self.held = Tensors(self.device, [(PRODUCTS, WRITE_BYTES // BF16)])
        if self.is_target:
            self.window = self.peer.register(self.held.all[0], str(self.generation), "rw")

    def attach(self, key: None) -> None:
        if self.is_target:
            self._take_notifications(PRODUCTS)
            return
        self._choose_product()
        self.remote = self.peer.window(str(self.generation), TIMEOUT)
        self.rows = list(enumerate(self.held.all[0]))
        self.with_writes: Callable[[], object] = self._launch_with_writes
        self.without_writes: Callable[[], object] = self._launch_without_writes
        self.products(1)  # Whatever a first call sets up must precede a capture.
        self.peer.fence(TIMEOUT)
        if self.work == "graph":
            self.with_writes = self._captured(self.with_writes)
            self.without_writes = self._captured(self.without_writes)

    def _captured(self, launch: Callable[[], object]) -> Callable[[], object]:
        graph = self.device.torch.cuda.CUDAGraph()
        with self.device.torch.cuda.graph(graph, stream=self.device.stream):
            launch()
        replay: Callable[[], object] = graph.replay
        return replay

    def _launch_with_writes(self) -> None:
        remote = self.remote
        write = remote.enqueue_write if self.device.is_cuda else remote.write
        multiply = self.multiply
        for at, row in self.rows:
            multiply()
            write(row, at=at, notify=True)

    def _launch_without_writes(self) -> None:
        multiply = self.multiply
        for _ in self.rows:
            multiply()

    def _take_notifications(self, count: int) -> None:
        for _ in range(count):
            self.window.wait(TIMEOUT)

    def deregister(self) -> None:
        if self.is_target:
            self.window.close()
        else:
            del self.with_writes, self.without_writes

    def path(self) -> str:
        if self.is_target:
            return ""
        return f"{self.remote.path}, products of {self.seconds * 1e6:.0f} us"

    def fill(self, work: str, seed: int) -> None:
        if self.is_target:
            self.held.zero()
        else:
            self.held.fill(seed)

    def finish(self, work: str) -> None:
        self.peer.fence(TIMEOUT)  # It raises the error of an enqueued write.

    def check(self, work: str, seed: int, count: int) -> None:
        if not self.is_target or work == "alone":
            return
        self._take_notifications(PRODUCTS * (count + 1))
        self.held.check(seed)
        with contextlib.suppress(TimeoutError):
            self.window.wait(0)
            raise AssertionError("there were more notifications than writes")

    def products(self, count: int) -> None:
        for _ in range(count):
            self.with_writes()
            self.device.synchronize()

    graph = products

    def alone(self, count: int) -> None:
        for _ in range(count):
            self.without_writes()
            self.device.synchronize()
