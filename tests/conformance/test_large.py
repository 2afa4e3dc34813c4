"""Transfers of any size, in bounded memory."""

import ctypes
import mmap
import operator
import os

import numpy as np
import pytest
from support import kernel
from support.arrays import BULK, MIB
from support.roles import Client

import skiff

FOLD = 4 * MIB
BEYOND_4_GIB = (1 << 32) + FOLD
# Either side of each place where a 31-bit or 32-bit count would wrap.
BOUNDARIES = [0, 1, (1 << 31) - 1, 1 << 31, (1 << 32) - 1, 1 << 32, (1 << 32) + 1, BEYOND_4_GIB - 1]


def folded_array():
    """Over 4 GiB of bytes in little memory: the stretches without a boundary share their pages."""
    array = np.frombuffer(mmap.mmap(-1, BEYOND_4_GIB, flags=mmap.MAP_PRIVATE), "uint8")
    file = os.memfd_create("fold")
    os.ftruncate(file, FOLD)
    distinct = {position // FOLD for position in BOUNDARIES}
    for fold in set(range(BEYOND_4_GIB // FOLD)) - distinct:
        address = ctypes.c_void_p(array.ctypes.data + fold * FOLD)
        flags = mmap.MAP_SHARED | kernel.MAP_FIXED | mmap.MAP_POPULATE
        result = kernel.LIBC.mmap(address, FOLD, mmap.PROT_READ | mmap.PROT_WRITE, flags, file, 0)
        assert result != -1
    os.close(file)
    return array


@pytest.mark.full_size
@pytest.mark.soak("ucx", "tcp")
@pytest.mark.parametrize(
    "memory", ["user", pytest.param("unattachable", marks=pytest.mark.soak)], indirect=True
)
def test_more_than_4_gib_in_one_call(memory, target, peer):
    def register(here):
        here.array = folded_array()
        here.listener.register(here.array, "grid", access="rw")

    target.start(register)
    local, values = folded_array(), list(range(1, len(BOUNDARIES) + 1))
    target.result()
    grid = peer.window("grid")

    local[BOUNDARIES] = values
    grid.write(local)
    assert target.call(lambda here: here.array[BOUNDARIES].tolist()) == values
    assert grid[BOUNDARIES].tolist() == values
    local[BOUNDARIES] = 0
    grid.read(out=local)
    assert local[BOUNDARIES].tolist() == values


@pytest.mark.full_size
@pytest.mark.soak
# The engine cuts this one into pieces, so the slower variants would add only time.
@pytest.mark.parametrize("transport", ["shm", "tcp", "ucx", "rdma"], indirect=True)
def test_more_than_4_gib_summed_into_skiff_memory_and_read_back(target, peer):
    # Skiff's memory cannot be folded, so the transfer visits a small window again and again.
    target.keep("array", lambda here: skiff.zeros((2, FOLD), "uint8"))
    target.keep("window", lambda here: here.listener.register(here.array, "grid", "rw"))
    grid, local = peer.window("grid"), folded_array().reshape(-1, FOLD)
    rows = np.zeros(len(local), "int64")
    rows[-1] = 1
    local.flat[BOUNDARIES] = 3
    grid.write(local, at=rows, op="sum")
    assert grid.reduce("sum") == 3 * len(BOUNDARIES)

    local[-1] = 0
    grid.read(at=rows, out=local)
    assert np.flatnonzero(local[-1]).tolist() == [0, 1, FOLD - 1]


@pytest.mark.not_sanitized
@pytest.mark.soak("ucx")
def test_memory_is_bounded_whatever_the_size(memory, target, spawn):
    # The array has four times the limit, so a copy of even a quarter of it shows.
    shape, limit = (1024, 16 * BULK // 1024), 32 * BULK
    target.register_full(shape, 0)
    client = spawn(Client, address=target.address, window="grid")
    client.keep("local", lambda here: np.ones(shape, "int64"))
    mapped = client.call(lambda here: here.grid.nbytes if here.grid.path == "mapped" else 0)

    def do(transfer):
        # The result stays there: sending it would copy the array.
        client.keep("result", lambda here: transfer(here.grid, here.local))

    before = [side.call(lambda here: kernel.peak_memory()) for side in (target, client)]
    # A call each, so that a failure names its transfer, and the guest's slowness does not add up.
    do(lambda grid, local: grid.write(local))
    do(lambda grid, local: grid.write(local[::-1], op="sum"))
    do(lambda grid, local: grid.write(local, at=np.arange(1024)[::-1], op="sum", scale=2))
    do(lambda grid, local: grid.read(out=local))
    do(lambda grid, local: grid.post_read(at=np.s_[::-1], out=local).wait())
    do(lambda grid, local: operator.setitem(grid, ..., 9))
    assert client.call(lambda here: (here.local.min(), here.local.max())) == (4, 4)
    after = [side.call(lambda here: kernel.peak_memory()) for side in (target, client)]
    assert after[0] - before[0] < limit
    assert after[1] - before[1] < limit + mapped


@pytest.mark.full_size
def test_offsets_beyond_4_gib_in_skiff_memory(target, peer):
    target.keep("array", lambda here: skiff.zeros(BEYOND_4_GIB, "uint8"))  # few pages are touched
    target.keep("window", lambda here: here.listener.register(here.array, "grid", "rw"))
    grid = peer.window("grid")
    for value, position in enumerate(BOUNDARIES):
        grid[position] = value
    assert target.call(lambda here: here.array[BOUNDARIES].tolist()) == list(range(len(BOUNDARIES)))


@pytest.mark.parametrize("transport", ["shm"], indirect=True)
@pytest.mark.parametrize("skew", [0, 1, 63])
def test_a_copy_too_large_for_the_cache_keeps_to_its_bytes(target, peer, skew):
    length = 16 * MIB + 37
    target.keep("array", lambda here: skiff.zeros(length + 128, "uint8"))
    target.keep("window", lambda here: here.listener.register(here.array, "grid", "rw"))
    grid, part = peer.window("grid"), np.s_[skew : skew + length]
    expected, out = np.zeros((2, length + 128), "uint8")
    expected[part] = np.random.default_rng(skew).integers(1, 256, length, "uint8")
    grid.write(expected[part], part)
    assert np.array_equal(grid.read(), expected)
    grid.read(part, out=out[part])
    assert np.array_equal(out, expected)
