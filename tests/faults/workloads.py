"""Loops that check every result, and end only with an error."""

import itertools
import random

import numpy as np
from support.arrays import BULK

COUNT = BULK // 2


def transfer(here, at, values):
    here.grid.write(values, at=at)
    return values


def fused(here, at, values):
    here.grid.write(values, at=at, op="sum")
    return here.model[at] + values


def posted(here, at, values):
    requests = [here.grid.post_write(values, at=at, op=op) for op in (None, "sum", "sum")]
    requests[-1].wait()
    return 3 * values


def chained(here, at, values):
    chain, seen = here.peer.chain(), np.empty_like(values)
    chain.write(here.grid, values, at=at)
    chain.write(here.grid, values, at=at, op="sum")
    chain.read(here.grid, at=at, out=seen)
    chain.run()
    assert (seen == 2 * values).all()
    return seen


def use_a_window(here, step, seed):
    """Leaves `here.model` as the window must be, but for `here.unsure`."""
    draw = random.Random(seed)
    here.model, here.out = np.zeros(COUNT, "int64"), np.zeros(COUNT, "int64")
    for turn in itertools.count(1):
        length = 1 + draw.randrange(COUNT >> draw.randrange(16))
        start = draw.randrange(COUNT - length + 1)
        at = here.unsure = np.s_[start : start + length : draw.choice([1, 1, 1, 3])]
        here.model[at] = step(here, at, np.full_like(here.model[at], turn))
        here.unsure = np.s_[:0]
        assert (here.grid.read(at, out=here.out[at]) == here.model[at]).all()
        if turn % 8 == 0:  # which needs the target, even on shm
            assert here.grid.reduce("sum", at) == here.model[at].sum()


def collectives(here, seed):
    draw, group = random.Random(seed), here.group
    for turn in itertools.count():
        count, root = 1 + draw.randrange(COUNT >> draw.randrange(16)), turn % group.size
        assert (group.allreduce(np.full(count, turn)) == turn * group.size).all()
        assert (group.broadcast(np.full(count, group.rank), root) == root).all()


def service_calls(here, seed):
    draw = random.Random(seed)
    for turn in itertools.count():
        values = np.full(1 + draw.randrange(COUNT >> draw.randrange(16)), turn, "float32")
        assert (here.service.scale(values) == 2 * turn).all()


def sharded_array(here, seed):
    for turn in itertools.count(seed % 100):
        here.array[...] = turn
        assert (here.array[...] == turn).all()
