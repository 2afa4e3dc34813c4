"""The programs in examples/, against daemons of their own. The variant is "fused" or "unfused"."""

import importlib
import math
import os
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import skiff
from skiff.daemon import local_daemon

from .base import Side

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples"))

SQUARE = ("matrix_product", "jacobi")


class Example(Side):
    """A kind of work is an example's name, and the size is that of its float32 input."""

    def connect(self, address: str) -> None:
        self.stack = ExitStack()
        addresses = [self.stack.enter_context(local_daemon()) for _ in range(2)]
        self.peers = [self.stack.enter_context(skiff.connect(each)) for each in addresses]

    def close(self) -> None:
        self.stack.close()

    def prepare(self, size: int, both_ways: bool) -> None:
        self.elements = size // 4
        self.problem: Any = None

    def fill(self, work: str, seed: int) -> None:
        if self.problem is None:
            self.example = importlib.import_module(work)
            self.problem = self.example.prepare(
                self.peers if work == "jacobi" else self.peers[0],
                os.environ["BENCH_DEVICE"],
                math.isqrt(self.elements) if work in SQUARE else self.elements,
            )

    def check(self, work: str, seed: int, count: int) -> None:
        self.example.check(self.problem)

    def timed(self, work: str, count: int) -> float:
        form = getattr(self.example, self.variant)
        start = time.perf_counter()
        for _ in range(count):
            form(self.problem)
        return time.perf_counter() - start
