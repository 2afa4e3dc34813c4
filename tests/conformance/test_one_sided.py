"""Transfers need nothing from the target's application, and end when the bytes are there."""

import contextlib
import ctypes
import signal
import time

import numpy as np
import pytest
from support import PATIENCE, SLOWNESS, eventually
from support.arrays import BULK, MIB, assert_same, noise
from support.roles import Client
from support.timer import sitecustomize as timer
from support.waiting import blocked


def sleep(here, started):
    started.touch()
    time.sleep(600)


def spin(here, started):
    started.touch()
    while True:
        pass


def hold_the_gil(here, started):
    started.touch()
    signal.pthread_sigmask(signal.SIG_BLOCK, [timer.SIGNAL])  # it would end the sleep
    ctypes.PyDLL(None).sleep(600)  # PyDLL does not release the GIL


@pytest.mark.parametrize("occupation", [sleep, spin, hold_the_gil])
def test_everything_finishes_while_the_target_is_busy(
    memory, target, connect, occupation, tmp_path
):
    data = noise(BULK // 2)
    target.register_full(data.shape, 0)
    started = tmp_path / "started"
    target.start(occupation, started)
    assert eventually(started.exists)

    peer = connect(target)
    grid = peer.window("grid")
    grid.write(data, notify=True)
    grid.write(data, op="sum")
    assert_same(grid.read(), data + data)
    assert grid.reduce("max") == (data + data).max()
    assert grid.fetch_add(1, at=5) == (data + data)[5]
    peer.send(b"nobody reads this")
    peer.fence()
    assert not target.finished()


def test_posted_transfers_finish_while_both_applications_sleep(serve, target):
    data = noise(BULK)
    grid = serve(np.zeros_like(data))
    requests = [grid.post_write(data), grid.post_write(data, op="sum", notify=True)]
    target.call(lambda here: here.windows["grid"].wait(PATIENCE))
    assert_same(target.contents(), data + data)
    assert eventually(lambda: all(request.done() for request in requests))


@pytest.mark.parametrize("ending", ["write", "request", "fence", "close"])
@pytest.mark.parametrize("op", [None, "sum"])
def test_complete_means_landed(transport, spawn, listener, tmp_path, ending, op):
    # The writer looks at the target's pages through a mapping of its own, the moment it is done.
    path = tmp_path / "pages"
    with listener.register(np.memmap(path, "int64", "w+", shape=BULK), "grid", access="rw"):

        def write_and_look(here):
            pages, data = np.memmap(path, "int64", "r"), np.full(BULK, 7)
            if ending == "write":
                here.grid.write(data, op=op)
            else:
                request = here.grid.post_write(data, op=op)
                finish = request.wait if ending == "request" else getattr(here.peer, ending)
                finish()
            return pages[-1] == 7 and (pages == 7).all()

        assert spawn(Client, address=listener.address, window="grid").call(write_and_look)


def test_a_write_that_was_only_sent_is_not_complete(serve, target, peer):
    grid = serve(np.zeros(1))
    target.freeze()
    request = grid.post_write(np.ones(1), op="sum")
    waits = blocked(request.wait, peer.fence)
    assert not request.done()
    target.thaw()
    assert [wait.result(PATIENCE) for wait in waits] == [None, None]
    assert target.holds_only(1)


def test_unread_messages_never_stall_transfers(serve, target, peer):
    data = noise(BULK // 4)
    grid = serve(np.zeros_like(data))
    target.accept()

    def fill_the_queue(endpoint):
        with pytest.raises(TimeoutError):
            for _ in range(1000):
                endpoint.send(bytes(MIB), timeout=0.05)

    target.call(lambda here: fill_the_queue(here.peer))
    fill_the_queue(peer)
    [sender] = blocked(lambda: peer.send(bytes(MIB)))

    grid.write(data, timeout=PATIENCE)
    grid.write(data, op="sum", timeout=PATIENCE)
    assert_same(grid.read(timeout=PATIENCE), data + data)
    peer.fence(timeout=PATIENCE)
    assert not sender.done()


def test_unread_notifications_are_counted(serve, target, peer):
    grid = serve(np.zeros(1, "int64"))
    for value in range(3000):
        grid.post_write(np.array([value]), notify=True)
    grid.notify()
    assert grid[0] == 2999

    def take_all(here):
        for _ in range(3001):
            here.windows["grid"].wait(timeout=0)

    target.call(take_all)
    with pytest.raises(TimeoutError):
        target.call(lambda here: here.windows["grid"].wait(timeout=0))


def test_idle_and_waiting_processes_use_no_cpu(target, spawn):
    target.register_full(BULK, 0)
    idle, receiver = (spawn(Client, address=target.address, window="grid") for _ in range(2))
    for client in idle, receiver:
        client.call(lambda here: here.grid.write(np.ones(BULK, "int64"), op="sum"))

    def share_of_a_core(here, wait):
        time.sleep(0.1)
        before = time.process_time()
        with pytest.raises(TimeoutError):
            wait(here, 1.0)
        return time.process_time() - before

    def do_nothing(here, seconds):
        time.sleep(seconds)
        raise TimeoutError

    idle.start(share_of_a_core, do_nothing)
    receiver.start(share_of_a_core, lambda here, seconds: here.peer.recv(seconds))
    target.start(share_of_a_core, lambda here, seconds: here.windows["grid"].wait(seconds))
    shares = [process.result() for process in (idle, receiver, target)]
    assert max(shares) < 0.01 * SLOWNESS, shares


def test_a_peer_that_keeps_reading_starves_nobody(memory, target, peer):
    """The reader stops only on a message, which has to get past the answers to its reads."""
    peer.register(np.ones(4 * BULK, "uint8"), "ours")
    target.accept()

    def read_until_told(here):
        ours, out = here.peer.window("ours", timeout=PATIENCE), np.empty(4 * BULK, "uint8")
        reads = [ours.post_read(out=out) for _ in range(64)]
        here.peer.send(b"reading")
        for _ in range(2000):
            reads.pop(0).wait()
            reads.append(ours.post_read(out=out))
            with contextlib.suppress(TimeoutError):
                return here.peer.recv(timeout=0)

    target.start(read_until_told)
    assert peer.recv(timeout=PATIENCE) == b"reading"
    peer.send(b"stop")
    assert target.result() == b"stop"


@pytest.mark.soak("rdma")
def test_a_poll_sees_past_a_flood_of_notifications(serve, target):
    flooded, last = serve(np.zeros(1), "flooded"), serve(np.zeros(1), "last")
    for _ in range(10_000):
        flooded.post_write(np.ones(1), notify=True)
    last.notify()
    assert target.call(lambda here: here.windows["last"].wait(timeout=0)) is None
