"""Timeouts, Ctrl-C and close end a wait, and then nothing touches its buffer."""

import asyncio
import contextlib
import signal
import threading
import time

import numpy as np
import pytest
from support import PATIENCE, eventually
from support.arrays import BULK, MIB
from support.roles import Client
from support.waiting import assert_all_raise, blocked, ended_by_ctrl_c, in_thread

import skiff

WAITS = {
    "recv": lambda peer, grid, **timeout: peer.recv(**timeout),
    "send": lambda peer, grid, **timeout: peer.send(bytes(8 * MIB), **timeout),
    "fence": lambda peer, grid, **timeout: peer.fence(**timeout),
    "window": lambda peer, grid, timeout=None: peer.window("never", timeout or None),
    "notification": lambda peer, grid, **timeout: peer.register(b"x", "x").wait(**timeout),
    "write": lambda peer, grid, **timeout: grid.write(np.zeros(4), op="sum", **timeout),
    "read": lambda peer, grid, **timeout: grid.read(**timeout),
    "request": lambda peer, grid, **timeout: grid.post_read().wait(**timeout),
    "reduce": lambda peer, grid, **timeout: grid.reduce("sum", **timeout),
    "fetch_add": lambda peer, grid, **timeout: grid.fetch_add(0, at=0, **timeout),
    "compare_swap": lambda peer, grid, **timeout: grid.compare_swap(9, 9, at=0, **timeout),
}


def stall(target, grid):
    """Freezes the target with work outstanding, so that later transfers wait on any path."""
    target.freeze()
    grid.post_write(np.zeros(1, grid.dtype), at=np.s_[:1], op="sum")


@pytest.fixture
def stalled(target, peer):
    target.register(np.ones(4))
    grid = peer.window("grid")
    stall(target, grid)
    return grid


@pytest.mark.parametrize("wait", WAITS)
def test_every_wait_takes_a_timeout(target, peer, stalled, wait):
    started = time.monotonic()
    with pytest.raises(TimeoutError):
        WAITS[wait](peer, stalled, timeout=0.03)
    assert time.monotonic() - started >= 0.03
    target.thaw()
    assert stalled.reduce("sum") == 4


def test_a_timeout_of_zero_polls(peer, stalled):
    for name in WAITS.keys() - {"window"}:
        with pytest.raises(TimeoutError):
            WAITS[name](peer, stalled, timeout=0)


@pytest.mark.parametrize("wait", WAITS)
def test_every_wait_obeys_ctrl_c(target, peer, stalled, wait):
    with ended_by_ctrl_c():
        WAITS[wait](peer, stalled)
    target.thaw()
    assert stalled.reduce("sum") == 4


def test_accept_connect_and_close_obey_ctrl_c(listener, target, peer, stalled):
    for wait in (listener.accept, lambda: skiff.connect(target.address), peer.close):
        with ended_by_ctrl_c():
            wait()


def test_closing_a_window_that_a_frozen_peer_holds_obeys_ctrl_c(listener, spawn):
    window = listener.register(np.zeros(1), "grid")
    spawn(Client, address=listener.address, window="grid").freeze()
    started = time.monotonic()
    with ended_by_ctrl_c():
        window.close(timeout=None)
    assert time.monotonic() - started < PATIENCE


def test_a_signal_whose_handler_returns_does_not_end_a_wait(target, peer):
    target.accept()
    handled = []
    previous = signal.signal(signal.SIGUSR1, lambda *_: handled.append(True))
    try:
        main = threading.main_thread().ident
        threading.Timer(0.05, signal.pthread_kill, (main, signal.SIGUSR1)).start()
        target.start(lambda here: (time.sleep(0.2), here.peer.send(b"late")))
        assert peer.recv(PATIENCE) == b"late"
        assert eventually(lambda: handled)
    finally:
        signal.signal(signal.SIGUSR1, previous)


def assert_left_alone(out, peer, grid):
    out[...] = -1
    with contextlib.suppress(ConnectionError):  # the endpoint may have had to close
        peer.fence()
        assert grid[0] == 7
    time.sleep(0.02)
    assert (out == -1).all()


@pytest.mark.parametrize("count", [1, BULK])
@pytest.mark.parametrize("ending", ["timeout", "ctrl-c"])
def test_a_buffer_is_left_alone_after_its_read_has_ended(memory, target, peer, count, ending):
    target.register_full(count, 7)
    grid, out = peer.window("grid"), np.zeros(count, "int64")
    stall(target, grid)
    with pytest.raises(TimeoutError) if ending == "timeout" else ended_by_ctrl_c():
        grid.read(out=out, timeout=0.02 if ending == "timeout" else None)
    target.thaw()
    assert_left_alone(out, peer, grid)


def test_a_buffer_is_left_alone_after_a_read_ends_half_way(memory, target, connect):
    target.register_full(8 * BULK, 7)
    out = np.zeros(8 * BULK, "int64")
    for timeout in (0, 0.002):
        peer = connect(target)
        grid = peer.window("grid")
        with contextlib.suppress(TimeoutError):
            grid.read(out=out, timeout=timeout)
            assert (out == 7).all()
        assert_left_alone(out[::-512], peer, grid)


