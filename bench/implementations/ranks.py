"""Two ranks that do the same work.

allreduce  a sum of `local`, in place
iterate    one step of the solver in examples/conjugate_gradients.py; the size is that of a vector
"""

import importlib
import math
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from . import buffers
from .base import Side

sys.path.append(str(Path(__file__).resolve().parents[2] / "examples"))

MAX_STEPS = 200  # steps, which is short of convergence


class Rank(Side):
    add_up: Callable[[Any], object]
    allocate: Callable[[int], Any] = staticmethod(np.zeros)

    def edge_swapper(self, strip: Any) -> Callable[[], None]:
        raise NotImplementedError

    def prepare(self, size: int, both_ways: bool) -> None:
        self.local = buffers.ordinary_array(size)
        self.strip: Any = None

    def _set_up_problem(self) -> None:
        self.example = example = importlib.import_module("conjugate_gradients")
        side = math.isqrt(self.local.nbytes // 8)
        self.strip = example.Strip(side, int(self.is_target), 2, self.allocate)
        self.swap_edges, rhs = self.edge_swapper(self.strip), example.sources(side)
        self.rhs = rhs[self.strip.ours]
        self.solution = example.spsolve(example.poisson(side), rhs)[self.strip.ours]

    def _solve(self, steps: int) -> Any:
        return self.example.solve(self.strip, self.rhs, self.swap_edges, self.add_up, steps)

    def fill(self, work: str, seed: int) -> None:
        buffers.fill(self.local, seed)
        if work == "iterate" and self.strip is None:
            self._set_up_problem()

    def check(self, work: str, seed: int, count: int) -> None:
        if work == "iterate":
            np.testing.assert_allclose(self._solve(10 * MAX_STEPS), self.solution, rtol=1e-7)
            return
        expected = np.empty_like(self.local)
        buffers.fill(expected, seed)
        with np.errstate(over="ignore"):  # Each sum doubles it, so only short turns show much.
            assert np.array_equal(self.local, np.ldexp(expected, count + 1))

    def serve(self, work: str, count: int) -> None:
        self.timed(work, 1)
        self.timed(work, count - 1)

    def iterate(self, count: int) -> None:
        for done in range(0, count, MAX_STEPS):
            self._solve(min(count - done, MAX_STEPS))
