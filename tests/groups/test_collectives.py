"""Results, on every algorithm and kind of memory."""

import asyncio
from pathlib import Path

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.arrays import UFUNCS
from support.commands import output_of
from support.compiler import built
from support.devices import BFLOAT16, fetch, put, skip_without

import skiff
from groups.ranks import Ranks, free_address, sample, try_every_collective

# Eager, by recursive halving, and in a ring if the number of ranks is not a power of two.
COUNTS = [0, 1, 1000, 40_001, 100_003]


def test_every_rank_gets_the_same_bits(transport, ranks):
    group = ranks(3)
    for count in COUNTS:
        assert len(set(group.each(try_every_collective, count))) == 1


@pytest.mark.parametrize("size", [1, 2, 4, 6])
def test_any_number_of_ranks(ranks, size):
    group = ranks(size)
    for count in COUNTS:
        assert len(set(group.each(try_every_collective, count))) == 1


def test_every_op_and_type(ranks):
    def work(group):
        for dtype in ("int8", "uint16", "int64", "float16", BFLOAT16, "float32"):
            for count in (5, 150_000):
                one, other = (sample(rank, count, dtype) for rank in range(2))
                for op, ufunc in UFUNCS.items():
                    ours = (other if group.rank else one).copy()
                    assert group.allreduce(ours, op) is ours
                    assert ours.tobytes() == ufunc(one, other).tobytes(), (dtype, count, op)
        text = np.array(["left", "right"][group.rank], "U8")
        text.flags.writeable = group.rank == 0
        return str(group.broadcast(text, root=1))

    assert ranks(2).each(work) == ["right", "right"]


def test_a_long_broadcast_from_each_root(ranks):
    def work(group):
        return [
            np.array_equal(
                group.broadcast(sample(group.rank, 400_001), root), sample(root, 400_001)
            )
            for root in range(3)
        ]

    assert ranks(3).each(work) == 3 * [3 * [True]]


@pytest.mark.parametrize(
    ("device", "link"), [("opencl:0", "tcp"), ("cuda:0", "shm"), ("cuda:0", "tcp")]
)
def test_device_arrays_beside_a_host_one(ranks, device, link):
    skip_without(device)

    def work(group, count):
        place = device if group.rank else "cpu"
        everyone = np.stack([sample(rank, count, "float32") for rank in range(3)])
        ours = everyone[group.rank]
        assert np.array_equal(fetch(group.broadcast(put(ours, place), 2)), everyone[2])
        partial = everyone * (np.arange(3) == group.rank)[:, None]
        assert np.array_equal(fetch(group.allgather(put(partial, place))), everyone)
        total = fetch(group.allreduce(put(ours, place)))
        np.testing.assert_allclose(total, everyone.sum(axis=0), rtol=1e-6)
        return total.tobytes()

    group = ranks(3, transport=link)
    for count in (3, 50_001, 1_000_003):
        assert len(set(group.each(work, count))) == 1


def test_a_barrier_waits_for_the_last_rank(ranks):
    group = ranks(3)
    group.without(1).start(skiff.Group.barrier)
    assert not group[0].finished(0.3)
    assert not group[2].finished()
    Ranks([group[1]]).start(skiff.Group.barrier)
    assert group.results() == 3 * [None]


def test_connections_open_on_first_use(ranks):
    group = ranks(4)
    assert group.each(lambda group: group.stats()["connections"]) == 4 * [0]
    group.each(skiff.Group.barrier)
    assert group.each(lambda group: group.stats()["connections"]) == 4 * [2]


def test_peers_are_the_programs_own(ranks):
    def work(group):
        left, right = (group.peer((group.rank + step) % 3) for step in (-1, 1))
        halo = np.zeros(4)
        window = left.register(halo, "halo", "w")
        right.send(b"unread during a collective")
        group.barrier()
        right.window("halo", PATIENCE).write(np.full(4, float(group.rank)), notify=True)
        window.wait(PATIENCE)
        assert left is group.peer((group.rank - 1) % 3)
        return halo[0], left.recv()

    assert ranks(3).each(work) == [(rank, b"unread during a collective") for rank in (2, 0, 1)]


def test_awaited_collectives_keep_their_order():
    async def both(address):
        one, other = await asyncio.gather(
            *(asyncio.to_thread(skiff.Group, rank, 2, address) for rank in range(2))
        )
        with one, other:
            await asyncio.gather(one.barrier_async(), other.barrier_async())
            sums = (g.allreduce_async(np.array(n)) for g in (one, other) for n in range(20))
            return await asyncio.gather(*sums)

    assert asyncio.run(both(free_address())) == 2 * [*range(0, 40, 2)]


def test_a_closed_group_holds_nothing(ranks):
    def leave(here):
        here.group.close()
        del here.group
        return eventually(lambda: not any(skiff.live_resources().values()))

    group = ranks(3)
    group.each(try_every_collective, 100_003)
    group.each(lambda group: group.peer((group.rank + 1) % 3).transport)
    assert [process.call(leave) for process in group] == 3 * [True]


@pytest.mark.parametrize("link", ["shm", "tcp"])
def test_from_c(monkeypatch, link):
    monkeypatch.setenv("SKIFF_TRANSPORT", link)
    program = built(Path(__file__).parents[1] / "c/group.c")
    output_of(program, free_address(), timeout=2 * PATIENCE)
