"""A CUDA stream that waits for a window's notification."""

import os
import subprocess
import sys

import numpy as np
import pytest
from support import PATIENCE
from support.arrays import MIB
from support.devices import Node, on

import skiff
from devices.streams import (  # noqa: F401
    capture,
    gpu,
    host,
    is_busy,
    load_a_new_kernel,
    load_kernels,
    register,
    torch,
    watchdog,
)

both_links = on(cuda="shm tcp")


@both_links
@pytest.mark.parametrize("allocator", ["", "expandable_segments:True"])
@pytest.mark.parametrize("op", [None, "sum"])
def test_data_lands_while_the_owner_loads_a_kernel(device, link, spawn, connect, allocator, op):
    """A new process has yet to make anything that the write needs."""
    pytest.importorskip("cupy")

    def wait_and_copy(here):
        here.windows["grid"].enqueue_wait()
        here.copy = here.arrays["grid"].clone()
        return is_busy()

    def load_and_fetch(here):
        load_a_new_kernel()
        return host(here.copy)

    owner = spawn(Node).listen()
    owner.call(lambda here: os.environ.update(PYTORCH_CUDA_ALLOC_CONF=allocator))
    owner.call(register, 4 * MIB)
    owner.call(lambda here: load_a_new_kernel())
    ones = torch().ones(4 * MIB, device="cuda")
    assert owner.call(wait_and_copy)
    owner.start(load_and_fetch)
    assert not owner.finished(timeout=1)
    window = connect(owner).window("grid")
    window.write(ones, op=op, notify=True, timeout=PATIENCE)
    assert (owner.result() == 1).all()
    assert window.path == ("cuda-ipc" if link == "shm" else "stream"), window.path_reason


@both_links
def test_each_wait_takes_one_notification_and_a_write_follows_the_work_between(target, peer):
    def queue_rounds(here):
        here.total = torch().zeros(1000, device="cuda")
        for _ in range(20):
            here.windows["grid"].enqueue_wait()
            torch().cuda._sleep(10**6)
            here.total.add_(here.arrays["grid"])

    target.call(register, 1000)
    target.call(queue_rounds)
    window = peer.window("grid")
    for step in range(20):
        window.post_write(np.full(1000, step, "float32"), notify=True)
    window.notify(PATIENCE, tag=7)
    assert (target.call(lambda here: host(here.total)) == sum(range(20))).all()
    assert target.call(lambda here: here.windows["grid"].wait(PATIENCE)) == 7


def sum_into_each_other(here, loads_kernel):
    """Each opens the other's window by a plain write, and later a source in another allocation."""
    load_kernels()
    load_a_new_kernel()
    inbox, ones = torch().zeros(4 * MIB, device="cuda"), torch().ones(4 * MIB, device="cuda")
    ours = here.peer.register(inbox, "inbox", "rw")
    theirs = here.peer.window("inbox", timeout=PATIENCE)
    for op in (None, "sum"):
        theirs.enqueue_write(ones, op=op, notify=True)
        ours.enqueue_wait(timeout=PATIENCE)
        if loads_kernel:
            load_a_new_kernel()
        torch().cuda.synchronize()
    here.peer.fence(PATIENCE)
    return host(inbox)


@on(cuda="shm")
@pytest.mark.parametrize("loads_kernel", [False, True])
def test_two_streams_sum_into_each_other(node, target, loads_kernel):
    pytest.importorskip("cupy")
    other = node().connect(target)
    target.keep("peer", lambda here: here.listener.accept(PATIENCE))
    for side in (target, other):
        side.start(sum_into_each_other, loads_kernel)
    assert all((side.result() == 2).all() for side in (target, other))


def exchange_on_a_second_stream(here):
    """The window has the first stream, which waits for the second."""
    load_kernels()
    first, second = torch().cuda.current_stream(), torch().cuda.Stream()
    value, inbox = torch().ones(1000, device="cuda"), torch().zeros(2, 1000, device="cuda")
    ours = here.peer.register(inbox, "inbox", "rw")
    theirs = here.peer.window("inbox", timeout=PATIENCE)
    for step in range(6):
        second.wait_stream(first)
        theirs.enqueue_write(value, at=step % 2, notify=True, stream=second)
        ours.enqueue_wait(stream=second)
        first.wait_stream(second)
        value.add_(inbox[step % 2])
    result = host(value)
    here.peer.fence(PATIENCE)
    return result


