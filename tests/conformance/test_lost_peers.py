"""No call hangs on a peer that has died or frozen, and a quiet peer is neither."""

import asyncio
import contextlib
import ctypes
import time
import weakref

import numpy as np
import pytest
from support import A_SECOND, PATIENCE, PEER_TIMEOUT, eventually
from support.arrays import BULK, MIB
from support.roles import Client, Target
from support.waiting import assert_all_raise, blocked, in_thread

import skiff


def warm_up(target):
    """Loads the transport's libraries on both sides, which could outlast PEER_TIMEOUT."""

    def connect_to_self(here):
        with skiff.listen() as listener:
            skiff.connect(listener.address).close()

    target.start(connect_to_self)
    connect_to_self(None)
    target.result()


def every_wait(peer, grid):
    """Blocks a thread in each kind of wait, given a peer that does not answer."""
    request = grid.post_write(np.ones(BULK, "int64"), op="sum")
    return blocked(
        request.wait,
        peer.fence,
        peer.recv,
        grid.read,
        lambda: peer.send(bytes(8 * MIB)),
        lambda: peer.window("never", timeout=None),
        lambda: grid.write(np.ones(BULK, "int64"), op="sum"),
        lambda: grid.reduce("sum"),
        lambda: grid.fetch_add(1, at=0),
    )


def assert_every_call_fails(peer, grid):
    for call in (
        lambda: grid.__setitem__(0, 1),
        lambda: grid[0],
        lambda: grid.post_write(np.ones(BULK, "int64")).wait(),
        lambda: grid.notify(),
        lambda: peer.send(b"x"),
        lambda: peer.window("grid"),
        lambda: peer.register(np.zeros(1), "late"),
        peer.recv,
        peer.fence,
    ):
        with pytest.raises(ConnectionError):
            call()


def test_every_wait_on_a_killed_peer_fails_within_a_second(memory, target, peer):
    target.register_full(BULK, 0)
    grid = peer.window("grid")
    target.freeze()
    waits = every_wait(peer, grid)
    target.kill()
    assert_all_raise(waits, ConnectionError, timeout=A_SECOND)
    assert_every_call_fails(peer, grid)


@pytest.mark.parametrize("ending", ["kill", "close"])
def test_direct_stores_fail_within_a_second(serve, target, ending):
    grid = serve(np.zeros(1, "int64"))
    grid[0] = 1
    if ending == "kill":
        target.kill()
    else:
        target.call(lambda here: here.listener.close())
    deadline = time.monotonic() + A_SECOND
    with pytest.raises(ConnectionError):
        while time.monotonic() < deadline:
            grid[0] = 1
        grid[0] = 1


@pytest.mark.parametrize("direction", ["read", "write"])
def test_a_peer_killed_during_a_large_transfer(memory, target, peer, direction):
    target.register_full(4 * BULK, 0)
    grid, local = peer.window("grid"), np.ones(4 * BULK, "int64")

    def transfer_for_ever():
        while True:
            grid.write(local) if direction == "write" else grid.read(out=local)

    transfers = blocked(transfer_for_ever)
    target.kill()
    assert_all_raise(transfers, ConnectionError, timeout=A_SECOND)


def test_messages_from_a_killed_peer_can_still_be_read(target, peer):
    target.accept()
    target.call(lambda here: (here.peer.send(b"last"), here.peer.send(b"words"), here.peer.fence()))
    target.kill()
    with pytest.raises(ConnectionError):
        peer.window("never", timeout=PATIENCE)
    assert [peer.recv(), peer.recv()] == [b"last", b"words"]
    with pytest.raises(ConnectionError):
        peer.recv()


def test_a_wait_on_an_endpoints_window_ends_with_the_peer(target, peer):
    window = peer.register(np.zeros(1), "inbox", access="rw")
    target.accept()
    target.call(lambda here: here.peer.window("inbox").notify())
    window.wait(PATIENCE)
    waits = blocked(window.wait)
    target.kill()
    assert_all_raise(waits, ConnectionError, timeout=A_SECOND)


@pytest.mark.parametrize("fate", ["kill", "freeze"])
def test_a_client_lost_in_mid_transfer_holds_up_no_other(memory, target, spawn, peer, fate):
    target.register_full(2 * BULK, 0)
    client = spawn(Client, address=target.address, window="grid")

    def flood(here):
        zeros = np.zeros(2 * BULK, "int64")
        for _ in range(50):
            here.grid.post_write(zeros, op="sum")
            here.grid.post_read(out=zeros)

    client.call(flood)
    getattr(client, fate)()
    peer.window("grid").write(np.ones(2 * BULK, "int64"), op="sum", timeout=PATIENCE)
    assert target.holds_only(1)


def test_a_target_frees_what_a_killed_client_held(target, spawn):
    target.register_full(10, 0)
    before = target.call(lambda here: skiff.live_resources())
    client = spawn(Client, address=target.address, window="grid")
    client.keep("window", lambda here: here.peer.register(skiff.zeros(9, "int8"), "x"))
    client.call(lambda here: here.grid.reduce("sum"))
    assert target.call(lambda here: skiff.live_resources()) != before
    client.kill()
    assert eventually(lambda: target.call(lambda here: skiff.live_resources()) == before)


