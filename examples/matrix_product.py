"""A dense matrix product, c = a @ b. A daemon keeps b; a goes there and c comes back."""

from typing import NamedTuple

import numpy as np
from daemons import connected, try_each, upload
from numpy.typing import NDArray

import skiff

PRODUCT = skiff.Kernel(
    "float* c, const float* a, const float* b, long size",
    """
    long row = i / size, column = i % size;
    float sum = 0;
    for (long k = 0; k < size; k++)
        sum += a[row * size + k] * b[k * size + column];
    c[i] = sum;
    """,
)


class Problem(NamedTuple):
    a: skiff.RemoteWindow
    b: skiff.RemoteWindow
    c: skiff.RemoteWindow
    chain: skiff.Chain
    given: NDArray[np.float32]
    result: NDArray[np.float32]
    expected: NDArray[np.float32]


def prepare(peer: skiff.Endpoint, device: str, size: int = 128) -> Problem:
    given, kept = np.random.default_rng(0).random((2, size, size), np.float32)
    result = np.zeros_like(given)
    a, b, c = (upload(peer, array, device) for array in (result, kept, result))
    chain = peer.chain().write(a, given).launch(PRODUCT, c, a, b, size).read(c, out=result)
    return Problem(a, b, c, chain, given, result, given @ kept)


def fused(problem: Problem) -> None:
    """Writes, launches and reads as one chain, in one round trip."""
    problem.chain.run()


def unfused(problem: Problem) -> None:
    """Writes, launches and reads as three calls, in three round trips."""
    problem.a.write(problem.given)
    PRODUCT(problem.c, problem.a, problem.b, len(problem.given))
    problem.c.read(out=problem.result)


def check(problem: Problem) -> None:
    """Compares the result with NumPy's, and clears it."""
    np.testing.assert_allclose(problem.result, problem.expected, rtol=1e-4)
    problem.result[...] = problem.a[...] = problem.c[...] = 0


if __name__ == "__main__":
    with connected(1, __doc__) as ([peer], device):
        try_each(prepare(peer, device), device, check, fused, unfused)
