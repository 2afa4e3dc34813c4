"""Messages arrive whole, once and in order."""

import contextlib
import select

import numpy as np
import pytest
from support import PATIENCE
from support.arrays import MIB, noise
from support.roles import Target
from support.waiting import blocked, in_thread

import skiff

SMALLEST_BUFFER = 8192


def message(size, seed=0):
    return noise(size, "uint8", seed).tobytes()


def echo(here):
    with contextlib.suppress(ConnectionError):
        while True:
            here.peer.send(here.peer.recv())


@pytest.fixture
def small_buffer(transport, spawn, connect):
    """A target and an endpoint, each of which holds very little unread."""
    target = spawn(Target, message_buffer=SMALLEST_BUFFER)
    peer = connect(target, message_buffer=SMALLEST_BUFFER)
    target.accept()
    return target, peer


def test_messages_keep_their_bounds(target, peer):
    target.accept()
    messages = [message(size) for size in (0, 1, 0, 7, 4095, 65537, 3)]
    for data in messages:
        peer.send(data)
    received = target.call(lambda here: [here.peer.recv(PATIENCE) for _ in range(7)])
    assert received == messages
    assert {type(data) for data in received} == {bytes}


def test_any_array_can_be_sent(target, peer):
    target.accept()
    target.start(echo)
    array = noise((5, 7), "int16")
    for data in (bytearray(b"abc"), memoryview(b"abcdef")[1:4], array):
        peer.send(data)
        assert peer.recv(PATIENCE) == bytes(data)
    for view in (array.T, array[::-1, ::2]):
        with contextlib.suppress(ValueError):
            peer.send(view)
            assert peer.recv(PATIENCE) == view.tobytes()
    with pytest.raises(TypeError):
        peer.send("text has no bytes until it is encoded")


def test_a_message_larger_than_the_default_buffer(target, peer):
    target.accept()
    target.start(echo)
    data = message(9 * MIB + 1)
    peer.send(data)
    assert peer.recv(PATIENCE) == data


def test_messages_of_every_size_about_the_buffer(small_buffer):
    target, peer = small_buffer
    target.start(echo)
    for size in [*range(SMALLEST_BUFFER - 40, SMALLEST_BUFFER + 9), 3 * SMALLEST_BUFFER, MIB]:
        peer.send(message(size), timeout=PATIENCE)
        assert peer.recv(PATIENCE) == message(size)


def test_a_sender_waits_for_credit(small_buffer):
    target, peer = small_buffer
    [sender] = blocked(lambda: [peer.send(message(1000, seed)) for seed in range(100)])
    received = target.call(lambda here: [here.peer.recv(PATIENCE) for _ in range(100)])
    assert received == [message(1000, seed) for seed in range(100)]
    sender.result(PATIENCE)


def test_empty_messages_take_credit_too(small_buffer):
    _, peer = small_buffer
    with pytest.raises(TimeoutError):
        for _ in range(100 * SMALLEST_BUFFER):
            peer.send(b"", timeout=0.05)


@pytest.mark.parametrize("size", [3000, 100_000])
def test_a_send_that_timed_out_delivers_nothing(small_buffer, size):
    target, peer = small_buffer
    sent = []
    with pytest.raises(TimeoutError):
        for seed in range(100):
            peer.send(message(size, seed), timeout=0.1)
            sent.append(message(size, seed))
    target.start(lambda here: list(iter(lambda: here.peer.recv(PATIENCE), b"end")))
    peer.send(b"end", timeout=PATIENCE)
    assert target.result() == sent


@pytest.mark.soak("rdma")
def test_receives_that_time_out_lose_and_split_nothing(small_buffer):
    target, peer = small_buffer
    sizes = [10, MIB, 0, 20_000, 2 * MIB, 5]
    with pytest.raises(TimeoutError):
        peer.recv(timeout=0)
    target.start(lambda here: [here.peer.send(message(size)) for size in sizes])
    received = []
    while len(received) < len(sizes):
        with contextlib.suppress(TimeoutError):
            received.append(peer.recv(timeout=0.0005))
    assert received == [message(size) for size in sizes]


def test_sends_retried_after_timeouts_arrive_once(small_buffer):
    target, peer = small_buffer
    messages = [message(size, size) for size in (5000, 30_000, 6000, 7000, 200_000, 1) * 5]
    target.start(lambda here: list(iter(lambda: here.peer.recv(PATIENCE), b"end")))
    for data in messages:
        for timeout in (0, 0.0001, 0.001, PATIENCE):
            with contextlib.suppress(TimeoutError):
                peer.send(data, timeout=timeout)
                break
    peer.send(b"end")
    assert target.result() == messages


def test_threads_share_an_endpoint_without_mixing_messages(small_buffer):
    target, peer = small_buffer
    target.start(echo)
    batches = [[bytes([thread]) * (1 + 997 * n) for n in range(25)] for thread in range(3)]
    senders = [in_thread(lambda batch: [peer.send(m) for m in batch], b) for b in batches]
    receivers = [in_thread(lambda: [peer.recv(PATIENCE) for _ in range(25)]) for _ in batches]
    received = [data for receiver in receivers for data in receiver.result(PATIENCE)]
    assert sorted(received) == sorted(data for batch in batches for data in batch)
    for sender in senders:
        sender.result(PATIENCE)


def test_messages_outlast_a_sender_that_closed_before_the_accept(target, peer):
    peer.send(b"first")
    peer.send(np.arange(3, dtype="uint8"))
    peer.close()
    target.accept()
    assert target.call(lambda here: [here.peer.recv(), here.peer.recv()]) == [b"first", b"\0\1\2"]
    with pytest.raises(ConnectionError):
        target.call(lambda here: here.peer.recv())


def test_fileno_is_readable_while_recv_would_not_wait(target, peer):
    def readable(timeout):
        return bool(select.select([peer], [], [], timeout)[0])

    target.accept()
    assert not readable(0)
    target.call(lambda here: here.peer.send(b"one"))
    assert readable(PATIENCE) and readable(0)
    assert peer.recv(timeout=0) == b"one"
    assert not readable(0)
    target.kill()
    assert readable(PATIENCE)


def test_receives_that_time_out_leave_nothing_behind(target, peer):
    for _ in range(100):
        with pytest.raises(TimeoutError):
            peer.recv(timeout=0)
    assert skiff.live_resources()["requests"] == 0
