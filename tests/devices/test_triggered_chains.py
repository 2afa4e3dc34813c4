"""Triggered chains, which run at a peer and forward their results with no Python in the loop."""

import asyncio
import contextlib
import gc

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.arrays import MIB, assert_same, noise
from support.devices import PERMISSIVE, fetch, on, put
from support.errors import assert_each_raises
from support.waiting import ended_by_ctrl_c

import skiff

from .kernels import BROKEN, SHIFT, kernel


@pytest.fixture
def third(node):
    return node().listen(**PERMISSIVE)


@pytest.fixture
def counter(serve, peer):
    """A window, and a chain that adds one to it at each of its notifications."""
    grid = serve(np.zeros(1, "float32"))
    return grid, peer.chain().wait(grid).launch(kernel(SHIFT), grid, grid, 1)


@on(cpu="shm striped", opencl="tcp", cuda="shm striped")
def test_through_two_nodes_and_back(device, peer, third, connect):
    size, shift, other = MIB + 3, kernel(SHIFT), connect(third)
    inbox, outbox = (peer.zeros(size, "float32", device=device) for _ in range(2))
    middle = other.zeros(size, "float32", device=device)
    result = put(np.zeros(size, "float32"), device)
    ours = other.register(result, "result", access="rw")

    first = peer.chain().wait(inbox).launch(shift, outbox, inbox, 1).forward(outbox, middle)
    second = other.chain().wait(middle).launch(shift, middle, middle, 10).forward(middle, ours)
    with first.leave(), second.leave(times=3):
        for seed in range(3):
            values = noise(size, "float32", seed)
            inbox.write(values, notify=True)
            ours.wait(PATIENCE)
            assert_same(fetch(result), values + 11)
        assert first.join(3, PATIENCE) == second.join(timeout=PATIENCE) == 3
    assert peer.stats()["link_bytes_received"] < size


@on(cpu="tcp", opencl="shm", cuda="shm")
def test_part_of_a_window_is_summed_into_part_of_another(device, serve, peer, third, connect):
    values, model = noise((6, 40), "float32"), np.ones((9, 20), "float32")
    source = serve(values)
    third.register(model, device)
    chain = peer.chain().wait(source)
    chain.forward(
        source, connect(third).window("grid"), at=[8, 1, 8], local_at=np.s_[::-2, 1::2],
        op="sum", scale=2, notify=False,
    )  # fmt: skip
    source.notify()  # one that came early counts
    assert chain.leave(times=1).join(timeout=PATIENCE) == 1
    np.add.at(model, [8, 1, 8], 2 * values[::-2, 1::2])
    assert_same(third.contents(), model)
    with pytest.raises(TimeoutError):
        third.take_notification(timeout=0)


@on(cpu="shm tcp")
def test_it_runs_as_often_as_it_was_told(device, counter, target):
    grid, chain = counter
    chain.leave(times=3)
    for _ in range(5):
        grid.notify()
    assert chain.join(timeout=PATIENCE) == chain.join(99) == 3
    assert grid[0] == 3
    for _ in range(2):
        target.take_notification(timeout=0)


@on(cpu="shm")
def test_it_fires_for_another_peer_while_we_hold_no_reference(serve, peer, target, node):
    grid, result = serve(np.zeros(1, "float32")), np.zeros(1, "float32")
    ours = peer.register(result, "result", access="w")
    peer.chain().wait(grid).forward(grid, ours).leave()
    gc.collect()
    client = node().connect(target, "grid")
    client.call(lambda here: here.grid.write(np.full(1, 4, "float32"), notify=True))
    ours.wait(PATIENCE)
    assert result[0] == 4


def test_waits_and_cancellation(counter, target):
    grid, chain = counter

    async def main():
        await chain.leave_async()
        joining = asyncio.create_task(chain.join_async(2, PATIENCE))
        with pytest.raises(TimeoutError):
            await chain.join_async(1, timeout=0.05)
        for _ in range(2):
            await grid.notify_async()
        return await joining

    assert asyncio.run(main()) == 2
    with pytest.raises(TimeoutError):
        chain.join(timeout=0.05)
    with ended_by_ctrl_c():
        chain.join()
    asyncio.run(chain.close_async(PATIENCE))
    grid.notify()
    target.take_notification()
    assert chain.join() == grid[0] == 2


