"""A close succeeds only when no peer can reach the memory, and what was posted has landed."""

import asyncio
import gc
import os
import time
import weakref

import numpy as np
import pytest
from support import PATIENCE, PEER_TIMEOUT, eventually, network
from support.arrays import MIB, zeros_in
from support.roles import Client, Target
from support.waiting import blocked, ended_by_ctrl_c

import skiff

FRAMES_ONLY = ("tcp", "udp", "fabric", "flaky")


def share(listener, spawn, array, closing):
    """A client that has opened the array, and the object whose closing is to take it back."""
    client = spawn(Client, address=listener.address)
    owner = listener.accept(PATIENCE) if "endpoint" in closing else listener
    peer = listener.accept(PATIENCE) if closing == "listener with an accepted peer" else None
    window = owner.register(array, "grid", access="rw")
    client.keep("grid", lambda here: here.peer.window("grid", timeout=PATIENCE))
    return client, window if "window" in closing else owner, peer or owner


def close_in_a_loop(handle, timeout):
    asyncio.run(handle.close_async(timeout))


def close_at_once(handle, timeout):
    handle.close(timeout)


CLOSINGS = ["window", "endpoint's window", "endpoint", "listener", "listener with an accepted peer"]


@pytest.mark.parametrize("close", [close_at_once, close_in_a_loop])
@pytest.mark.parametrize("closing", CLOSINGS)
def test_a_frozen_peer_keeps_only_memory_that_it_can_reach(
    transport, listener, spawn, closing, close
):
    array = np.zeros(10)
    held = weakref.ref(array)
    client, handle, owner = share(listener, spawn, array, closing)
    del array
    client.freeze()
    if transport in FRAMES_ONLY or os.environ.get("UCX_TLS") == "tcp":
        close(handle, 0.05)
    else:
        for _ in range(2):
            with pytest.raises(TimeoutError, match="may still read or write"):
                close(handle, 0.05)
            assert handle.closed and held() is not None
    client.thaw()
    close(handle, PATIENCE)
    assert eventually(lambda: held() is None)
    with pytest.raises(ConnectionError):
        client.call(lambda here: eventually(lambda: here.grid[0] != 0))
    owner.close()


def pause_close_and_clear(client, handle, array):
    client.freeze()
    try:
        handle.close(0.05)
    except TimeoutError:
        client.thaw()
        handle.close(PATIENCE)
    array[:] = 0
    client.thaw()
    with pytest.raises(ConnectionError):
        client.result()


@pytest.mark.skiff_memory_too
@pytest.mark.parametrize("op", [None, "sum"])
@pytest.mark.parametrize("closing", ["window", "listener"])
def test_a_peer_paused_in_a_write_stores_nothing_after_close(memory, listener, spawn, closing, op):
    array = zeros_in(memory, MIB, "int64")
    client, handle, _ = share(listener, spawn, array, closing)

    def write_until_refused(here):
        ones = np.ones(MIB, "int64")
        while True:
            here.grid.write(ones, op=op)

    client.start(write_until_refused)
    assert eventually(lambda: array[-1] > 0)
    pause_close_and_clear(client, handle, array)
    assert not array.any()


def test_a_peer_paused_in_a_read_sees_nothing_stored_after_close(listener, spawn):
    array = np.ones(MIB // 8, "int64")
    client, window, _ = share(listener, spawn, array, "window")

    def read_until_refused(here):
        here.seen = np.ones(MIB // 8, "int64")
        here.grid.read(out=here.seen)
        here.grid.notify()
        while here.seen.all():
            here.grid.read(out=here.seen)

    client.start(read_until_refused)
    window.wait(PATIENCE)
    pause_close_and_clear(client, window, array)
    assert client.call(lambda here: here.seen.all())


def test_without_a_timeout_closing_ends_once_the_peer_counts_as_frozen(spawn, monkeypatch):
    monkeypatch.setenv("SKIFF_TRANSPORT", "shm")
    with skiff.listen(peer_timeout=PEER_TIMEOUT / 2) as listener:
        client, window, peer = share(listener, spawn, skiff.zeros(10), "endpoint's window")
        other, *_ = share(listener, spawn, skiff.zeros(10), "listener")
        client.freeze()
        other.freeze()
        for wait in blocked(lambda: window.__exit__(None, None, None), listener.close):
            with pytest.raises(TimeoutError, match="may still read or write"):
                wait.result(PATIENCE)
        with pytest.raises(TimeoutError, match="may still read or write"):
            peer.close(0.05)  # it is lost, but still has its mapping
        client.kill()
        other.thaw()
        window.close(PATIENCE)
        peer.close()
        listener.close(PATIENCE)


def test_an_endpoint_answers_only_for_its_own_windows(listener, spawn):
    listener.register(np.zeros(10), "grid", access="rw")
    client = spawn(Client, address=listener.address, window="grid")
    peer = listener.accept(PATIENCE)
    peer.fence()
    client.freeze()
    peer.close(0.05)
    assert peer.closed
    client.thaw()


def test_ctrl_c_ends_a_close_that_waits(listener, spawn):
    client, window, _ = share(listener, spawn, np.zeros(10), "window")
    client.freeze()
    with ended_by_ctrl_c():
        window.close(None)
    assert window.closed
    client.thaw()


@pytest.mark.parametrize("ending", ["close", "close_async", "drop"])
def test_posted_messages_wait_for_credit_while_the_peer_receives(transport, spawn, ending):
    target = spawn(Target, message_buffer=8192)
    peer = skiff.connect(target.address)
    target.accept()
    for number in range(20):
        peer.post_send(bytes([number]) * 4096)

    def receive_slowly(here):
        return [time.sleep(0.005) or here.peer.recv(PATIENCE)[0] for _ in range(20)]

    target.start(receive_slowly)
    if ending == "close":
        peer.close()
    elif ending == "close_async":
        asyncio.run(peer.close_async())
    del peer
    gc.collect()
    assert target.result() == list(range(20))


def test_a_posted_message_that_gets_no_credit_is_an_error(transport, spawn, connect):
    peer = connect(spawn(Target, message_buffer=8192))
    peer.post_send(bytes(MIB))
    with pytest.raises(TimeoutError, match="waits for room"):
        peer.close(0.5 if transport == "shm" else 1)


def test_a_collected_endpoint_reports_a_failed_transfer(transport, spawn, capfd):
    target = spawn(Target, address=network.any_port())
    target.register_full(1, 0)
    grid = skiff.connect(target.address).window("grid")
    target.freeze()
    grid.post_write(np.ones(1, "int64"), op="sum")
    target.kill()
    del grid
    gc.collect()
    assert "may not have arrived" in capfd.readouterr().err
