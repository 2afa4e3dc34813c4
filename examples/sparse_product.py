"""A sparse matrix times a vector. A daemon keeps the matrix; x goes there and y comes back."""

from typing import NamedTuple

import numpy as np
import scipy.sparse
from daemons import connected, try_each, upload
from numpy.typing import NDArray

import skiff

PER_ROW = 16  # on average
PRODUCT = skiff.Kernel(
    "float* y, const float* x, const long* starts, const int* columns, const float* values",
    """
    float sum = 0;
    for (long k = starts[i]; k < starts[i + 1]; k++)
        sum += values[k] * x[columns[k]];
    y[i] = sum;
    """,
)


class Problem(NamedTuple):
    x: skiff.RemoteWindow
    y: skiff.RemoteWindow
    matrix: list[skiff.RemoteWindow]
    chain: skiff.Chain
    given: NDArray[np.float32]
    result: NDArray[np.float32]
    expected: NDArray[np.float32]


def prepare(peer: skiff.Endpoint, device: str, size: int = 4096) -> Problem:
    random = np.random.default_rng(0)
    places = random.integers(size, size=(2, PER_ROW * size))
    values = random.random(PER_ROW * size, np.float32)
    rows = scipy.sparse.csr_array((values, tuple(places)), shape=(size, size))
    parts = rows.indptr.astype("int64"), rows.indices.astype("int32"), rows.data
    matrix = [upload(peer, part, device) for part in parts]
    given, result = random.random(size, np.float32), np.zeros(size, np.float32)
    x, y = (upload(peer, result, device) for _ in range(2))
    chain = peer.chain().write(x, given).launch(PRODUCT, y, x, *matrix).read(y, out=result)
    return Problem(x, y, matrix, chain, given, result, rows @ given)


def fused(problem: Problem) -> None:
    """Writes, launches and reads as one chain, in one round trip."""
    problem.chain.run()


def unfused(problem: Problem) -> None:
    """Writes, launches and reads as three calls, in three round trips."""
    problem.x.write(problem.given)
    PRODUCT(problem.y, problem.x, *problem.matrix)
    problem.y.read(out=problem.result)


def check(problem: Problem) -> None:
    """Compares the result with SciPy's, and clears it."""
    np.testing.assert_allclose(problem.result, problem.expected, rtol=1e-5)
    problem.result[...] = problem.x[...] = problem.y[...] = 0


if __name__ == "__main__":
    with connected(1, __doc__) as ([peer], device):
        try_each(prepare(peer, device), device, check, fused, unfused)
