"""Windows that a listener makes for its peers."""

import asyncio

import numpy as np
import pytest
from support import eventually
from support.arrays import MIB, assert_same, noise
from support.devices import BFLOAT16, on
from support.errors import assert_each_raises

import skiff

everywhere = on(cpu="shm", opencl="tcp", cuda="shm")


def held(target, device):
    return target.holds("allocations" if device == "cpu" else "device_allocations")


@on(cpu="shm tcp", opencl="shm", cuda="shm tcp")
def test_a_new_window_is_zeroed_and_usable(device, link, peer):
    for _ in range(2):  # the second may get the memory of the first
        grid = peer.zeros((300, 7), "int32", device=device)
        assert (grid.shape, grid.dtype, grid.device) == ((300, 7), np.int32, device)
        assert (grid.name, grid.access) == (None, "rw")
        assert not grid.read().any()
        grid.write(noise((300, 7), "int32"))
        assert_same(grid.read(), noise((300, 7), "int32"))
        fast = {"cpu": "mapped", "cuda:0": "cuda-ipc"}.get(device, "ring")
        assert grid.path == (fast if link == "shm" else "stream")
        assert grid.path in repr(grid) and "None" not in repr(grid)
        grid.free()
    assert peer.window_names() == []


@everywhere
def test_shapes_and_dtypes(device, peer):
    record = np.dtype([("id", "u1"), ("mass", ">f8")])
    for shape, dtype in [((), "float64"), ((0, 3), "int8"), (5, record), (2, "3i4")]:
        assert_same(peer.zeros(shape, dtype, device=device).read(), np.zeros(shape, dtype))
    halves = peer.empty(3, "bfloat16", device=device)
    halves[...] = 1.5
    assert halves.dtype == "bfloat16"
    assert halves.read(out=np.zeros(3, BFLOAT16)).tolist() == [1.5] * 3


@everywhere
def test_lifetimes(device, target, connect):
    first, second = connect(target), connect(target)
    freed, _unnamed = (first.zeros(1000, device=device) for _ in range(2))
    first.zeros(1000, device=device, name="kept")[...] = 7
    assert held(target, device) == 3
    assert second.window_names() == ["kept"]

    freed.post_write(np.ones(1000), op="sum" if device == "cpu" else None)
    freed.free()
    for call in (freed.read, freed.free):
        with pytest.raises(skiff.ClosedError):
            call()
    assert eventually(lambda: held(target, device) == 2)
    first.close()
    assert eventually(lambda: held(target, device) == 1)

    kept = second.window("kept")
    assert kept[-1] == 7
    kept.free()
    assert eventually(lambda: held(target, device) == 0)
    assert not second.zeros(1000, device=device, name="kept").read().any()


@on(opencl="shm", cuda="shm")
def test_a_killed_client_leaves_nothing(device, target, node):
    client = node().connect(target)
    client.keep("grid", lambda here: here.peer.zeros(MIB, device=device))
    assert held(target, device) == 1
    client.kill()
    assert eventually(lambda: held(target, device) == 0)


@everywhere
def test_a_quota_counts_every_peer(device, node, connect):
    target = node().listen(allow_allocation=True, memory_quota="3MiB")
    first, second = connect(target), connect(target)
    grid = first.zeros(2 * MIB, "uint8", device=device)
    with pytest.raises(MemoryError, match="quota"):
        second.zeros(MIB + 1, "uint8")
    second.zeros(MIB, "uint8", device=device)
    grid.free()
    assert second.zeros(2 * MIB, "uint8", device=device).nbytes == 2 * MIB


def test_refusals(serve, peer, target):
    registered = serve(np.ones(3))
    assert_each_raises(
        (ValueError, "cpu", lambda: peer.zeros(1, device="abacus:0")),
        (ValueError, "grid", lambda: peer.zeros(1, name="grid")),
        (ValueError, "negative", lambda: peer.zeros((2, -1))),
        (ValueError, "large|big", lambda: peer.zeros((1 << 40, 1 << 40))),
        (MemoryError, None, lambda: peer.zeros(1 << 60, "uint8")),
        (TypeError, "pointers", lambda: peer.zeros(1, object)),
        (TypeError, "device", lambda: peer.zeros(1, device=0)),
        (PermissionError, None, registered.free),
    )
    assert registered.read().all()


def test_awaitable_forms_and_timeouts(peer, target):
    async def main():
        grids = await asyncio.gather(peer.zeros_async(0), peer.empty_async((), "int8"))
        await grids[0].free_async()
        target.freeze()
        with pytest.raises(TimeoutError):
            await peer.zeros_async(1, timeout=0.05)
        return [grid.shape for grid in grids]

    assert asyncio.run(main()) == [(0,), ()]
    with pytest.raises(TimeoutError):
        peer.zeros(1, timeout=0.05)
    target.thaw()
    assert peer.zeros(5).shape == (5,)
    assert peer.workspace is None
