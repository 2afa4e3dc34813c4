"""Solves Poisson's equation on a square by conjugate gradients, with a strip for each rank.

Start it with a launcher, as in `mpirun -n 4 python conjugate_gradients.py`.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.linalg import spsolve

Vector = NDArray[np.float64]
SIDE = 100


def poisson(side: int) -> Any:
    line = sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], shape=(side, side))
    return sparse.csr_array(sparse.kronsum(line, line))


def sources(side: int) -> Vector:
    return np.random.default_rng(0).random(side * side)


class Strip:
    """A rank's share of the unknowns. `padded` has room for a halo row on each side of them."""

    def __init__(self, side: int, rank: int, ranks: int, padded: Callable[[int], Vector]) -> None:
        start, stop = (side * (side * each // ranks) for each in (rank, rank + 1))
        margin = sparse.csr_array((stop - start, side))
        rows = sparse.hstack([margin, poisson(side)[start:stop], margin], format="csr")
        self.ours, self.matrix = slice(start, stop), rows[:, start : stop + 2 * side]
        self.padded = padded(stop - start + 2 * side)
        self.direction = self.padded[side:-side]
        # For each neighbour: our row that it needs, and where its row goes.
        edges = {
            rank - 1: (self.direction[:side], self.padded[:side]),
            rank + 1: (self.direction[-side:], self.padded[-side:]),
        }
        self.edges = {other: rows for other, rows in edges.items() if 0 <= other < ranks}


def solve(
    strip: Strip,
    rhs: Vector,
    swap_edges: Callable[[], None],
    add_up: Callable[[Vector], object],
    steps: int = 10 * SIDE,
    tolerance: float = 1e-10,
) -> Vector:
    total = np.empty(1)

    def dot(one: Vector, other: Vector) -> float:
        total[0] = one @ other
        add_up(total)
        return float(total[0])

    solution, residual, direction = np.zeros_like(rhs), rhs.copy(), strip.direction
    direction[:] = residual
    norm = dot(residual, residual)
    goal = tolerance**2 * norm
    for _ in range(steps):
        swap_edges()
        product = strip.matrix @ strip.padded
        length = norm / dot(direction, product)
        solution += length * direction
        residual -= length * product
        previous, norm = norm, dot(residual, residual)
        if norm <= goal:  # allreduce gives every rank the same value, so all stop together
            break
        direction *= norm / previous
        direction += residual
    return solution


def edge_swapper(group: Any, strip: Strip) -> Callable[[], None]:
    """Returns the halo exchange. The allreduces between exchanges protect halos still in use."""
    for rank, (_, halo) in strip.edges.items():
        group.peer(rank).register(halo, "halo", "w")
    theirs = [(group.peer(r).window("halo", 60), edge) for r, (edge, _) in strip.edges.items()]

    def swap_edges() -> None:
        for window, edge in theirs:
            window.write(edge)
        group.barrier()

    return swap_edges


def main() -> None:
    import skiff  # here, so that the benchmarks can run the same solver on MPI alone

    rhs = sources(SIDE)
    with skiff.Group.from_env() as group:
        strip = Strip(SIDE, group.rank, group.size, skiff.zeros)
        whole = np.zeros_like(rhs)
        swap_edges = edge_swapper(group, strip)
        whole[strip.ours] = solve(strip, rhs[strip.ours], swap_edges, group.allreduce)
        group.allreduce(whole)
    if group.rank == 0:
        np.testing.assert_allclose(whole, spsolve(poisson(SIDE), rhs), rtol=1e-7)
        print(f"{group.size} ranks solved for {rhs.size} unknowns, and SciPy agrees")


if __name__ == "__main__":
    main()
