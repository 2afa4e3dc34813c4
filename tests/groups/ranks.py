"""Processes that are the ranks of a group."""

import socket

import numpy as np
from support import PATIENCE, network

import skiff


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as holder:
        return network.address_of(holder)


def sample(rank, shape, dtype="float64"):
    """Of many magnitudes, so that the order of a sum shows in its bits."""
    random = np.random.default_rng(rank)
    if np.dtype(dtype).kind in "iu":
        return random.integers(1, 4, shape).astype(dtype)
    return (random.uniform(1, 2, shape) * 2.0 ** random.integers(-4, 2, shape)).astype(dtype)


def _join(here, rank, size, address, settings):
    if hasattr(here, "group"):
        here.group.close()
    here.group = skiff.Group(rank, size, address, PATIENCE, **settings)


class Ranks(list):
    def form(self, address=None, **settings):
        address = address or free_address()
        for rank, process in enumerate(self):
            process.start(_join, rank, len(self), address, settings)
        self.results()
        return self

    def start(self, work, *arguments):
        """Each runs `work(group, *arguments)`."""
        for process in self:
            process.start(lambda here: work(here.group, *arguments))

    def results(self):
        return [process.result() for process in self]

    def each(self, work, *arguments):
        self.start(work, *arguments)
        return self.results()

    def errors(self):
        found = []
        for process in self:
            try:
                found.append(process.result())
            except Exception as error:
                found.append(error)
        return found

    def without(self, rank):
        return Ranks(self[:rank] + self[rank + 1 :])


def try_every_collective(group, count):
    """Checks each against NumPy, and gives the bits of a sum."""
    everyone = np.stack([sample(rank, count) for rank in range(group.size)])
    group.barrier()
    root = count % group.size
    np.testing.assert_array_equal(group.broadcast(sample(group.rank, count), root), everyone[root])
    gathered = np.zeros_like(everyone)
    gathered[group.rank] = everyone[group.rank]
    np.testing.assert_array_equal(group.allgather(gathered), everyone)
    total = group.allreduce(sample(group.rank, count))
    np.testing.assert_allclose(total, everyone.sum(axis=0), rtol=1e-14)
    return total.tobytes()