@pytest.mark.parametrize("count", [1, 8192, 131_072, 4 * BULK])
@pytest.mark.parametrize("op", [None, "sum"])
@pytest.mark.parametrize("ending", ["timeout", "cancel"])
def test_later_stores_to_a_source_never_reach_the_peer(target, peer, count, op, ending):
    target.register_full(count, 0)
    grid, source = peer.window("grid"), np.ones(count, "int64")
    grid.write(source - 1)  # so that a socket's buffers have grown
    target.freeze()
    if ending == "cancel":
        request = grid.post_write(source, op=op)
        time.sleep(0.02)
        request.cancel()
    else:
        with contextlib.suppress(TimeoutError):  # a direct path needs nothing from the owner
            grid.write(source, op=op, timeout=0.02)
    source[...] = 99
    target.thaw()
    with contextlib.suppress(ConnectionError):  # the endpoint may have had to close
        peer.close(timeout=PATIENCE)
    target.call(lambda here: here.windows["grid"].close(timeout=None))
    assert target.call(lambda here: here.arrays["grid"].max()) <= 1


def test_closing_an_endpoint_wakes_its_threads(target, peer, stalled):
    waits = blocked(*(lambda wait=wait: wait(peer, stalled) for wait in WAITS.values()))
    with contextlib.suppress(TimeoutError):
        peer.close(timeout=0)
    assert_all_raise(waits, ConnectionError, PATIENCE)
    for wait in WAITS.values():
        with pytest.raises(skiff.ClosedError):
            wait(peer, stalled)
    target.thaw()  # it may have been told of the window that one of the waits registered
    peer.close()


def test_closing_a_listener_or_a_window_wakes_its_threads(listener):
    first, second = (listener.register(np.zeros(1), name) for name in "ab")
    waits = blocked(first.wait, second.wait, listener.accept)
    first.close()
    assert_all_raise(waits[:1], skiff.ClosedError, PATIENCE)
    assert not waits[1].done()
    listener.close()
    assert_all_raise(waits, skiff.ClosedError, PATIENCE)
    with pytest.raises(skiff.ClosedError):
        listener.register(np.zeros(1), "late")


def test_closing_races_with_transfers_and_other_closes(memory, target, spawn):
    target.register_full(20_000, 0)

    def hammer(grid, op):
        data = np.ones(20_000, "int64")
        while True:
            grid.post_write(data, op=op)
            grid.read(np.s_[::2])

    def race(here, address):
        for turn in range(10):
            peer = skiff.connect(address)
            workers = [in_thread(hammer, peer.window("grid"), op) for op in (None, "sum")]
            time.sleep(turn / 2000)
            closers = [in_thread(peer.close) for _ in range(2)]
            assert_all_raise(workers, ConnectionError, PATIENCE)
            for closer in closers:
                # It reports any request that was posted after its fence, and so cut off.
                with contextlib.suppress(skiff.ClosedError):
                    closer.result(PATIENCE)
        return here.grid.reduce("min") >= 0

    assert spawn(Client, address=target.address, window="grid").call(race, target.address)


@pytest.mark.parametrize("ending", [KeyboardInterrupt, TimeoutError])
def test_an_exception_leaves_a_with_block_promptly_and_is_kept(target, peer, ending):
    target.register(np.ones(4))
    stall(target, peer.window("grid"))
    started = time.monotonic()
    with pytest.raises(ending, match="mine") as caught, peer:
        raise ending("mine")
    assert time.monotonic() - started < PATIENCE
    assert peer.closed and "Closing the endpoint" in caught.value.__notes__[0]


def test_ctrl_c_lets_a_fused_write_finish(target, peer):
    target.register_full(2 * BULK, 0)
    grid, ones = peer.window("grid"), np.ones(2 * BULK, "int64")
    for _ in range(3):
        with ended_by_ctrl_c():
            while True:
                grid.write(ones, op="sum")
        assert grid.reduce("min") == grid.reduce("max")


def test_cancelling_a_task_lets_a_fused_write_finish(target, peer):
    target.register_full(2 * BULK, 0)
    grid = peer.window("grid")
    grid.read()  # or the write would not start until tcp's stripes have opened

    async def main():
        task = asyncio.create_task(grid.write_async(np.ones(2 * BULK, "int64"), op="sum"))
        await asyncio.sleep(0)
        task.cancel()
        with contextlib.suppress(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert target.holds_only(1)


@pytest.mark.parametrize("ending", ["timeout", "ctrl-c"])
def test_a_fused_write_that_cannot_finish_says_that_it_may_be_partial(target, peer, ending):
    target.register_full(4 * BULK, 0)
    grid, ones = peer.window("grid"), np.ones(4 * BULK, "int64")
    grid.read()  # or the write would not start until tcp's stripes have opened
    target.freeze()
    ends = pytest.raises(TimeoutError) if ending == "timeout" else ended_by_ctrl_c()
    with ends as caught:
        grid.write(ones, op="sum", timeout=0.05 if ending == "timeout" else None)
    assert caught.match("may be partial")