@both_links
def test_a_second_stream_may_do_the_exchange(node, target):
    other = node().connect(target)
    target.keep("peer", lambda here: here.listener.accept(PATIENCE))
    for side in (target, other):
        side.start(exchange_on_a_second_stream)
    assert all((side.result() == 2**6).all() for side in (target, other))


def exchange(here, in_graph, rounds):
    """Each round, both sides add what the other had. Two buffers keep the rounds apart."""
    load_kernels()
    value, inbox = torch().ones(1000, device="cuda"), torch().zeros(2, 1000, device="cuda")
    ours = here.peer.register(inbox, "inbox", "rw")
    theirs = here.peer.window("inbox", timeout=PATIENCE)

    def two_rounds():
        for side in range(2):
            theirs.enqueue_write(value, at=side, notify=True)
            ours.enqueue_wait(timeout=PATIENCE)
            value.add_(inbox[side])

    launch = capture(two_rounds).replay if in_graph else two_rounds
    for _ in range(rounds // 2):
        launch()
    result = host(value)
    here.peer.fence(PATIENCE)
    return result


@both_links
@pytest.mark.parametrize("in_graph", [False, True])
def test_two_streams_exchange_with_no_host_code_between(node, target, in_graph):
    other = node().connect(target)
    target.keep("peer", lambda here: here.listener.accept(PATIENCE))
    for side in (target, other):
        side.start(exchange, in_graph, 20)
    assert all((side.result() == 2**20).all() for side in (target, other))


@both_links
def test_a_timeout_a_close_and_a_lost_peer_release_the_stream(device, link, spawn, connect):
    other = spawn(Node).listen()
    peer = connect(other)
    first, second = (peer.register(gpu(np.zeros(4)), name, "rw") for name in "ab")
    first.enqueue_wait(timeout=0.05)
    torch().cuda.synchronize()
    with pytest.raises(TimeoutError, match="an enqueued wait failed"):
        first.wait(PATIENCE)

    first.enqueue_wait()
    assert is_busy()
    first.close()
    torch().cuda.synchronize()
    with pytest.raises(skiff.ClosedError, match="an enqueued wait failed"):
        peer.fence(PATIENCE)
    with pytest.raises(skiff.ClosedError):
        first.enqueue_wait()

    second.enqueue_wait()
    assert is_busy()
    other.kill()
    torch().cuda.synchronize()
    with pytest.raises(ConnectionError, match="an enqueued wait failed"):
        second.enqueue_wait()
    with pytest.raises(ConnectionError, match="closed the connection or died"):
        second.enqueue_wait()


@both_links
def test_a_notification_outlasts_its_sender(target, peer):
    def write_and_close(here):
        with here.listener.accept(PATIENCE) as sender:
            sender.window("inbox", timeout=PATIENCE).write(np.ones(4), notify=True)

    inbox = gpu(np.zeros(4))
    window = peer.register(inbox, "inbox", "rw")
    target.call(write_and_close)
    with pytest.raises(ConnectionError):
        peer.recv(timeout=PATIENCE)
    window.enqueue_wait()
    assert (host(inbox) == 1).all()
    with pytest.raises(ConnectionError, match=r"^[^:]*the peer"):
        window.wait(0)


@on(cuda="shm")
def test_a_process_exits_while_its_stream_waits(device, link):
    program = (
        "import skiff, torch; listener = skiff.listen(); x = torch.ones(4, device='cuda'); "
        "listener.register(x, 'x', 'rw').enqueue_wait(); x.fill_(2)"
    )
    done = subprocess.run(
        [sys.executable, "-P", "-c", program], capture_output=True, text=True, timeout=PATIENCE
    )
    assert (done.returncode, done.stderr) == (0, "")
