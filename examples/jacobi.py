"""Jacobi sweeps on a grid split between two daemons, with a halo exchange after each sweep."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from daemons import connected, try_each, upload
from numpy.typing import NDArray

import skiff

# The lower half is stored upside down, so one kernel serves both halves: the first row is the fixed
# boundary, and the last row is next to the halo.
SWEEP = skiff.Kernel(
    "float* next, const float* grid, const float* halo, long rows, long width",
    """
    long row = i / width, column = i % width;
    if (row == 0 || column == 0 || column == width - 1) {
        next[i] = grid[i];
    } else {
        float below = row == rows - 1 ? halo[column] : grid[i + width];
        next[i] = 0.25f * ((grid[i - width] + below) + (grid[i - 1] + grid[i + 1]));
    }
    """,
)
EVEN, ODD = 0, 1


class Half(NamedTuple):
    peer: skiff.Endpoint
    # One for even sweeps and one for odd, so a fast neighbour cannot overwrite an unread halo.
    grids: list[skiff.RemoteWindow]
    halos: list[skiff.RemoteWindow]

    def arguments(self, turn: int) -> tuple[skiff.RemoteWindow | int, ...]:
        return self.grids[1 - turn], self.grids[turn], self.halos[turn], *self.grids[turn].shape


@dataclass
class Problem:
    upper: Half
    lower: Half
    checked: NDArray[np.float32]  # the grid at the last check
    rounds: int  # in one call; a round is an even sweep and an odd one
    unchecked: int = 0

    def sides(self) -> list[tuple[Half, Half]]:
        return [(self.upper, self.lower), (self.lower, self.upper)]


def _place(
    peer: skiff.Endpoint, device: str, rows: NDArray[np.float32], halo: NDArray[np.float32]
) -> Half:
    halos = [upload(peer, halo, device) for _ in (EVEN, ODD)]
    halos[EVEN].notify()
    return Half(peer, [upload(peer, rows, device) for _ in (EVEN, ODD)], halos)


def prepare(
    peers: list[skiff.Endpoint], device: str, size: int = 128, rounds: int = 100
) -> Problem:
    grid = np.random.default_rng(0).random((size, size), np.float32)
    upper, lower = grid[: size // 2], grid[size // 2 :][::-1]
    halves = _place(peers[0], device, upper, lower[-1]), _place(peers[1], device, lower, upper[-1])
    return Problem(*halves, grid, rounds)


def fused(problem: Problem) -> None:
    """Installs a triggered chain at each daemon, so that they run every sweep without us."""
    chains = []
    for half, other in problem.sides():
        chain = half.peer.chain()
        for turn in (EVEN, ODD):
            chain.wait(half.halos[turn]).launch(SWEEP, *half.arguments(turn))
            chain.forward(half.grids[1 - turn], other.halos[1 - turn], local_at=-1)
        chains.append(chain.leave(times=problem.rounds))
    for chain in chains:
        with chain:
            chain.join()
    problem.unchecked += problem.rounds


def unfused(problem: Problem) -> None:
    """Launches each sweep from here, and copies each edge row through this process."""
    for turn in (EVEN, ODD) * problem.rounds:
        for sweep in [SWEEP.post(*half.arguments(turn)) for half, _ in problem.sides()]:
            sweep.wait()
        for half, other in problem.sides():
            other.halos[1 - turn].write(half.grids[1 - turn][-1])
    problem.unchecked += problem.rounds


def check(problem: Problem) -> None:
    """Repeats the sweeps since the last check with NumPy, and compares."""
    grid = problem.checked
    for _ in range(2 * problem.unchecked):
        across, along = grid[:-2, 1:-1] + grid[2:, 1:-1], grid[1:-1, :-2] + grid[1:-1, 2:]
        grid[1:-1, 1:-1] = 0.25 * (across + along)
    problem.unchecked = 0
    found = np.vstack([problem.upper.grids[EVEN].read(), problem.lower.grids[EVEN].read()[::-1]])
    np.testing.assert_allclose(found, grid, rtol=1e-5)


if __name__ == "__main__":
    with connected(2, __doc__) as (peers, device):
        try_each(prepare(peers, device), device, check, fused, unfused)
