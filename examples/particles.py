"""A particle simulation for particle_viewer.c: `skiff serve --service particles.py`.

Each client gets a worker of its own, and so its own swarm.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

MAX_STEP = 1 / 240
SOFTENING = 0.05


@dataclass
class _Swarm:
    positions: NDArray[np.float32]
    velocities: NDArray[np.float32]
    time: float = 0.0


_swarm = _Swarm(np.empty((0, 2), np.float32), np.empty((0, 2), np.float32))


def scatter(count: int) -> None:
    """Restarts the simulation, with `count` particles in orbit about the origin."""
    positions = np.random.default_rng(0).uniform(-1, 1, (count, 2)).astype(np.float32)
    _swarm.positions, _swarm.time = positions, 0.0
    _swarm.velocities = positions[:, ::-1] * np.array([-1, 1], np.float32)


def advance(time: float, sun: NDArray[np.float32]) -> tuple[float, NDArray[np.float32]]:
    """Returns the time and the positions. `time` is absolute, so a skipped call loses nothing."""
    steps = math.ceil((time - _swarm.time) / MAX_STEP)
    for _ in range(steps):
        step = (time - _swarm.time) / steps
        towards = sun - _swarm.positions
        squares = np.square(towards).sum(axis=1, keepdims=True) + SOFTENING
        _swarm.velocities += step * towards / (squares * np.sqrt(squares))
        _swarm.positions += step * _swarm.velocities
    _swarm.time = max(time, _swarm.time)
    return _swarm.time, _swarm.positions