def test_one_that_the_peer_never_took_closes_at_once(counter, target, node, connect):
    plain = node().listen()
    plain.register(np.zeros(1), "cpu")
    peer = connect(plain)
    refused = peer.chain().wait(peer.window("grid"))
    with pytest.raises(PermissionError, match="allow_kernels"):
        refused.leave()
    refused.close(PATIENCE)

    grid, chain = counter
    target.freeze()
    grid.post_read()  # which holds back what follows
    with pytest.raises(TimeoutError):
        chain.leave(timeout=0.05)
    target.thaw()
    chain.close(PATIENCE)
    grid.notify()
    target.take_notification()


def test_a_failure_ends_it_and_is_reported(serve, peer):
    grid = serve(np.zeros(1, "float32"))
    with pytest.raises(skiff.CompileError, match="undeclared_name"):
        chain = peer.chain().wait(grid).launch(kernel(BROKEN), grid).leave()
        grid.notify()
        chain.join(timeout=PATIENCE)
    assert grid[0] == 0


def test_closing_its_window_ends_it(counter, target):
    chain = counter[1].leave()
    target.call(lambda here: here.windows["grid"].close(PATIENCE))
    with pytest.raises(skiff.ClosedError):
        chain.join(timeout=PATIENCE)


@on(cpu="shm tcp")
def test_the_third_party_dies(serve, peer, third, connect):
    grid = serve(np.zeros(4))
    third.register(np.zeros(4), "cpu")
    chain = peer.chain().wait(grid).forward(grid, connect(third).window("grid")).leave()
    grid.notify()
    assert chain.join(1, PATIENCE) == 1
    third.kill()

    def fire():
        grid.notify()
        with contextlib.suppress(TimeoutError):
            chain.join(timeout=0.01)

    with pytest.raises(ConnectionError):
        eventually(fire)  # mapped stores succeed until the death is noticed
    assert not grid.read().any()


def test_the_node_dies(counter, target):
    chain = counter[1].leave()
    target.kill()
    with pytest.raises(ConnectionError):
        chain.join(timeout=PATIENCE)
    chain.close()


@on(cpu="shm")
def test_it_ends_with_its_client(serve, target, node):
    grid = serve(np.zeros(1, "float32"))
    client = node().connect(target, "grid")

    def leave(here):
        here.peer.chain().wait(here.grid).launch(kernel(SHIFT), here.grid, here.grid, 1).leave()

    client.call(leave)
    grid.notify()
    assert eventually(lambda: grid[0] == 1)
    client.kill()
    assert eventually(lambda: target.holds("endpoints") == 1 and target.holds("chains") == 0)
    grid.notify()
    target.take_notification()
    assert grid[0] == 1


def test_what_cannot_be_a_triggered_chain(serve, peer, third, connect):
    grid, other = serve(np.zeros(4)), connect(third)
    third.keep("peer", lambda here: here.listener.accept(PATIENCE))
    third.keep("window", lambda here: here.peer.register(np.zeros(4), "private", "rw"))
    private = other.window("private")
    ours = peer.register(np.zeros(3), "ours", access="rw")
    with skiff.listen() as listener:
        unseen = listener.register(np.zeros(4), "unseen", access="rw")
        assert_each_raises(
            (ValueError, "wait", lambda: peer.chain().notify(grid).leave()),
            (ValueError, "own memory", lambda: peer.chain().wait(grid).read(grid).leave()),
            (ValueError, "times", lambda: peer.chain().wait(grid).leave(times=0)),
            (ValueError, "shape", lambda: peer.chain().forward(grid, ours)),
            (ValueError, "unseen", lambda: peer.chain().forward(grid, unseen)),
            (ValueError, "listener", lambda: peer.chain().wait(grid).forward(grid, private)),
            (TypeError, "ndarray", lambda: peer.chain().forward(grid, np.zeros(4))),
        )