def test_every_wait_on_a_frozen_peer_fails(target, connect):
    target.register_full(BULK, 0)
    warm_up(target)
    peer = connect(target, peer_timeout=PEER_TIMEOUT)
    grid = peer.window("grid")
    target.freeze()
    assert_all_raise(every_wait(peer, grid), ConnectionError, timeout=PATIENCE)
    assert_every_call_fails(peer, grid)


@pytest.mark.soak("rdma")
def test_each_wait_alone_notices_a_frozen_peer(target, connect):
    target.register_full(1, 0)
    warm_up(target)
    peers = [connect(target, peer_timeout=PEER_TIMEOUT) for _ in range(5)]
    grid, inbox = peers[0].window("grid"), peers[1].register(np.zeros(1), "inbox")
    peers[4].window("grid")
    target.freeze()
    started = time.monotonic()
    waits = [
        in_thread(grid.reduce, "sum"),
        in_thread(inbox.wait),
        in_thread(peers[2].window, "never", timeout=None),
        in_thread(asyncio.run, peers[3].recv_async()),
    ]
    with pytest.raises(ConnectionError, match="peer_timeout"):
        peers[4].recv()
    assert time.monotonic() - started > PEER_TIMEOUT / 2
    assert_all_raise(waits, ConnectionError, timeout=PATIENCE)


def test_a_quiet_peer_is_not_frozen(transport, spawn, connect):
    target = spawn(Target, peer_timeout=PEER_TIMEOUT)
    warm_up(target)
    waiting, idle = (connect(target, peer_timeout=PEER_TIMEOUT) for _ in range(2))
    target.register_full(1, 5)
    target.accept()
    target.start(lambda here: (time.sleep(1.5 * PEER_TIMEOUT), here.peer.send(b"still here")))
    assert waiting.recv() == b"still here"
    assert idle.window("grid").reduce("sum") == 5


@pytest.mark.soak("rdma", "udp-lossy")
def test_a_long_kernel_is_not_a_stuck_link(transport, spawn, connect):
    def install(here):
        def sleep(_context, _arguments, _first, count):
            time.sleep(1.5 * PEER_TIMEOUT)
            return count

        signature = ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_uint64] * 4)
        skiff.install("sleep", parameters, signature(sleep))

    parameters = "long* dst, const long* src"
    target = spawn(Target, peer_timeout=PEER_TIMEOUT)
    warm_up(target)
    target.call(install)
    target.register_full(2 * BULK, 0)
    peer = connect(target, peer_timeout=PEER_TIMEOUT)
    grid, ones = peer.window("grid"), np.ones(2 * BULK, "int64")
    target.accept()
    target.start(lambda here: here.peer.recv())
    grid.post_write(ones[:1], at=np.s_[:1], op=skiff.Kernel.installed("sleep", parameters))
    grid.write(ones, op="sum")
    peer.send(b"done")
    assert target.result() == b"done" and target.holds_only(1)


def test_a_short_freeze_is_only_a_delay(serve, target):
    grid = serve(np.ones(4))
    target.freeze()
    with pytest.raises(TimeoutError):
        grid.reduce("sum", timeout=0.05)
    [total] = blocked(lambda: grid.reduce("sum"))
    target.thaw()
    assert total.result(PATIENCE) == 4


@pytest.mark.parametrize("memory", ["skiff", "user"])
def test_what_needs_nothing_from_a_frozen_peer_succeeds(memory, spawn, connect):
    target = spawn(Target, memory=memory, transport="shm")
    target.register_full(BULK, 0)
    peer = connect(target)
    grid = peer.window("grid")
    target.freeze()
    grid.write(np.full(BULK, 3), timeout=PATIENCE)
    grid.post_write(np.full(2, 4), at=[0, 9])
    peer.fence(timeout=PATIENCE)
    assert grid.read(np.s_[:2], timeout=PATIENCE).tolist() == [4, 3]
    peer.register(np.zeros(1), "local")


def test_close_does_not_hang_on_a_frozen_peer(target, peer):
    target.register_full(1, 0)
    grid = peer.window("grid")
    target.freeze()
    request = grid.post_write(np.ones(1, "int64"), op="sum")
    with pytest.raises(TimeoutError):
        peer.close(timeout=0.05)
    assert peer.closed
    with pytest.raises(ConnectionError):
        request.wait(PATIENCE)


def test_connecting_to_a_frozen_listener_ends(target):
    target.freeze()
    with pytest.raises(TimeoutError):
        skiff.connect(target.address, timeout=0.05)
    with pytest.raises((ConnectionError, TimeoutError)):
        skiff.connect(target.address, peer_timeout=0.2)


def test_a_window_being_read_is_held_until_the_reader_lets_go(transport, target, peer):
    array = np.ones(BULK, "int64")
    alive = weakref.ref(array)
    peer.register(array, "ours")
    del array
    target.accept()
    assert target.call(lambda here: here.peer.window("ours").read().all())
    path = target.call(lambda here: here.peer.window("ours").path)
    target.freeze()
    with contextlib.suppress(TimeoutError):
        peer.close(timeout=0)
    time.sleep(0.1)
    # These paths carry only copies, so nothing there can reach the array after the close.
    copies = path in ("datagrams", "active-messages", "tls") or transport == "flaky"
    assert alive() is not None or copies
    target.thaw()
    assert eventually(lambda: skiff.live_resources()["windows"] == 0)
