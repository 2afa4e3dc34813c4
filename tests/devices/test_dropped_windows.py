"""A window without a name is freed once nothing refers to it, and no sooner."""

import asyncio
import gc

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.arrays import MIB
from support.devices import on

import skiff

both_links = on(cpu="shm tcp")
ADD = "double* x, const double* y", "x[i] += y[i];"


def comes_to_hold(target, count):
    return eventually(lambda: target.holds("allocations") == count)


@on(cpu="shm tcp", opencl="tcp", cuda="shm")
def test_rebinding_stays_within_a_quota(device, node, connect):
    peer = connect(node().listen(allow_allocation=True, memory_quota="3MiB"))
    for value in range(20):
        grid = peer.zeros(MIB, "uint8", device=device)
        grid[:] = value
    assert grid[-1] == 19


@both_links
def test_an_awaited_window_needs_no_garbage_collection(target, peer, request):
    async def allocate_and_drop():
        await peer.zeros_async(1)

    gc.disable()
    request.addfinalizer(gc.enable)
    asyncio.run(allocate_and_drop())
    peer.fence()
    assert comes_to_hold(target, 0)


@both_links
def test_posted_transfers_end_first(target, peer):
    peer.zeros(1, name="kept")
    x, y = peer.zeros(MIB), peer.zeros(MIB)
    y.post_write(np.ones(MIB))
    skiff.Kernel(*ADD).post(x, y)
    request = x.post_read()
    del x, y
    assert request.wait().min() == 1
    peer.fence()
    assert comes_to_hold(target, 1)


@both_links
def test_a_chain_keeps_its_windows(target, peer):
    add, x = skiff.Kernel(*ADD), peer.zeros(3)
    through = skiff.Kernel("double* x, const double* y, const double* z", "x[i] = y[i] + z[0];")
    chain = peer.chain().write(x, np.ones(3), op=through, args=(peer.zeros(1),))
    chain.launch(add, x, peer.zeros(3)).notify(peer.zeros(1)).read(x).read(peer.zeros(1))
    del x
    peer.fence()
    assert [each.tolist() for each in chain.run()] == [[1, 1, 1], [0]]
    chain.close()
    assert comes_to_hold(target, 0)


@both_links
def test_a_triggered_chain_keeps_them_until_it_ends(target, peer):
    result = peer.register(array := np.ones(3), "result", "w")
    inbox = peer.zeros(1)
    peer.chain().wait(inbox).forward(peer.zeros(3), result).leave(times=1)
    peer.fence()
    inbox.notify()
    result.wait(PATIENCE)
    assert not array.any()
    assert eventually(lambda: peer.fence() or target.holds("allocations") == 1)


@both_links
def test_dropping_neither_waits_nor_fails(target, peer):
    freed, frozen, lost = (peer.zeros(1) for _ in range(3))
    freed.free()
    target.freeze()
    del freed, frozen
    target.thaw()
    peer.fence()
    assert comes_to_hold(target, 1)
    assert peer.stats()["failed"] == 0
    target.kill()
    del lost
    peer.close()


@both_links
def test_an_allocation_that_timed_out_is_freed(target, peer):
    target.freeze()
    with pytest.raises(TimeoutError):
        peer.zeros(1, timeout=0.01)
    with pytest.raises(TimeoutError):
        asyncio.run(peer.zeros_async(1, timeout=0.01))
    target.thaw()
    _kept = peer.zeros(1)
    peer.fence()
    assert comes_to_hold(target, 1)
