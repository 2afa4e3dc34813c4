"""STREAM triad, a = b + scale * c, where a and b are at a daemon and c comes from here."""

from typing import NamedTuple

import numpy as np
from daemons import connected, try_each, upload
from numpy.typing import NDArray

import skiff

SCALE = 3.0
TRIAD = skiff.Kernel(
    "float* a, const float* c, const float* b, float scale", "a[i] = b[i] + scale * c[i];"
)


class Problem(NamedTuple):
    a: skiff.RemoteWindow
    b: skiff.RemoteWindow
    staging: skiff.RemoteWindow
    c: NDArray[np.float32]
    expected: NDArray[np.float32]


def prepare(peer: skiff.Endpoint, device: str, size: int = 1 << 22) -> Problem:
    b, c = np.random.default_rng(0).random((2, size), np.float32)
    a, staging = (peer.zeros(size, "float32", device=device) for _ in range(2))
    return Problem(a, upload(peer, b, device), staging, c, b + SCALE * c)


def fused(problem: Problem) -> None:
    """The kernel runs on each piece of c as it arrives."""
    problem.a.write(problem.c, op=TRIAD, args=(problem.b, SCALE))


def unfused(problem: Problem) -> None:
    """Writes all of c to a staging window, and then launches the kernel."""
    problem.staging.write(problem.c)
    TRIAD(problem.a, problem.staging, problem.b, SCALE)


def check(problem: Problem) -> None:
    """Compares the result with NumPy's, and clears it."""
    np.testing.assert_allclose(problem.a.read(), problem.expected, rtol=1e-6)
    problem.a.write(np.zeros_like(problem.c))


if __name__ == "__main__":
    with connected(1, __doc__) as ([peer], device):
        try_each(prepare(peer, device), device, check, fused, unfused)
